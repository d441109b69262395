"""The default model: LightGBM sized to the data."""

from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.table import Encoding, as_tabular, column_names

_FEW_ROWS = 500


def sized_params(y: np.ndarray, n_classes: int, seed: int) -> dict[str, Any]:
    """Few, quick trees: they rank subsets as a long fit does, at a fraction of its cost."""
    n_rows = len(y)
    # A leaf must be able to hold a rare class alone, or even a copy of the target could not be split on.
    counts = np.bincount(y) if n_classes else np.array([n_rows])
    least = min(n_rows // 12, counts[counts > 0].min() // 2)
    params: dict[str, Any] = {
        "n_estimators": 30 if n_classes <= 2 else 20,
        "learning_rate": 0.25,
        "num_leaves": int(np.clip(np.sqrt(n_rows) / 4.5, 6, 63)),
        "min_child_samples": int(np.clip(least, 1, 20)),
        "reg_lambda": 1.0,
        "max_bin": 63,
        "min_data_in_bin": 1,
        "min_data_per_group": int(np.clip(least, 1, 50)),
        "random_state": seed % 2**31,
        "n_jobs": 1,
        "deterministic": True,
        "force_row_wise": True,
        "subsample_for_bin": 2500,
        "verbose": -1,
    }
    if n_rows < _FEW_ROWS:
        # An exactly balanced interaction offers no gain at the root until rows are sampled.
        params |= {"subsample": 0.8, "subsample_freq": 1}
    return params


def train_booster(
    data: Dataset, rows: np.ndarray, columns: Any, params: dict[str, Any], weight: np.ndarray | None
) -> lgb.Booster:
    """The same trees as `TableClassifier` or `TableRegressor` grow, without their conversions."""
    params = params | {"objective": data.task} | ({"num_class": data.n_classes} if data.n_classes > 2 else {})
    rounds = params.pop("n_estimators")
    categories = np.flatnonzero(data.table.categorical[columns]).tolist()
    training = lgb.Dataset(
        cells(data, rows, columns),
        data.y[rows] - _level(data.y),
        weight=unit_mean(weight),
        categorical_feature=categories,
        params=params,
    )
    booster = lgb.Booster(params, training)
    for _ in range(rounds):
        booster.update()
    return booster


def predict(booster: lgb.Booster, data: Dataset, rows: np.ndarray, columns: Any) -> np.ndarray:
    answers = np.asarray(booster.predict(cells(data, rows, columns), num_threads=1))
    return np.column_stack([1 - answers, answers]) if data.task == "binary" else answers + _level(data.y)


def _level(y: np.ndarray) -> float:
    """What to take off a target whose spread is tiny beside its size, since LightGBM keeps labels as float32."""
    sample = y[:: 1 + len(y) // 1000]
    return float(sample[0]) if y.dtype.kind == "f" and abs(sample[0]) > 1000 * np.ptp(sample) else 0


def cells(data: Dataset, rows: np.ndarray, columns: Any) -> np.ndarray:
    values = data.table.values
    if values.flags.f_contiguous and len(values) < 4 * len(rows):
        return np.ascontiguousarray(values[:, columns][rows])  # Whole columns are one block each.
    return values[np.ix_(rows, columns)]


def unit_mean(weight: np.ndarray | None) -> np.ndarray | None:
    """LightGBM's regularisation is in units of weight, so weights that sum to 1 would stop every split."""
    return None if weight is None else weight / weight.mean()


class _ReadsTables:
    """LightGBM itself refuses text, dates and many column names."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        X = as_tabular(X)
        self.columns_, self.encoding_ = column_names(X), Encoding.learn(X)
        categories = [j for j, kind in enumerate(self.encoding_.kinds) if kind == "categorical"]
        weight = None if sample_weight is None else unit_mean(np.asarray(sample_weight, dtype=float))
        return super().fit(self._encoded(X), y, sample_weight=weight, categorical_feature=categories or "auto")  # type: ignore[misc]

    def _encoded(self, X: Any) -> pd.DataFrame:
        if isinstance(X, _Encoded):  # LightGBM's predict calls predict_proba.
            return X
        X = as_tabular(X)
        names = column_names(X)
        if X.shape[1] != len(self.encoding_.kinds) or (names and self.columns_ and names != self.columns_):
            raise ValueError(
                f"The model was fitted on the columns {self.columns_}. Pass it the selector's transform(X)."
            )
        return _Encoded(self.encoding_.apply(X), columns=[f"c{j}" for j in range(X.shape[1])])

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._encoded(X), *args, **kwargs)  # type: ignore[misc]


class _Encoded(pd.DataFrame):
    pass


class TableClassifier(_ReadsTables, lgb.LGBMClassifier):  # type: ignore[misc]
    """An `LGBMClassifier` that takes any table that optsel does."""

    def predict_proba(self, X: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return super().predict_proba(self._encoded(X), *args, **kwargs)


class TableRegressor(_ReadsTables, lgb.LGBMRegressor):  # type: ignore[misc]
    """An `LGBMRegressor` that takes any table that optsel does."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:  # type: ignore[override]
        y = np.asarray(y, dtype=float)
        self.level_ = _level(y) if self.objective in (None, "regression") else 0
        return super().fit(X, y - self.level_, sample_weight)

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        is_target = not (kwargs.get("pred_leaf") or kwargs.get("pred_contrib"))
        return super().predict(X, *args, **kwargs) + self.level_ * is_target
