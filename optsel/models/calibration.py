"""Making probabilities mean what they say, from predictions on rows that the model was not fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Models are roughly calibrated to begin with, so a few rows should not move them far: these are the prior's spreads.
_SLOPE_SPREAD, _INTERCEPT_SPREAD = 0.5, 1.0
_LEAST_SLOPE = 0.05  # Above 0, so that the order of rows is kept.
_LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Calibration:
    """New log-probabilities are `slope` times the old ones, plus an intercept for each class."""

    slope: float
    intercepts: dict[Any, float]

    @classmethod
    def learn(
        cls,
        probabilities: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None,
        classes: Any,
        slope: float | None = None,
    ) -> Calibration:
        """With `slope`, only the intercepts are learnt."""
        logs, truth = _centred_logs(probabilities), np.eye(len(classes))[y]
        weight = np.ones(len(y)) if weight is None else weight / weight.mean()
        start = np.append(1.0, np.zeros(len(classes)))
        precision = np.append(_SLOPE_SPREAD, np.full(len(classes), _INTERCEPT_SPREAD)) ** -2

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            fitted, pull = log_softmax(point[0] * logs + point[1:], axis=1), precision * (point - start)
            errors = weight[:, None] * (np.exp(fitted) - truth)
            value = pull @ (point - start) / 2 - weight @ (fitted * truth).sum(axis=1)
            return value, pull + np.append((errors * logs).sum(), errors.sum(axis=0))

        bounds = [(slope or _LEAST_SLOPE, slope), *[(None, None)] * len(classes)]
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(found[0]), dict(zip(classes, found[1:].tolist())))

    def intercepts_of(self, classes: Any) -> np.ndarray:
        return np.array([self.intercepts[label] for label in classes])

    def apply(self, probabilities: np.ndarray, classes: Any) -> np.ndarray:
        logits = self.slope * _centred_logs(probabilities) + self.intercepts_of(classes)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))  # SciPy's softmax takes longer than a row's trees.
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _centred_logs(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return np.asarray(logs - logs.max(axis=1, keepdims=True))
