"""The terms of one column, as training rows teach them. Folds and final models both get theirs here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from optsel.data.table import FEWEST_ROWS_KEPT, Table
from optsel.data.texts import MOST_LEVELS
from optsel.models.families.level_effects import level_effects
from optsel.models.terms.cycles import Cycles
from optsel.models.terms.words import Words


@dataclass(frozen=True)
class Trend:
    """The date itself."""

    names = ("trend",)
    labels = (None,)

    def apply(self, table: Table, column: int, rows: np.ndarray) -> np.ndarray:
        return table.cells(rows, [column])


@dataclass(frozen=True)
class Levels:
    """`effects` is codes by outputs. Its last row serves gaps and levels that training did not meet."""

    effects: np.ndarray

    @classmethod
    def learn(cls, codes: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None) -> tuple[Levels, np.ndarray]:
        by_level, by_row = zip(*(level_effects(codes, output[:, None], weight) for output in outputs.T))
        return cls(np.column_stack(by_level)), np.column_stack(by_row)

    @property
    def names(self) -> tuple[str, ...]:
        return ("level",) * self.effects.shape[1]

    @property
    def labels(self) -> list[None]:
        return [None] * len(self.names)

    def apply(self, table: Table, column: int, rows: np.ndarray) -> np.ndarray:
        return self.effects[np.fmin(table.values[rows, column], len(self.effects) - 1).astype(int)]


class Term(NamedTuple):
    """`labels` names its codes, if it is a category."""

    name: str
    labels: list[str] | None


@dataclass(frozen=True)
class Expansion:
    parts: tuple[Trend | Cycles | Levels | Words, ...]

    @classmethod
    def learn(
        cls, table: Table, column: int, rows: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None
    ) -> tuple[Expansion, np.ndarray]:
        """Also these rows' terms, to train on. `outputs` and `weight` are theirs."""
        if table.kinds[column] == "date":
            expansion = cls((Trend(), Cycles.learn(table, column, rows).paying(table, column, rows, outputs)))
            return expansion, expansion.apply(table, column, rows)
        outputs = outputs[:, 1:] if outputs.shape[1] == 2 else outputs  # One of two classes tells all.
        codes = table.values[rows, column]
        _, level, counts = np.unique(codes, return_inverse=True, return_counts=True)
        is_kept = counts[level] >= FEWEST_ROWS_KEPT[table.kinds[column]]  # As by the final model.
        levels, terms = Levels.learn(np.where(is_kept, codes, np.nan), outputs, weight)
        if table.kinds[column] != "text":
            return cls((levels,)), terms
        words, scores = Words.learn(table, column, rows, outputs, weight)
        if not levels.effects.any():
            return cls((words,)), scores
        return cls((levels, words)), np.hstack([terms, scores])

    @property
    def terms(self) -> list[Term]:
        return [Term(*term) for part in self.parts for term in zip(part.names, part.labels)]

    @property
    def categorical(self) -> np.ndarray:
        return np.array([term.labels is not None for term in self.terms])

    def apply(self, table: Table, column: int, rows: np.ndarray) -> np.ndarray:
        """Rows by terms."""
        return np.hstack([part.apply(table, column, rows) for part in self.parts])


def expanded_columns(table: Table, ids: bool = True) -> set[int]:
    """Dates and text; with `ids`, also the other categories that have too many levels for a term each."""
    levels = table.encoding.levels
    many = {j for j in levels if ids and table.categorical[j] and len(levels[j]) > MOST_LEVELS}
    return many | set(table.encoding.dates_and_texts)
