"""A small Gaussian process over subsets."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.special import ndtr

# The kernel's variances: each switch's own effect, a trend with size and prior weight, and all interactions.
_OWN, _TREND, _INTERACTIONS = 0.05, 0.02, 1.0
_REACH = 10.0  # In switches flipped.
_NOISE, _NOISE_IF_PRUNED = 0.02, 0.08
_WEIGHT_RANGE = (0.3, 3.0)  # The prior may be wrong, so no switch counts for much more than another.
_NEAR_TOP = 40  # The percentile of shortfalls up to which differences count in full.


class Surrogate:
    """Predicts a subset's value from evaluated ones. `weights` says how much each switch is expected to matter."""

    def __init__(
        self, on: np.ndarray, values: np.ndarray, partial: np.ndarray, base: np.ndarray, weights: np.ndarray
    ) -> None:
        self._base = base.astype(float)
        # Relative to the switches in play, so that a step from the base has about unit length.
        weights = weights / np.median(weights[base] if base.any() else weights)
        self._weights = np.clip(np.sqrt(weights), *_WEIGHT_RANGE)
        self._trend = np.column_stack([np.ones(len(base)), self._weights])
        # Hopeless subsets say only that they are hopeless: their exact values would drown the differences near the top.
        top = values.max()
        shortfall = top - values
        self._unit = float(np.percentile(shortfall, _NEAR_TOP)) or float(shortfall.max()) or 1.0
        self._top = top
        targets = self.warp(values)
        self._mean, self._spread = targets.mean(), targets.std() or 1.0
        self._points = on - self._base
        covariance = self._kernel(self._points, self._points)
        covariance[np.diag_indices(len(on))] += _NOISE + _NOISE_IF_PRUNED * partial
        self._factor = cho_factor(covariance, lower=True, check_finite=False)
        self._alpha = cho_solve(self._factor, (targets - self._mean) / self._spread, check_finite=False)

    def warp(self, values: np.ndarray | float) -> np.ndarray:
        return -np.log1p(np.maximum(self._top - values, 0) / self._unit)

    def _kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        shared = (left * self._weights) @ right.T
        distance = (np.abs(left) @ self._weights)[:, None] + np.abs(right) @ self._weights - 2 * shared
        trend = (left @ self._trend) @ (right @ self._trend).T
        return 1 + _OWN * shared + _TREND * trend + _INTERACTIONS * np.exp(-distance / _REACH)

    def _lead(self, on: np.ndarray, threshold: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """By how many of its standard deviations each subset is expected to pass `threshold`, and that deviation."""
        points = on - self._base
        cross = self._kernel(self._points, points)
        own = 1 + _OWN * (np.abs(points) @ self._weights) + _INTERACTIONS
        own += _TREND * ((points @ self._trend) ** 2).sum(axis=1)
        explained = solve_triangular(self._factor[0], cross, lower=True, check_finite=False)
        deviation = np.sqrt(np.maximum(own - (explained**2).sum(axis=0), 1e-9))
        return (self._alpha @ cross - (self.warp(threshold) - self._mean) / self._spread) / deviation, deviation

    def chance_of_passing(self, on: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
        return ndtr(self._lead(on, threshold)[0])

    def expected_gain(self, on: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
        lead, deviation = self._lead(on, threshold)
        return deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
