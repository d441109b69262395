"""What every learner provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.models.balance import BalancedClassifier, fit_weighted
from optsel.targets.predictions import ModelPredictions, Predictions


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A way to fit models. It holds no data, so that it can travel with each task while the table travels once."""

    seed: int = 0
    balance: bool = False
    single_thread: bool = False

    # A built-in learner runs in threads, and may be fitted on a sample of a tall table.
    IS_BUILT_IN: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def unfitted(self, data: Dataset, columns: list[int], rows: np.ndarray) -> Any:
        """A scikit-learn estimator for these columns and rows."""

    def parameter_names(self) -> list[str] | None:
        """What can be tuned; None if any name may work."""
        return None

    def identity(self, data: Dataset) -> Any:
        """Whatever bears on its scores and is not among the user's settings."""
        return None

    def has(self, method: str) -> bool:
        return method == "predict_proba"

    def check(self, data: Dataset) -> None:
        if self.balance and not data.target.n_classes:
            raise ValueError("balance=True needs classes, but y is a regression target.")
        if self.balance and not self.has("predict_proba"):
            raise ValueError("balance=True corrects probabilities, so the estimator needs predict_proba.")

    def fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None = None) -> Any:
        """A scikit-learn estimator, fitted on the user's own dtypes and labels."""
        fitted = np.arange(data.n_rows) if rows is None else rows
        if columns:
            model = self.unfitted(data, columns, fitted).set_params(**params)
            model = BalancedClassifier(model, self.seed) if self.balance else model
        else:
            model = DummyClassifier() if data.target.n_classes else DummyRegressor()
        X = take(data.table.source, rows, columns)
        return fit_weighted(model, X, data.target.rows(fitted).labels, data.weight_of(fitted))

    def model_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        train, test = fold
        model = self.fit(data, columns, params, train)
        return ModelPredictions(model, take(data.table.source, test, columns), data.target.classes)

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        """As `model_predictions`, by any faster way that needs no estimator."""
        return self.model_predictions(data, columns, params, fold)
