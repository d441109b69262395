"""A model's answers on some rows, with classes numbered as in the dataset."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing  # Public, despite its name.

from optsel.targets.follow_up import survival_curves

_MARGIN_OF_UNSEEN_CLASS = -1e30  # Below any real one, and finite, as scikit-learn's metrics require.


class Predictions:
    """From an array: values for regression, and rows by classes of probabilities for classification."""

    has_probabilities = has_confidences = True

    def __init__(self, answers: np.ndarray) -> None:
        self._answers = answers

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._answers

    @cached_property
    def confidences(self) -> np.ndarray:
        """Rows by classes, comparable down each column."""
        return self.probabilities

    @property
    def margins(self) -> np.ndarray:
        """As `confidences`, but from the decision function if there is one, which some metrics prefer."""
        return self.confidences

    def survival(self, times: np.ndarray) -> np.ndarray | None:
        """Rows by times of the chance of no event, if the model gives that."""
        return None

    @cached_property
    def point(self) -> np.ndarray:
        return self._answers if self._answers.ndim == 1 else self._answers.argmax(axis=1)

    def rows(self, index: np.ndarray) -> Predictions:
        return Predictions(self._answers[index])

    def as_estimator(self, n_classes: int) -> BaseEstimator:
        """Something that scikit-learn's scorers accept."""
        return _Classifier(self, np.arange(n_classes)) if n_classes else _Regressor(self)


class HazardPredictions(Predictions):
    """Relative hazards, with the cumulative hazard at each of `times` for a relative hazard of 1."""

    def __init__(self, answers: np.ndarray, times: np.ndarray, baseline: np.ndarray) -> None:
        super().__init__(answers)
        self._times, self._baseline = times, baseline

    def survival(self, times: np.ndarray) -> np.ndarray:
        return survival_curves(self._answers, self._times, self._baseline, times)

    def rows(self, index: np.ndarray) -> Predictions:
        return HazardPredictions(self._answers[index], self._times, self._baseline)


class ModelPredictions(Predictions):
    """From a fitted estimator, which is asked only for what the metric needs."""

    def __init__(self, model: Any, X: Any, classes: np.ndarray | None) -> None:
        self.model, self.X, self._classes = model, X, classes
        self.has_probabilities = hasattr(model, "predict_proba")
        self.has_confidences = self.has_probabilities or hasattr(model, "decision_function")

    def _by_class(self, answers: np.ndarray, absent: float) -> np.ndarray:
        assert self._classes is not None
        full = np.full((len(answers), len(self._classes)), absent)
        full[:, self._numbered(self.model.classes_)] = answers
        return full

    def _numbered(self, labels: Any) -> np.ndarray:
        return np.asarray(pd.Index(self._classes).get_indexer(np.ravel(labels)))

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self._by_class(self.model.predict_proba(self.X), 0.0)

    @cached_property
    def confidences(self) -> np.ndarray:
        return self.probabilities if self.has_probabilities else self.margins

    def survival(self, times: np.ndarray) -> np.ndarray | None:
        if hasattr(self.model, "predict_survival"):
            return np.asarray(self.model.predict_survival(self.X, times))
        try:  # As scikit-survival gives them, if the model was told to keep a baseline.
            steps = self.model.predict_survival_function(self.X)
        except AttributeError, ValueError:
            return None
        return np.array([step(np.clip(times, *step.domain)) for step in steps])

    @cached_property
    def margins(self) -> np.ndarray:  # type: ignore[override]
        if not hasattr(self.model, "decision_function"):
            return self.probabilities
        margins = self.model.decision_function(self.X)
        if margins.ndim == 1:
            margins = np.column_stack([-margins, margins])
        return self._by_class(margins, _MARGIN_OF_UNSEEN_CLASS)

    @cached_property
    def point(self) -> np.ndarray:
        answers = np.ravel(predicted(self.model, self.X))
        return answers if self._classes is None else self._numbered(answers)

    def rows(self, index: np.ndarray) -> Predictions:
        """What the model has answered already is not asked again."""
        part = ModelPredictions(self.model, _safe_indexing(self.X, index), self._classes)
        known = {"probabilities", "confidences", "margins", "point"} & vars(self).keys()
        vars(part).update({name: vars(self)[name][index] for name in known})
        return part


def predicted(model: Any, X: Any) -> np.ndarray:
    """Some of scikit-survival's models predict a time, which only a private attribute tells. Here it becomes a risk."""
    answers = np.asarray(model.predict(X))
    return answers if getattr(model, "_predict_risk_score", True) else -answers


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions.point


class _Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, predictions: Predictions, classes: np.ndarray) -> None:
        self.predictions, self.classes_ = predictions, classes

    def predict(self, X: Any) -> np.ndarray:
        return self.predictions.point

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predictions.probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        confidences = self.predictions.confidences
        return confidences[:, 1] if len(self.classes_) == 2 else confidences
