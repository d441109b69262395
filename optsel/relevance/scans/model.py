"""SHAP importance in a model that sees the confirmed columns beside the undecided ones, or beside their shadows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import topped_up_sample
from optsel.models.explanation import estimator_importance
from optsel.models.shadow_trees import COARSE_BINS, ShadowTrees
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.responses import Response
from optsel.relevance.terms import MOST_DEVIATIONS, N_BINS, Terms
from optsel.targets import Quantity

_MOST_KEPT, _MOST_TESTED, _ALL_TESTED_IF_ALONE = 100, 100, 500
# The model is refitted for every copy, so it gets one row in five, within these bounds.
_FITTED_PART, _FITTED_ROWS = 5, (2000, 20_000)
_EXPLAINED_ROWS = 128
_STEPS_PER_DEVIATION = 5


@dataclass(frozen=True)
class ShapModel:
    """What every SHAP scan of one table shares. `columns` and `given` hold positions in the table.

    `decides` says that no other test runs, so it must see more columns.
    """

    data: Dataset
    columns: np.ndarray
    given: list[int]
    terms: Terms
    estimator: Any
    decides: bool
    seed: int
    executor: TimedExecutor


class ModelScan:
    """A column's statistic is its mean |SHAP value| in a model that also sees the columns of `kept`.

    `guide` picks the columns worth seeing. With `learns_guide`, the built-in model is fitted to it, not to the target.
    """

    def __init__(
        self, model: ShapModel, tested: np.ndarray, kept: np.ndarray, guide: Response, learns_guide: bool
    ) -> None:
        if model.estimator is not None:  # It reads the table's own columns, not the scores that follow them.
            tested, kept = (each[each < len(model.columns)] for each in (tested, kept))
        self.model, self.data, self.terms, self.seed = model, model.data, model.terms, model.seed
        self.tested, self.kept, self.guide, self.learns_guide = tested, kept[:_MOST_KEPT], guide, learns_guide
        self.most_tested = len(tested) if model.decides and len(tested) <= _ALL_TESTED_IF_ALONE else _MOST_TESTED
        self.rows = topped_up_sample(
            self.data, int(np.clip(self.data.n_rows // _FITTED_PART, *_FITTED_ROWS)), self.seed
        )
        self.explained = np.random.default_rng(self.seed).permutation(len(self.rows))[:_EXPLAINED_ROWS]

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        found = np.zeros((len(copies), self.terms.n_columns))
        for importance, copy in zip(found, copies):
            tested = self._shortlist(copy)
            # Of two equal splits the first column wins, so the order must not favour any.
            used = np.random.default_rng(self.seed).permutation(np.concatenate([self.kept, tested]))
            importance[used] = self._importance(used, np.isin(used, tested), copy[self.rows], self.seed)
        return found

    def side_by_side(self, copy: np.ndarray, seed: int) -> np.ndarray:
        """The importances of all columns, and below them those of their shadows, in one model."""
        found, rng = np.zeros((2, self.terms.n_columns)), np.random.default_rng(seed)
        real, shadows = (np.append(self.kept, self._shortlist(rows)) for rows in (np.arange(len(copy)), copy))
        used, moves = np.append(real, shadows), np.repeat([False, True], [len(real), len(shadows)])
        # The user's model may name its columns, so there the shadows get a model of their own.
        parts = (
            [np.arange(len(used))] if self.model.estimator is None else [np.flatnonzero(~moves), np.flatnonzero(moves)]
        )
        for part in map(rng.permutation, parts):
            found[moves[part].astype(int), used[part]] = self._importance(
                used[part], moves[part], copy[self.rows], seed
            )
        return found

    def _shortlist(self, copy: np.ndarray) -> np.ndarray:
        """Every copy picks its own best columns. A list picked for the real ones would flatter them."""
        if len(self.tested) <= self.most_tested:
            return self.tested
        back = np.array([np.bincount(copy, part, len(copy)) for part in self.guide.values.T], np.float32)
        strength = np.square(back @ self.terms.scores).sum(axis=0)[self.tested]
        return np.sort(self.tested[np.argsort(-strength, kind="stable")[: self.most_tested]])

    def _importance(self, used: np.ndarray, moves: np.ndarray, moved_rows: np.ndarray, seed: int) -> np.ndarray:
        if not len(used):
            return np.zeros(0)
        model, source_rows = self.model, np.where(moves, moved_rows[:, None], self.rows[:, None])
        if model.estimator is not None:
            columns = np.append(model.columns[used], model.given).astype(int)
            cells = np.column_stack([source_rows, *[self.rows] * len(model.given)])
            found = estimator_importance(model.estimator, self.data, self.rows, columns, cells, self.explained, seed)
            return found[: len(used)]
        # LightGBM spends longer on binning distinct numbers than on these few trees, so it gets coarse ranks.
        bins, categorical = self.terms.bins[source_rows, used], self.terms.categorical[used]
        steps = np.rint((self.terms.values[source_rows, used] + MOST_DEVIATIONS) * _STEPS_PER_DEVIATION)
        numbers = np.where(bins == N_BINS, np.nan, steps.clip(0, COARSE_BINS - 2))
        target, unit = self.data.target.simplified(self.rows)
        weight = self.data.weight_of(self.rows)
        if self.learns_guide:
            target, unit, weight = Quantity(self.guide.values[self.rows, 0].astype(float)), 1.0, None
        trees = ShadowTrees(categorical, weight, model.executor.check)
        cells = np.where(categorical, bins, numbers)
        return unit * trees.importance(cells, target, self.explained, seed, is_thorough=model.decides)
