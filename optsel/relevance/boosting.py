"""Small LightGBM models that repeat exactly and keep to a deadline."""

from typing import Any

import lightgbm as lgb
import numpy as np

from optsel.relevance.pace import Pace

_ROWS_FOR_BINS = 3000


def binned(values: np.ndarray, y: np.ndarray, weight: np.ndarray | None, categorical: np.ndarray, bins: int) -> Any:
    params = {"max_bin": bins, "min_data_in_bin": 1, "feature_pre_filter": False, "verbosity": -1, "num_threads": 1}
    params["bin_construct_sample_cnt"] = _ROWS_FOR_BINS
    positions = np.flatnonzero(categorical).tolist()
    return lgb.Dataset(values, y, weight=weight, categorical_feature=positions, params=params).construct()


def boost(rows: Any, rounds: int, pace: Pace, **params: Any) -> lgb.Booster:
    leaf = int(np.clip(rows.num_data() // 20, 2, 20))
    fixed = {"deterministic": True, "force_col_wise": True, "metric": "none", "max_cat_threshold": 8}
    booster = lgb.Booster(
        {**rows.params, **fixed, "min_data_in_leaf": leaf, "min_data_per_group": leaf, **params}, rows
    )
    for _ in range(rounds):
        pace.check()
        if booster.update() and "feature_fraction" not in params:
            break  # No split is worth making.
    return booster


def mean_contributions(contributions: Any, n_columns: int, weight: np.ndarray | None) -> np.ndarray:
    """`mean_sizes` from LightGBM's layout: each class's columns, then its bias."""
    return mean_sizes(contributions.reshape(len(contributions), -1, n_columns + 1)[:, :, :-1].swapaxes(1, 2), weight)


def mean_sizes(shap_values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's mean |SHAP value|, summed over classes, from rows by columns by classes."""
    return np.average(np.abs(shap_values).sum(axis=2), axis=0, weights=weight)
