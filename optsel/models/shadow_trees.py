"""The filter's small LightGBM models, which repeat exactly. `check` raises once the time is up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np

from optsel.models.lightgbm_tables import booster_importance, lightgbm_objective
from optsel.targets import Target

COARSE_BINS = 63
_FINE_BINS = 255
_ROWS_FOR_BINS = 3000
# The SHAP model: its trees, which the classes share, the share of the columns that each sees, and their shape.
_QUICK = 30, 0.7, {"num_leaves": 12, "learning_rate": 0.25, "bagging_fraction": 0.7, "bagging_freq": 1}
_THOROUGH = 60, 0.55, {"num_leaves": 7, "learning_rate": 0.2}
_FEWEST_ROUNDS = 5
# With fewer columns, sampling them would too often hide one half of an interaction.
_FEWEST_TO_SAMPLE = 11
_MOST_ROWS_FOR_RESIDUALS = 20_000
# A split must remove this many residual variances, which noise seldom does: fitting noise would cost power.
_LEAST_GAIN = 16
_TREES_PER_STAGE, _MOST_STAGES = 8, 3
# A stage that leaves more of the variance than this is the last.
_STALLED = 0.7


@dataclass(frozen=True)
class ShadowTrees:
    categorical: np.ndarray
    weight: np.ndarray | None
    check: Callable[[], None]

    def importance(
        self, values: np.ndarray, target: Target, explained: np.ndarray, seed: int, is_thorough: bool
    ) -> np.ndarray:
        objective, (n_trees, share, shape) = lightgbm_objective(target), _THOROUGH if is_thorough else _QUICK
        booster = self._boost(
            self._binned(values, target.values, slice(None), COARSE_BINS),
            max(_FEWEST_ROUNDS, n_trees // objective["num_class"]),
            **objective,
            **shape,
            lambda_l2=1.0,
            feature_fraction=share if values.shape[1] >= _FEWEST_TO_SAMPLE else 1.0,
            seed=seed,
        )
        return booster_importance(booster, values[explained], None if self.weight is None else self.weight[explained])

    def residuals(self, values: np.ndarray, left: np.ndarray, n_threads: int) -> np.ndarray:
        """`left` less what trees plainly explain of it."""
        fitted = slice(None, None, int(np.ceil(len(left) / _MOST_ROWS_FOR_RESIDUALS)))
        rows = self._binned(values, left, fitted, _FINE_BINS)
        for _ in range(_MOST_STAGES):
            variance = self._variance(left)
            rows.set_label(left[fitted])
            settings = {"num_leaves": 8, "learning_rate": 0.6, "min_gain_to_split": _LEAST_GAIN * variance}
            booster = self._boost(rows, _TREES_PER_STAGE, objective="l2", **settings)
            left = left - booster.predict(values, num_threads=n_threads)
            if self._variance(left) > _STALLED * variance:
                break
        return left

    def _variance(self, left: np.ndarray) -> float:
        """Of a row's pull on a split."""
        return float(left.var() if self.weight is None else (left * self.weight).var())

    def _binned(self, values: np.ndarray, y: np.ndarray, rows: slice, bins: int) -> lgb.Dataset:
        params = {"max_bin": bins, "min_data_in_bin": 1, "feature_pre_filter": False, "verbosity": -1, "num_threads": 1}
        params["bin_construct_sample_cnt"] = _ROWS_FOR_BINS
        weight = None if self.weight is None else self.weight[rows]
        categories = np.flatnonzero(self.categorical).tolist()
        return lgb.Dataset(
            values[rows], y[rows], weight=weight, categorical_feature=categories, params=params
        ).construct()

    def _boost(self, rows: Any, rounds: int, **params: Any) -> lgb.Booster:
        leaf = int(np.clip(rows.num_data() // 20, 2, 20))
        fixed = {"deterministic": True, "force_col_wise": True, "metric": "none", "max_cat_threshold": 8}
        leaves = {"min_data_in_leaf": leaf, "min_data_per_group": leaf}
        booster = lgb.Booster({**rows.params, **fixed, **leaves, **params}, rows)
        for _ in range(rounds):
            self.check()
            if booster.update() and "feature_fraction" not in params:
                break  # No split is worth making.
        return booster
