"""What was found about the rows that the user did not declare, and the words for it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from optsel.data.names import counted, listed


class StructureWarning(UserWarning):
    """The rows are not what they were passed as, and optsel has allowed for it."""


@dataclass(frozen=True)
class Structure:
    """A selector's `structure_`.

    Attributes:
        copies: How many rows repeat another, exactly or nearly.
        subjects: The column, or level of the index, that names subjects.
        n_groups: How many groups the copies or subjects make.
        time: The column, or level of the index, along which the rows drift.
        are_redundant: Whether the copies repeat the target too, so that they add nothing to a test.
        wild_rows: Positions of the rows whose target lay far from all others, and was drawn in.
        unheeded: Why the folds do not follow the groups and time that were found; empty if they do.
    """

    copies: int = 0
    subjects: str | None = None
    n_groups: int = 0
    time: str | None = None
    are_redundant: bool = False
    wild_rows: list[int] = field(default_factory=list)
    unheeded: str = ""

    @property
    def ties_rows(self) -> bool:
        return bool(self.n_groups) or self.time is not None

    @property
    def labels(self) -> dict[str, str]:
        """The columns that are no candidates, since they only say which rows belong together; with the reason."""
        reasons = [(self.subjects, "it names the subjects"), (self.time, "it gives the order in time")]
        return {name: f"not a feature: {reason}" for name, reason in reasons if name is not None}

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
            found.append(f"the rows drift along {show(self.time)}")
            switches.append("time=False")
        sentences = []
        if found:
            uses = ["keep each group of rows whole"] * bool(self.n_groups)
            uses += ["validate on later rows"] * (self.time is not None)
            folds = self.unheeded or f"Folds {' and '.join(uses)}."
            sentences.append(
                f"Found that {' and '.join(found)}. The filter allows for it. {folds} "
                f"If the rows are independent, pass {switch or ', '.join(switches)}."
            )
        if self.wild_rows:
            labels = self.wild_rows if index is None else index[self.wild_rows]
            noun = "row" if index is None or index.name is None else index.name
            sentences.append(
                f"The target has {counted(len(labels), 'wild value')}, far from all others and explained by no column, "
                f"at {noun} {listed(list(map(str, labels)), 6)}. The model and every score take the nearest ordinary "
                "value instead: mend or drop such rows."
            )
        return " ".join(sentences)

    def __str__(self) -> str:
        return self.describe()
