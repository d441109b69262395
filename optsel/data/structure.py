"""What was found about the rows that the user did not declare, and the words for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from optsel.data.names import counted, listed

ROW_ORDER = "the order of the rows"


class StructureWarning(UserWarning):
    """The table may not be what it was passed as: its rows are tied, or some of its values are in doubt."""


@dataclass(frozen=True)
class Structure:
    """A selector's `structure_`.

    Attributes:
        copies: How many rows repeat another, exactly or nearly.
        subjects: The column, or level of the index, that names subjects.
        n_groups: How many groups the copies or subjects make.
        time: The column or columns, the level of the index, or "the order of the rows", along which they are a series.
        are_redundant: Whether the copies repeat the target too, so that they add nothing to a test.
        wild_rows: Positions of the rows whose target lies far from all others.
        unheeded: Why the folds do not follow the groups and time that were found; empty if they do.
        interpolated: How many rows were made between two others, as by SMOTE.
        in_stretches: Whether the series has no date, so that folds keep stretches of it whole and do not go forward.
        candidates: Those of `subjects` and `time` that can still be selected.
    """

    copies: int = 0
    subjects: str | None = None
    n_groups: int = 0
    time: str | None = None
    are_redundant: bool = False
    wild_rows: list[int] = field(default_factory=list)
    unheeded: str = ""
    interpolated: int = 0
    in_stretches: bool = False
    candidates: list[str] = field(default_factory=list)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Structure()) | state)  # An earlier release's pickle lacks the later fields.

    @property
    def ties_rows(self) -> bool:
        return bool(self.n_groups) or self.time is not None

    @property
    def labels(self) -> dict[str, str]:
        """The columns that are no candidates, since they only say which rows belong together; with the reason."""
        reasons = {self.subjects: "it only tells the subjects apart", self.time: "it gives the order in time"}
        return {
            name: f"not a feature: {reason}" for name, reason in reasons.items() if name and name not in self.candidates
        }

    def describe(
        self, index: pd.Index | None = None, switch: str | None = None, show: Callable[[str], str] = repr
    ) -> str:
        """One line. `index` labels the rows, `switch` turns the finding off, and `show` formats a column's name."""
        found, switches = [], []
        if self.copies:
            found.append(f"{self.copies:,} rows are copies or near copies of others")
        if self.subjects is not None:
            found.append(f"{show(self.subjects)} names {self.n_groups:,} subjects whose rows are alike")
        switches += ["groups=False"] * bool(found)
        if self.time is not None:
            found.append(f"the rows drift along {self.time if self.time == ROW_ORDER else show(self.time)}")
            switches.append("time=False")
        sentences = []
        if found:
            uses = ["keep each group of rows whole"] * bool(self.n_groups)
            if self.time is not None:
                uses.append("keep stretches of rows whole" if self.in_stretches else "validate on later rows")
            folds = self.unheeded or f"Folds {' and '.join(uses)}."
            sentences.append(
                f"Found that {' and '.join(found)}. The filter allows for it. {folds} "
                f"If the rows are independent, pass {switch or ', '.join(switches)}."
            )
        if self.interpolated:
            sentences.append(
                f"Found that {self.interpolated:,} rows lie between two others of their class, as those made by SMOTE "
                f"do. The filter and every score leave them out. If they are real, pass {switch or 'groups=False'}."
            )
        if self.wild_rows:
            labels = self.wild_rows if index is None else index[self.wild_rows]
            noun = "row" if index is None or index.name is None else index.name
            sentences.append(
                f"The target has {counted(len(labels), 'wild value')}, far from all others, at {noun} "
                f"{listed(list(map(str, labels)), 6)}. The model and every score take the target as it is: if those "
                "are mistakes or codes, mend or drop the rows."
            )
        return " ".join(sentences)

    def __str__(self) -> str:
        return self.describe()
