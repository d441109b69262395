"""Training on balanced classes, with probabilities corrected back to the real prevalence."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.models.fitting import fit_weighted, fresh, weight_keyword


def balancing(codes: np.ndarray, weight: np.ndarray | None, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Row weights that give each class the same total, and the classes' real shares."""
    weight = np.ones(len(codes)) if weight is None else weight
    shares = np.bincount(codes, weight, minlength=n_classes) / weight.sum()
    return weight / np.maximum(shares[codes] * np.count_nonzero(shares), np.finfo(float).tiny), shares


def corrected(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    odds = probabilities * shares
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


class BalancedClassifier(ClassifierMixin, BaseEstimator):
    """Balances by row weights, or by sampling down the larger classes where `estimator` takes no weights."""

    SAVED = ("estimator_", "classes_", "shares_")

    def __init__(self, estimator: Any, random_state: int = 0) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, stopping: Fold | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        weight, self.shares_ = balancing(codes, sample_weight, len(self.classes_))
        if weight_keyword(self.estimator) is not None:
            self.estimator_ = fit_weighted(fresh(self.estimator), X, y, weight, stopping)
            return self
        rng, count = np.random.default_rng(self.random_state), np.bincount(codes).min()
        rows = [rng.choice(np.flatnonzero(codes == code), count, replace=False) for code in range(len(self.classes_))]
        kept = np.sort(np.concatenate(rows))
        self.estimator_ = fresh(self.estimator).fit(take(X, rows=kept), np.asarray(y)[kept])
        return self

    @available_if(
        lambda self: hasattr(self.estimator_ if hasattr(self, "estimator_") else self.estimator, "predict_proba")
    )
    def predict_proba(self, X: Any) -> np.ndarray:
        return corrected(self.estimator_.predict_proba(X), self.shares_)

    @available_if(lambda self: hasattr(self.estimator_, "coefficients"))
    def coefficients(self) -> pd.DataFrame:
        """A linear model's, with the correction in its intercepts."""
        table, logs = self.estimator_.coefficients(), np.log(self.shares_)
        table.iloc[0, :-1] += np.diff(logs) if len(logs) == 2 else logs
        return table

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
