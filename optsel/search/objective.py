"""Fitting a model on some columns and rows, and scoring it on others."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.search.balance import BalancedClassifier, balancing, corrected, fit_weighted, weight_keyword
from optsel.search.boosting import TableClassifier, TableRegressor, predict, sized_params, train_booster
from optsel.search.predictions import ModelPredictions, Predictions
from optsel.search.scoring import Scoring

# Parameters that LightGBM's scikit-learn interface handles itself.
_WRAPPER_ONLY = frozenset({"class_weight", "importance_type", "objective"})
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
    single_thread: bool = False

    def check(self, data: Dataset) -> None:
        estimator = self.estimator
        if estimator is not None and (isinstance(estimator, type) or not hasattr(estimator, "fit")):
            raise ValueError(f"estimator must be a scikit-learn estimator or pipeline, not {estimator!r}.")
        if estimator is not None and data.weight is not None and weight_keyword(estimator) is None:
            raise ValueError(f"sample_weight was given, but {type(estimator).__name__}.fit takes none.")
        if self.balance and data.classes is None:
            raise ValueError("balance=True needs classes, but y is a regression target.")
        if self.balance and estimator is not None and not hasattr(estimator, "predict_proba"):
            raise ValueError("balance=True corrects probabilities, so the estimator needs predict_proba.")

    def fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None = None) -> Any:
        """A scikit-learn estimator, fitted on the user's own dtypes and labels."""
        y, weight = data.labels, data.weight
        if rows is not None:
            y, weight = y[rows], None if weight is None else weight[rows]
        model = self._unfitted(data, len(y)).set_params(**params)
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
        sized = sized_params(len(train), data.n_classes, self.seed) | dict(params)
        answers = predict(train_booster(data, train, columns, sized, weight), data, test, columns)
        return Predictions(answers if shares is None else corrected(answers, shares))

    def _unfitted(self, data: Dataset, n_rows: int) -> Any:
        reads_tables = TableRegressor if data.classes is None else TableClassifier
        if self.estimator is None:
            return reads_tables(**sized_params(n_rows, data.n_classes, self.seed))
        model = clone(self.estimator)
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
