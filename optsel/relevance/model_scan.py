"""SHAP importance in a model that sees the confirmed columns beside the undecided ones, or beside their shadows."""

from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.relevance.boosting import binned, boost, mean_contributions
from optsel.relevance.estimators import estimator_importance
from optsel.relevance.pace import Pace
from optsel.relevance.rows import sample_rows
from optsel.relevance.targets import Target, class_codes, tamed
from optsel.relevance.terms import N_BINS, Terms

_MOST_CONFIRMED = 100
_MOST_TESTED = 100
_FITTED_ROWS = (2000, 20_000)
_EXPLAINED_ROWS = 128
_TREES = 30
_STEPS_PER_DEVIATION = 5
_MOST_BINS = 63


class ModelScan:
    """A column's statistic is its mean |SHAP value|. `columns` places the columns of `terms` in the table."""

    def __init__(
        self,
        data: Dataset,
        columns: np.ndarray,
        terms: Terms,
        confirmed: np.ndarray,
        residual: Target,
        estimator: Any,
        seed: int,
        pace: Pace,
    ) -> None:
        self.data, self.columns, self.terms, self.estimator = data, columns, terms, estimator
        self.seed, self.pace = seed, pace
        self.confirmed = confirmed[:_MOST_CONFIRMED]
        self.tested = np.setdiff1d(np.arange(len(columns)), confirmed)
        self.residual = residual
        self.rows = sample_rows(data, int(np.clip(data.n_rows // 5, *_FITTED_ROWS)), seed)
        self.explained = np.random.default_rng(seed).permutation(len(self.rows))[:_EXPLAINED_ROWS]
        self.weight = None if data.weight is None else data.weight[self.rows]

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
        steps = np.rint((self.terms.values[source_rows, used] + 3) * _STEPS_PER_DEVIATION).clip(0, _MOST_BINS - 2)
        return self._lightgbm_importance(
            np.where(categorical, bins, np.where(bins == N_BINS, np.nan, steps)), categorical
        )

    def _lightgbm_importance(self, values: np.ndarray, categorical: np.ndarray) -> np.ndarray:
        task: dict[str, Any] = {"objective": "l2"}
        if self.data.classes is None:
            y, unit = tamed(self.data.y[self.rows])
        else:
            y, unit = class_codes(self.data.y)[self.rows], 1.0
            task = {"objective": "binary"} if y.max() < 2 else {"objective": "multiclass", "num_class": y.max() + 1}
        booster = boost(
            binned(values, y, self.weight, categorical, _MOST_BINS),
            max(5, _TREES // task.get("num_class", 1)),
            self.pace,
            **task,
            num_leaves=12,
            learning_rate=0.25,
            lambda_l2=1.0,
            feature_fraction=0.7 if values.shape[1] > 10 else 1.0,
            bagging_fraction=0.7,
            bagging_freq=1,
            seed=self.seed,
        )
        contributions = booster.predict(values[self.explained], pred_contrib=True, num_threads=1)
        weight = None if self.weight is None else self.weight[self.explained]
        return unit * mean_contributions(contributions, values.shape[1], weight)
