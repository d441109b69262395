"""A small Gaussian process over subsets and settings, which learns how much each kind of effect matters."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from optsel.plugin.sampler.settings import Cube

_REACH, _SETTINGS_REACH = 20.0, 0.5  # In switches flipped, and in squared sides of the cube.
_SETTINGS_IN_INTERACTIONS = 0.2  # What is learnt about columns carries over to other settings, but not all of it.
_FITTING_STEPS, _HOLD = 3, 0.5  # The first guess at a variance counts as this much evidence.


@dataclass(frozen=True)
class Points:
    """Rows of switches, and the matching points of a `Cube`, or one for them all."""

    on: np.ndarray
    settings: np.ndarray


class Process:
    """`weights` says how much each switch is expected to matter, and `doubt` is extra noise by point.

    `guess` holds five variances: of a trend with size, each switch's own effect, interactions, settings, and noise.
    """

    def __init__(
        self,
        points: Points,
        targets: np.ndarray,
        doubt: np.ndarray | float,
        base: np.ndarray,
        weights: np.ndarray,
        cube: Cube,
        guess: np.ndarray,
    ) -> None:
        self._base, self._cube, self._settings = base.astype(float), cube, points.settings
        self._steps, self._weights, self._own = points.on - self._base, weights, weights
        self._mean, self._spread = targets.mean(), targets.std() or abs(targets.mean()) or 1.0
        targets, variances = (targets - self._mean) / self._spread, guess
        kernels = np.array([*self._kernels(points), np.eye(len(targets))])
        flat, fixed = kernels.reshape(len(kernels), -1), 1 + np.diag(np.broadcast_to(doubt, targets.shape))
        for step in range(_FITTING_STEPS + 1):
            factor, _ = dpotrf(fixed + (variances @ flat).reshape(fixed.shape), lower=True)
            self._whitener, _ = dtrtri(factor, lower=True)
            precision = self._whitener.T @ self._whitener
            self._alpha, self._variances = precision @ targets, variances[:-1]
            if step < _FITTING_STEPS:
                by_switch = (self._alpha @ self._steps) ** 2, ((self._whitener @ self._steps) ** 2).sum(axis=0)
                by_part = flat @ np.outer(self._alpha, self._alpha).ravel(), flat @ precision.ravel()
                self._own = _refitted(variances[1] * self._own, variances[1] * weights, *by_switch) / variances[1]
                variances = _refitted(variances, guess, *by_part)
                kernels[1] = (self._steps * self._own) @ self._steps.T

    def _trend(self, steps: np.ndarray) -> np.ndarray:
        size, change = self._base.sum() + 1, steps.sum(axis=1)
        return np.column_stack([change, steps @ self._weights, size * np.log1p(change / size)])

    def _kernels(self, points: Points) -> list[np.ndarray]:
        steps, weights = points.on - self._base, self._weights
        shared = (self._steps * weights) @ steps.T
        distance = (np.abs(self._steps) @ weights)[:, None] + np.abs(steps) @ weights - 2 * shared
        interactions, by_settings = np.exp(-distance / _REACH), np.ones(shared.shape)
        if len(self._cube):
            gaps = self._cube.squared_gaps(self._settings, points.settings) / _SETTINGS_REACH
            interactions *= np.exp(-_SETTINGS_IN_INTERACTIONS * gaps.sum(axis=0))
            by_settings *= (np.exp(-gaps.sum(axis=0)) + np.exp(-2 * gaps).mean(axis=0)) / 2  # Jointly, and each alone.
        trend, own = self._trend(self._steps) @ self._trend(steps).T, (self._steps * self._own) @ steps.T
        return [trend, own, interactions, by_settings]

    def lead(self, points: Points, threshold: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """By how many of its standard deviations each point is expected to pass `threshold`, and that deviation."""
        steps, variances = points.on - self._base, self._variances
        cross = 1 + sum(variance * kernel for variance, kernel in zip(variances, self._kernels(points)))
        own = 1 + variances[0] * (self._trend(steps) ** 2).sum(axis=1) + variances[1] * (np.abs(steps) @ self._own)
        deviation = np.sqrt(np.maximum(own + variances[2:].sum() - ((self._whitener @ cross) ** 2).sum(axis=0), 1e-9))
        return (self._alpha @ cross - (threshold - self._mean) / self._spread) / deviation, deviation


def _refitted(variances: np.ndarray, guess: np.ndarray, explained: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """MacKay's fixed-point step towards the best marginal likelihood, held back by the first guess."""
    return (variances**2 * explained + _HOLD * guess) / (variances * np.maximum(freedom, 0) + _HOLD)
