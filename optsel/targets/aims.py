"""What a model of a number should predict, which follows from the metric: a mean, a positive mean, or a quantile."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

_POWERS = {"poisson": 1.0, "gamma": 2.0}
_SMALLEST = 1e-12
_SMOOTHING = 0.02  # Of the pinball loss's corner, as a share of the usual error.


@dataclass(frozen=True)
class Aim:
    """`power` is that of a Tweedie deviance: 0 for squared error, 1 for Poisson and 2 for gamma."""

    power: float = 0.0
    quantile: float | None = None

    @classmethod
    def of(cls, metric: Any) -> Aim:
        """From a metric's name or one of scikit-learn's scorers, whose repr alone shows its settings."""
        is_known = isinstance(metric, str) or str(getattr(metric, "__module__", "")).startswith("sklearn.metrics")
        text = str(getattr(metric, "__name__", metric)) if is_known else ""

        def setting(name: str, default: float) -> float:
            found = re.search(rf"\b{name}=(?:np\.float\d+\()?([-\d.e]+)", text)
            return float(found[1]) if found else default

        if re.search("mean_pinball_loss|d2_pinball_score", text):
            return cls(quantile=setting("alpha", 0.5))
        if found := re.search("(poisson|gamma)_deviance", text):
            return cls(_POWERS[found[1]])
        power = setting("power", 0) if re.search("tweedie_(deviance|score)", text) else 0
        return cls(power if power >= 1 else 0)

    @property
    def is_positive(self) -> bool:
        """Whether a model adds up on the scale of logarithms."""
        return self.power > 0

    @property
    def is_plain(self) -> bool:
        return self == MEAN

    def check(self, y: np.ndarray) -> None:
        if self.is_positive and (wrong := np.flatnonzero(y <= 0 if self.power >= _POWERS["gamma"] else y < 0)).size:
            least = "above 0" if self.power >= _POWERS["gamma"] else "at least 0"
            raise ValueError(f"This task or metric needs a target that is {least}, but row {wrong[0]} is not.")

    def losses(self, y: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        if self.quantile is not None:
            return np.asarray((y - fitted) * (self.quantile - (y < fitted)))
        if not self.is_positive:
            return np.square(y - fitted)
        mean, p = np.maximum(fitted, _SMALLEST), self.power
        if p == _POWERS["poisson"]:
            return np.asarray(2 * (xlogy(y, y / mean) - y + mean))
        if p == _POWERS["gamma"]:
            return np.asarray(2 * (np.log(mean / y) + y / mean - 1))
        return np.asarray(
            2 * (y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p))
        )

    def slopes(self, y: np.ndarray, linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By row, how fast the loss falls as a linear model's sum rises, and its curvature."""
        if self.quantile is not None:
            error = y - linear
            curvature = np.abs(self.quantile - (error < 0)) / (
                np.abs(error) + _SMOOTHING * np.abs(error).mean() + 1e-300
            )
            return curvature * error, curvature
        mean = np.exp(linear)
        return (y - mean) * mean ** (1 - self.power), mean ** (2 - self.power)


MEAN, RATE = Aim(), Aim(power=1)
