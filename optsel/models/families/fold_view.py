"""One fold as the families need it. What subsets have in common is worked out once and kept for the next."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.balance import balancing
from optsel.models.families.design import Design
from optsel.models.families.mixtures import mixed
from optsel.models.lightgbm_tables import level_of, unit_mean
from optsel.models.terms.expansion import Expansion, expanded_columns
from optsel.targets.predictions import Predictions

# What is kept for one table, in numbers: about 240 MB. Past this, it starts afresh.
_MOST_KEPT = 30_000_000
_OVERHEAD = 50  # Of keeping any one array, in the same unit.
# A wider subset is tried once, if at all.
_MOST_KEPT_COLUMNS = 512


def view_of(data: Dataset, fold: Fold, balance: bool = False) -> FoldView:
    views, key = data.memo.setdefault("views", {}), (fold[0].tobytes(), fold[1].tobytes(), balance)
    if sum(view.n_kept for view in list(views.values())) > _MOST_KEPT:
        views.clear()
    return views.get(key) or views.setdefault(key, FoldView(data, fold, balance))


class Inputs(NamedTuple):
    """Rows by terms, with gaps and categories as they are. `owner` gives each term's place among the columns."""

    cells: np.ndarray
    categorical: np.ndarray
    owner: np.ndarray


class FoldView:
    """`target` and `weight` are those of the training rows. `shares` holds the classes' real shares if balanced.

    `weight` includes the target's exposure, and `own_weight` does not. `validated` and `test_weight` are those of
    the validation rows.
    """

    def __init__(self, data: Dataset, fold: Fold, balance: bool = False) -> None:
        self.table, (self.train, self.test) = data.table, fold
        self.target, self.weight, self.shares = data.target.rows(self.train), data.weight_of(self.train), None
        self.validated, self.test_weight = data.target.rows(self.test), data.weight_of(self.test)
        self.level = 0 if data.target.aim.is_positive else level_of(data.y)
        if balance:
            self.weight, self.shares = balancing(self.target.values, self.weight, self.target.n_classes)
        if balance and len(self.test):
            self.test_weight = balancing(self.validated.values, self.test_weight, self.target.n_classes)[0]
        self.own_weight, self.weight = unit_mean(self.weight), unit_mean(self.target.exposed(self.weight))
        self.n_kept = 4 * (len(self.train) + len(self.test))
        self.expanded = expanded_columns(self.table)
        self._kept: dict[Hashable, Any] = {}

    @cached_property
    def outputs(self) -> tuple[np.ndarray, np.ndarray]:
        """What least squares is fitted to, centred, and its mean."""
        encoded = self.target.encoded()
        mean = np.average(encoded, axis=0, weights=self.weight)
        return encoded - mean, mean

    def losses(self, grid: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """The validation rows' summed loss under each mixture of these `answers`."""
        losses = np.array([self.validated.row_losses(Predictions(mixed(weights, answers))) for weights in grid])
        return losses.sum(axis=1) if self.test_weight is None else losses @ self.test_weight

    def kept(self, key: Hashable, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if (found := self._kept.get(key)) is None:
            found = self._kept[key] = compute()
            self.n_kept += found.size + _OVERHEAD
        return found

    def inputs(self, columns: Sequence[int], is_tested: bool = False) -> Inputs:
        """Of the training rows, or of the validation rows."""
        rows = self.test if is_tested else self.train
        cells, categorical = self.table.cells(rows, columns), self.table.categorical[columns]
        if self.expanded.isdisjoint(columns):
            return Inputs(cells, categorical, np.arange(len(columns)))
        parts, kinds = list(cells.T[:, :, None]), list(categorical[:, None])
        for at, column in enumerate(columns):
            if column in self.expanded:
                kinds[at], *terms = self._expansion(column)
                parts[at] = terms[is_tested]
        owner = np.repeat(np.arange(len(columns)), list(map(len, kinds)))
        return Inputs(np.hstack(parts), np.concatenate(kinds), owner)

    def _expansion(self, column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of its terms are categories, and those of the training and validation rows."""
        if (key := ("expansion", column)) not in self._kept:
            expansion, train = Expansion.learn(self.table, column, self.train, self.outputs[0], self.weight)
            self._kept[key] = expansion.categorical, train, expansion.apply(self.table, column, self.test)
            self.n_kept += train.shape[1] * (len(self.train) + len(self.test))
        return self._kept[key]  # type: ignore[no-any-return]

    def terms(self, columns: Sequence[int], compress: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Terms by rows, for the training rows and for the validation rows."""
        terms = np.concatenate(self.terms_by_column(columns, compress))
        return terms[:, : len(self.train)], terms[:, len(self.train) :]

    def terms_by_column(self, columns: Sequence[int], compress: bool) -> list[np.ndarray]:
        kept = self._kept.setdefault(compress, {}) if len(columns) <= _MOST_KEPT_COLUMNS else {}
        if new := [column for column in columns if column not in kept]:
            train = self.inputs(new)
            design = Design.learn(train.cells, train.categorical, compress)
            terms = design.apply(np.concatenate([train.cells, self.inputs(new, is_tested=True).cells]))
            ends = np.searchsorted(train.owner[design.owner], np.arange(len(new) + 1)).tolist()
            kept.update((column, terms[start:end]) for column, start, end in zip(new, ends, ends[1:]))
            self.n_kept += terms.size * (len(columns) <= _MOST_KEPT_COLUMNS)
        return [kept[column] for column in columns]
