"""Boosted trees: LightGBM sized to the data."""

from collections.abc import Mapping
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import Encoding, as_tabular, column_names
from optsel.models.balance import balancing, corrected
from optsel.models.learner import Learner
from optsel.targets import Target
from optsel.targets.predictions import Predictions

# LightGBM ignores a name that it does not know, and an alias of one that is already set.
_NATIVE_NAMES = (
    *("min_data_in_leaf", "min_sum_hessian_in_leaf", "min_gain_to_split", "lambda_l1", "lambda_l2", "path_smooth"),
    *("feature_fraction", "feature_fraction_bynode", "bagging_fraction", "bagging_freq", "extra_trees", "max_bin"),
    *("cat_smooth", "cat_l2", "min_data_per_group", "max_cat_threshold", "max_delta_step", "scale_pos_weight"),
)
# Parameters that LightGBM's scikit-learn interface handles itself.
_WRAPPER_ONLY = frozenset({"class_weight", "importance_type", "objective"})
_FEW_ROWS = 500
# On a tiny table, leaves shrink until a tree could have this many.
_LEAVES_THAT_FIT = 12
# float32 keeps about seven digits: a level this many times the spread would take three of them.
_MOST_LEVEL_PER_SPREAD = 1000


class Trees(Learner):
    name = "LightGBM"

    def parameter_names(self) -> list[str]:
        return [*lgb.LGBMModel().get_params(), *_NATIVE_NAMES]

    def identity(self, data: Dataset) -> Any:
        return _sized_params(data.target, 0)

    def unfitted(self, data: Dataset, columns: list[int], rows: np.ndarray) -> Any:
        return table_reader(data.target)(**_sized_params(data.target.rows(rows), self.seed))

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        if _WRAPPER_ONLY & params.keys():
            return self.model_predictions(data, columns, params, fold)
        train, test = fold
        weight, shares = data.weight_of(train), None
        if self.balance:
            weight, shares = balancing(data.y[train], weight, data.target.n_classes)
        booster = self._train(data, train, columns, params, weight)
        answers = np.asarray(booster.predict(data.table.cells(test, columns), num_threads=1)) + _level(data.y)
        if data.target.n_classes == 2:
            answers = np.column_stack([1 - answers, answers])
        return Predictions(answers if shares is None else corrected(answers, shares))

    def shap_importance(
        self, data: Dataset, columns: list[int], fitted: np.ndarray, explained: np.ndarray
    ) -> np.ndarray:
        booster = self._train(data, fitted, columns, {}, data.weight_of(fitted))
        return booster_importance(booster, data.table.cells(explained, columns), None)

    def _train(
        self, data: Dataset, rows: np.ndarray, columns: list[int], tuned: Mapping[str, Any], weight: np.ndarray | None
    ) -> lgb.Booster:
        """The same trees as `TableClassifier` or `TableRegressor` grow, without their conversions."""
        params = {**_sized_params(data.target.rows(rows), self.seed), **tuned, **lightgbm_objective(data.target)}
        rounds = params.pop("n_estimators")
        training = lgb.Dataset(
            data.table.cells(rows, columns),
            data.y[rows] - _level(data.y),
            weight=_unit_mean(weight),
            categorical_feature=np.flatnonzero(data.table.categorical[columns]).tolist(),
            params=params,
        )
        booster = lgb.Booster(params, training)
        for _ in range(rounds):
            booster.update()
        return booster


def lightgbm_objective(target: Target) -> dict[str, Any]:
    return {"objective": target.task, "num_class": target.n_classes if target.n_classes > 2 else 1}


def booster_importance(booster: lgb.Booster, values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's mean |SHAP value| on these rows, summed over classes."""
    contributions = np.asarray(booster.predict(values, pred_contrib=True, num_threads=1))
    by_class = contributions.reshape(len(values), -1, values.shape[1] + 1)[:, :, :-1]  # The last is the bias.
    return np.average(np.abs(by_class).sum(axis=1), axis=0, weights=weight)


def table_reader(target: Target) -> type[lgb.LGBMModel]:
    return TableClassifier if target.n_classes else TableRegressor


def _sized_params(target: Target, seed: int) -> dict[str, Any]:
    """Few, quick trees: they rank subsets as a long fit does, at a fraction of its cost."""
    n_rows = len(target.values)
    # A leaf must be able to hold a rare class alone, or even a copy of the target could not be split on.
    counts = np.array([n_rows]) if target.strata is None else np.bincount(target.strata)
    smallest_leaf = min(n_rows // _LEAVES_THAT_FIT, counts[counts > 0].min() // 2)
    params: dict[str, Any] = {
        "n_estimators": 30 if target.n_classes <= 2 else 20,
        "learning_rate": 0.25,
        "num_leaves": int(np.clip(np.sqrt(n_rows) / 4.5, 6, 63)),
        "min_child_samples": int(np.clip(smallest_leaf, 1, 20)),
        "reg_lambda": 1.0,
        "max_bin": 63,
        "min_data_in_bin": 1,
        "min_data_per_group": int(np.clip(smallest_leaf, 1, 50)),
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


def _level(y: np.ndarray) -> float:
    """What to take off a target whose spread is tiny beside its size, since LightGBM keeps labels as float32."""
    sample = y[:: 1 + len(y) // 1000]
    return float(sample[0]) if y.dtype.kind == "f" and abs(sample[0]) > _MOST_LEVEL_PER_SPREAD * np.ptp(sample) else 0


def _unit_mean(weight: np.ndarray | None) -> np.ndarray | None:
    """LightGBM's regularisation is in units of weight, so weights that sum to 1 would stop every split."""
    return None if weight is None else weight / weight.mean()


class _ReadsTables:
    """LightGBM itself refuses text, dates and many column names."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        X = as_tabular(X)
        self.columns_, self.encoding_ = column_names(X), Encoding.learn(X)
        categories = [j for j, kind in enumerate(self.encoding_.kinds) if kind == "categorical"]
        weight = None if sample_weight is None else _unit_mean(np.asarray(sample_weight, dtype=float))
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
