"""What every learner provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.models.balance import BalancedClassifier
from optsel.models.fitting import fit_weighted, stopping_fold
from optsel.models.hazards import HazardModel, SameHazard
from optsel.models.terms.term_model import on_terms
from optsel.targets import Target
from optsel.targets.predictions import ModelPredictions, Predictions


class Voter(Protocol):
    def importance(self, view: Any, columns: list[int]) -> np.ndarray:
        """For each column, the size of what it adds to the predictions, on the view's training rows."""

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions: ...


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """A way to fit models. It holds no data, so that it can travel with each task while the table travels once."""

    seed: int = 0
    balance: bool = False
    single_thread: bool = False
    n_threads: int = 1  # For a built-in model that has the machine to itself.
    seconds: float | None = None  # What the final fit may take, where a learner can stop early.

    # A built-in learner runs in threads, and may be fitted on a sample of a tall table.
    IS_BUILT_IN: ClassVar[bool] = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def final_cost(self) -> float:
        """How many of the search's fits on as many rows the final one takes."""
        return 1

    def parameter_names(self) -> list[str] | None:
        """What can be tuned; None if any name may work."""
        return None

    def has(self, method: str) -> bool:
        return method == "predict_proba"

    def check(self, data: Dataset) -> None:
        if self.balance and not data.target.n_classes:
            raise ValueError("balance=True needs classes, but y has none.")
        if self.balance and not self.has("predict_proba"):
            raise ValueError("balance=True corrects probabilities, so the estimator needs predict_proba.")

    def unread(self, data: Dataset) -> dict[int, str]:
        """By position, the columns that it cannot use, each with a warning, or "" if the user meant it so."""
        return {}

    def suited(self, target: Target, n_rows: int) -> Learner:
        """With the members that suit this target, and folds of this many training rows."""
        return self

    def members(self) -> Sequence[Learner]:
        """Those of its stack. Most learners are a stack of one."""
        return [self]

    def weighted(self, weights: np.ndarray) -> Learner:
        """With these weights on its members, less those that get none."""
        return self

    def mixture_losses(self, data: Dataset, grid: np.ndarray, columns: list[int], fold: Fold) -> np.ndarray:
        """The validation rows' summed loss under each row of weights."""
        return np.zeros(len(grid))

    @abstractmethod
    def voters(self) -> Sequence[Voter]:
        """The models that rank columns for it."""

    def stored(self) -> list[str]:
        """The families that it is made of, as a study keeps them."""
        return []

    def as_stored(
        self, keys: Sequence[str], weights: Sequence[float] | None = None, slope: float | None = None
    ) -> Learner:
        """The stack that a study names. `slope` is its calibration's, where folds have shown that."""
        return self

    @property
    def calibration_slope(self) -> float | None:
        return None

    def cross_validated(
        self, data: Dataset, subsets: Sequence[list[int]], params: Mapping[str, Any], folds: Sequence[Fold]
    ) -> tuple[Learner, list[Predictions]]:
        """Itself with what the folds have taught it, and the final model's predictions in each, on its own columns."""
        return self, [self.final_predictions(data, columns, params, fold) for columns, fold in zip(subsets, folds)]

    def fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None = None) -> Any:
        """The model for the user: a scikit-learn estimator that takes their own dtypes and gives their own labels."""
        if columns:
            return self._fit(data, columns, params, rows)
        target, quantile = data.target, data.target.aim.quantile
        if target.n_classes:
            dummy = DummyClassifier()
        elif target.n_events is not None:
            dummy = HazardModel(SameHazard())
        else:
            dummy = DummyRegressor(strategy="mean" if quantile is None else "quantile", quantile=quantile)
        return replace(self, balance=False).fit_estimator(dummy, data, columns, rows)

    @abstractmethod
    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any: ...

    def fit_built_in(self, model: Any, data: Dataset, columns: list[int], rows: np.ndarray | None) -> Any:
        """On the columns' terms, and for survival with a baseline hazard."""
        model = on_terms(model, data.table, columns, bool(data.target.n_classes))
        return self.fit_estimator(model if data.target.n_events is None else HazardModel(model), data, columns, rows)

    def fit_estimator(self, model: Any, data: Dataset, columns: list[int], rows: np.ndarray | None) -> Any:
        fitted = np.arange(data.n_rows) if rows is None else rows
        stopping = stopping_fold(model, data, fitted, self.seed)
        model = BalancedClassifier(model, self.seed) if self.balance else model
        X = take(data.table.source, rows, columns)
        return fit_weighted(model, X, data.target.rows(fitted).labels, data.weight_of(fitted), stopping)

    def final_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        """Of the model that `fit` gives."""
        model = self.fit(data, columns, params, fold[0])
        return ModelPredictions(model, take(data.table.source, fold[1], columns), data.target.classes)

    def model_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        """Of the model that scores subsets, as an estimator that the user's scorer can call."""
        return self.final_predictions(data, columns, params, fold)

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        """As `model_predictions`, by any faster way that needs no estimator."""
        return self.model_predictions(data, columns, params, fold)
