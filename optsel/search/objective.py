"""Fitting a model on some columns and rows, and scoring it on others."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from optsel.data.dataset import Dataset
from optsel.data.names import positions
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.search.balance import BalancedClassifier, balancing, corrected, fit_weighted, require_weights
from optsel.search.boosting import TableClassifier, TableRegressor, predict, sized_params, train_booster
from optsel.search.predictions import ModelPredictions, Predictions
from optsel.search.scoring import Scoring
from optsel.search.tuning import Tuning

# Parameters that LightGBM's scikit-learn interface handles itself.
_WRAPPER_ONLY = frozenset({"class_weight", "importance_type", "objective"})
# Parameters that list columns of the whole table, and are narrowed to each subset.
_CATEGORY_LISTS = frozenset({"cat_features", "categorical_features"})
_FIXED_COLUMNS_HINT = (
    " A pipeline gets only each trial's columns, so it cannot name a fixed list of them: "
    "choose columns by dtype, with sklearn.compose.make_column_selector."
)


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass(frozen=True)
class Objective:
    """Holds no data, so that it can travel with each task while the table travels once."""

    estimator: Any
    scoring: Scoring
    seed: int
    balance: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    single_thread: bool = False

    def check(self, data: Dataset) -> None:
        estimator = self.estimator
        if estimator is not None and data.weight is not None:
            require_weights(estimator)
        if self.balance and data.classes is None:
            raise ValueError("balance=True needs classes, but y is a regression target.")
        if self.balance and estimator is not None and not hasattr(estimator, "predict_proba"):
            raise ValueError("balance=True corrects probabilities, so the estimator needs predict_proba.")

    def fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None = None) -> Any:
        """A scikit-learn estimator, fitted on the user's own dtypes and labels."""
        y, weight = data.labels, data.weight
        if rows is not None:
            y, weight = y[rows], None if weight is None else weight[rows]
        model = self._unfitted(data, columns, rows).set_params(**self.tuning.values(params))
        if self.balance:
            model = BalancedClassifier(model, self.seed)
        if not columns:
            model = DummyRegressor() if data.classes is None else DummyClassifier()
        return fit_weighted(model, take(data.table.source, rows, columns), y, weight)

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        train, test = fold
        if not columns and not self.scoring.needs_model:
            return Predictions.constant(data, train, len(test))
        if self.estimator is not None or self.scoring.needs_model or _WRAPPER_ONLY & params.keys():
            model = self.fit(data, columns, params, train)
            return ModelPredictions(model, take(data.table.source, test, columns), data.classes)
        weight, shares = None if data.weight is None else data.weight[train], None
        if self.balance:
            weight, shares = balancing(data.y[train], weight, data.n_classes)
        sized = sized_params(data.y[train], data.n_classes, self.seed) | self.tuning.values(params)
        answers = predict(train_booster(data, train, columns, sized, weight), data, test, columns)
        return Predictions(answers if shares is None else corrected(answers, shares))

    def _unfitted(self, data: Dataset, columns: list[int], rows: np.ndarray | None) -> Any:
        reads_tables = TableRegressor if data.classes is None else TableClassifier
        if self.estimator is None:
            return reads_tables(**sized_params(data.y if rows is None else data.y[rows], data.n_classes, self.seed))
        # CatBoost cannot be cloned once it is told its categorical columns.
        model = (copy.deepcopy if "cat_features" in self.estimator.get_params() else clone)(self.estimator)
        for name in _CATEGORY_LISTS & model.get_params().keys():
            if isinstance(listed := model.get_params()[name], list | tuple) and bool not in set(map(type, listed)):
                named = positions(
                    [data.table.names[c] if isinstance(c, int) else c for c in listed], data.table.names, name
                )
                model.set_params(**{name: [at for at, column in enumerate(columns) if column in named] or None})
        if type(model) in (lgb.LGBMClassifier, lgb.LGBMRegressor):
            model = reads_tables(**{"verbosity": model.get_params().get("verbose", -1)} | model.get_params())
        for name, value in model.get_params().items():
            # Unseeded models would add noise to every comparison, and workers must not each take every core.
            if name.split("__")[-1] == "random_state" and value is None:
                model.set_params(**{name: self.seed % 2**31})
            elif name.split("__")[-1] == "n_jobs" and self.single_thread and (value == -1 or _takes_all(model, name)):
                model.set_params(**{name: 1})
        return model


def _takes_all(model: Any, name: str) -> bool:
    """Whether this `n_jobs` is unset on a booster, for which that means every core."""
    owner = model.get_params().get(name.rpartition("__")[0], model)
    return owner.n_jobs is None and not type(owner).__module__.startswith("sklearn")


def evaluate(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> float | Failure:
    """One fold's score. A failure is an answer too, so that it cannot be mistaken for a lost worker."""
    try:
        score = objective.scoring(objective.predictions(data, columns, params, fold), data, fold[1])
    except Exception as error:
        hint = _FIXED_COLUMNS_HINT if "of the dataframe" in str(error) else ""
        return Failure(f"{type(error).__name__}: {str(error)[:1000]}{hint}")
    return score if np.isfinite(score) else Failure(f"{objective.scoring.name} is {score} on a validation fold.")
