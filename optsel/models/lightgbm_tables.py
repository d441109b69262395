"""LightGBM as a scikit-learn estimator that takes any table, and what else all uses of LightGBM share."""

from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from optsel.data.dataset import read_alone
from optsel.data.table import UNORDERED_KINDS, Encoding, as_tabular, column_names
from optsel.models.calibration import Calibration
from optsel.models.table_model import check_columns
from optsel.targets import Target
from optsel.targets.aims import Aim

# float32 keeps about seven digits: a level this many times the spread would take three of them.
_TINY, _MORE_DECADES_THAN_FLOATS_HAVE = 1e-34, 400
_MOST_LEVEL_PER_SPREAD = 1000


def lightgbm_objective(target: Target) -> dict[str, Any]:
    return {"objective": target.task, "num_class": target.n_classes if target.n_classes > 2 else 1} | aimed(target.aim)


def aimed(aim: Aim) -> dict[str, Any]:
    if aim.quantile is not None:
        return {"objective": "quantile", "alpha": aim.quantile}
    if 1 < aim.power < 2:
        return {"objective": "tweedie", "tweedie_variance_power": aim.power}
    return {"objective": "poisson" if aim.power == 1 else "gamma"} if aim.is_positive else {}


def booster_importance(
    booster: lgb.Booster, values: Any, weight: np.ndarray | None, owner: np.ndarray | None = None
) -> np.ndarray:
    """Each column's mean |SHAP value| on these rows, summed over classes. `owner` gives each term's column."""
    contributions = np.asarray(booster.predict(values, pred_contrib=True, num_threads=1))
    by_class = contributions.reshape(len(values), -1, values.shape[1] + 1)[:, :, :-1]  # The last is the bias.
    if owner is not None:
        by_class = np.add.reduceat(by_class, np.flatnonzero(np.diff(owner, prepend=-1)), axis=2)
    return np.average(np.abs(by_class).sum(axis=1), axis=0, weights=weight)


def table_reader(target: Target) -> type[lgb.LGBMModel]:
    return TableClassifier if target.n_classes else TableRegressor


def level_of(y: np.ndarray) -> float:
    """What to take off a target whose spread is tiny beside its size, since LightGBM keeps labels as float32."""
    sample = y[:: 1 + len(y) // 1000]
    return float(sample[0]) if y.dtype.kind == "f" and abs(sample[0]) > _MOST_LEVEL_PER_SPREAD * np.ptp(sample) else 0


def visible(values: np.ndarray) -> np.ndarray:
    """LightGBM takes anything under 1e-35 for zero. Such values move to just above that, in the same order."""
    is_tiny = (np.abs(values) < _TINY) & (values != 0)
    if not is_tiny.any():
        return values
    lifted, tiny = values.astype(float), values[is_tiny].astype(float)
    decades_below = np.log10(_TINY) - np.log10(np.abs(tiny))
    lifted[is_tiny] = np.sign(tiny) * _TINY * (1 - decades_below / _MORE_DECADES_THAN_FLOATS_HAVE)
    return lifted


def unit_mean(weight: np.ndarray | None) -> np.ndarray | None:
    """LightGBM's regularisation is in units of weight, so weights that sum to 1 would stop every split."""
    return None if weight is None else weight / weight.mean()


class _ReadsTables:
    """LightGBM itself refuses text, dates and many column names."""

    FAMILY = "trees"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:
        X = as_tabular(X)
        encoding = Encoding.learn(X)
        self.columns_ = column_names(X)
        self.encoding_ = encoding.without_rare(encoding.apply(X)) if encoding.levels else encoding
        categories = [j for j, kind in enumerate(self.encoding_.kinds) if kind in UNORDERED_KINDS]
        weight = None if sample_weight is None else unit_mean(np.asarray(sample_weight, dtype=float))
        if options.get("eval_X") is not None:
            options["eval_X"] = self._encoded(options["eval_X"])
        return super().fit(  # type: ignore[misc]
            self._encoded(X), y, sample_weight=weight, categorical_feature=categories or "auto", **options
        )

    def _encoded(self, X: Any) -> pd.DataFrame:
        if isinstance(X, _Encoded):  # LightGBM's predict calls predict_proba.
            return X
        X = as_tabular(X)
        check_columns(X, self.columns_, len(self.encoding_.kinds))
        return _Encoded(visible(self.encoding_.apply(X)), columns=[f"c{j}" for j in range(X.shape[1])])

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        return super().predict(self._encoded(X), *args, **kwargs)  # type: ignore[misc]


class _Encoded(pd.DataFrame):
    pass


class TableClassifier(_ReadsTables, lgb.LGBMClassifier):  # type: ignore[misc]
    """An `LGBMClassifier` that takes any table that optsel does."""

    calibration_: Calibration | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:  # type: ignore[override]
        self.calibration_ = None
        return super().fit(X, y, sample_weight, **options)

    def calibrate(self, calibration: Calibration) -> None:
        self.calibration_ = calibration

    def predict_proba(self, X: Any, raw_score: bool = False, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        answers = super().predict_proba(self._encoded(X), raw_score, *args, **kwargs)
        if self.calibration_ is None or raw_score or kwargs.get("pred_leaf") or kwargs.get("pred_contrib"):
            return answers
        return self.calibration_.apply(np.asarray(answers), self.classes_)


class TableRegressor(_ReadsTables, lgb.LGBMRegressor):  # type: ignore[misc]
    """An `LGBMRegressor` that takes any table that optsel does."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:  # type: ignore[override]
        if getattr(getattr(y, "dtype", None), "names", None):
            target, weight = read_alone(y, sample_weight)
            y, sample_weight = target.response, target.exposed(weight)
        y = np.asarray(y, dtype=float)
        self.level_ = level_of(y) if self.objective in (None, "regression") else 0
        if options.get("eval_y") is not None:
            options["eval_y"] = np.asarray(options["eval_y"]) - self.level_
        return super().fit(X, y - self.level_, sample_weight, **options)

    def shift(self, amount: float) -> None:
        self.level_ += amount

    def predict(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        is_target = not (kwargs.get("pred_leaf") or kwargs.get("pred_contrib"))
        return super().predict(X, *args, **kwargs) + self.level_ * is_target
