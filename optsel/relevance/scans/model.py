"""SHAP importance in a model that sees the confirmed columns beside the undecided ones, or beside their shadows."""

from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import topped_up_sample
from optsel.models.explanation import estimator_importance
from optsel.models.shadow_trees import COARSE_BINS, ShadowTrees
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.responses import Response
from optsel.relevance.terms import MOST_DEVIATIONS, N_BINS, Terms

_MOST_CONFIRMED = 100
_MOST_TESTED = 100
# The model is refitted for every copy, so it gets one row in five, within these bounds.
_FITTED_PART, _FITTED_ROWS = 5, (2000, 20_000)
_EXPLAINED_ROWS = 128
_STEPS_PER_DEVIATION = 5


class ModelScan:
    """A column's statistic is its mean |SHAP value|. `columns` places the columns of `terms` in the table."""

    def __init__(
        self,
        data: Dataset,
        columns: np.ndarray,
        terms: Terms,
        confirmed: np.ndarray,
        residual: Response,
        estimator: Any,
        seed: int,
        executor: TimedExecutor,
    ) -> None:
        self.data, self.columns, self.terms, self.estimator = data, columns, terms, estimator
        self.seed, self.executor = seed, executor
        self.confirmed = confirmed[:_MOST_CONFIRMED]
        self.tested = np.setdiff1d(np.arange(len(columns)), confirmed)
        self.residual = residual
        self.rows = topped_up_sample(data, int(np.clip(data.n_rows // _FITTED_PART, *_FITTED_ROWS)), seed)
        self.explained = np.random.default_rng(seed).permutation(len(self.rows))[:_EXPLAINED_ROWS]

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        found = np.zeros((len(copies), len(self.columns)))
        for importance, copy in zip(found, copies):
            tested = self._shortlist(copy)
            # Of two equal splits the first column wins, so the order must not favour any.
            used = np.random.default_rng(self.seed).permutation(np.concatenate([self.confirmed, tested]))
            importance[used] = self._importance(used, np.isin(used, tested), copy[self.rows])
        return found

    def _shortlist(self, copy: np.ndarray) -> np.ndarray:
        """Every copy picks its own best columns. A list picked for the real ones would flatter them."""
        if len(self.tested) <= _MOST_TESTED:
            return self.tested
        back = np.array([np.bincount(copy, part, len(copy)) for part in self.residual.values.T], np.float32)
        strength = np.square(back @ self.terms.scores).sum(axis=0)[self.tested]
        return np.sort(self.tested[np.argsort(-strength, kind="stable")[:_MOST_TESTED]])

    def _importance(self, used: np.ndarray, moves: np.ndarray, moved_rows: np.ndarray) -> np.ndarray:
        source_rows, columns = np.where(moves, moved_rows[:, None], self.rows[:, None]), self.columns[used]
        if self.estimator is not None:
            return estimator_importance(
                self.estimator, self.data, self.rows, columns, source_rows, self.explained, self.seed
            )
        # LightGBM spends longer on binning distinct numbers than on these few trees, so it gets coarse ranks.
        bins, categorical = self.terms.bins[source_rows, used], self.terms.categorical[used]
        steps = np.rint((self.terms.values[source_rows, used] + MOST_DEVIATIONS) * _STEPS_PER_DEVIATION)
        numbers = np.where(bins == N_BINS, np.nan, steps.clip(0, COARSE_BINS - 2))
        target, unit = self.data.target.simplified(self.rows)
        trees = ShadowTrees(categorical, self.data.weight_of(self.rows), self.executor.check)
        return unit * trees.importance(np.where(categorical, bins, numbers), target, self.explained, self.seed)
