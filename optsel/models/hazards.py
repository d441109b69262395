"""A model of relative hazards, with the baseline that turns them into survival curves."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from optsel.data.dataset import read_alone
from optsel.models.fitting import fit_weighted
from optsel.targets.follow_up import are_timedeltas, in_days, survival_curves
from optsel.targets.predictions import Predictions
from optsel.targets.survival import Survival

_MOST_KNOTS, _DIGITS = 2000, 3


class HazardModel(BaseEstimator):
    """`predict` gives each row's hazard relative to an average row's. `estimator_` is the model inside."""

    SAVED = ("estimator_", "times_", "baseline_")

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        target, weight = _read(y, sample_weight)
        self.estimator_ = fit_weighted(clone(self.estimator), X, target.labels, weight)
        times, hazard = target.baseline(self.estimator_.predict(X), weight)
        # Each time is rounded up, so that none is a row's own. The curve stays exact at the round times.
        step = 10.0 ** (np.floor(np.log10(np.median(times) or 1)) - _DIGITS + 1)
        ends = np.ceil((times / step).round(9)) * step
        is_last = np.append(ends[1:] > ends[:-1], True)
        ends, hazard = ends[is_last], hazard[is_last]
        knots = np.flatnonzero(np.diff(hazard, prepend=0))
        knots = knots[np.linspace(0, len(knots) - 1, min(len(knots), _MOST_KNOTS)).round().astype(int)]
        self.times_, self.baseline_ = ends[knots].round(12 - int(np.log10(step))), hazard[knots]
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict(X))

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Rows by times: the chance of no event by then. A timedelta counts in days."""
        at = in_days(times) if are_timedeltas(times) else np.atleast_1d(times)
        return survival_curves(self.predict(X), self.times_, self.baseline_, at)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance."""
        target, weight = _read(y, sample_weight)
        return target.own_score(Predictions(self.predict(X)), weight)

    def __getattr__(self, name: str) -> Any:
        """Such as a linear model's `coef_`."""
        if name.startswith("_") or "estimator_" not in vars(self):
            raise AttributeError(name)
        return getattr(self.estimator_, name)


class SameHazard(BaseEstimator):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self

    def predict(self, X: Any) -> np.ndarray:
        return np.ones(X.shape[0])


def _read(y: Any, weight: Any) -> tuple[Survival, np.ndarray | None]:
    target, weight = read_alone(y, weight)
    if not isinstance(target, Survival):
        raise ValueError("y must be a record array or frame of (event, duration).")
    return target, weight
