"""What the trials so far predict for another: its value, and whether it will be feasible."""

import numpy as np
from scipy.special import ndtr

from optsel.plugin.sampler.process import Points, Process
from optsel.plugin.sampler.settings import Cube

# First guesses, as `Process` takes them. A constraint is most often a sum over the columns, and has no noise.
_VALUE_GUESS, _LIMIT_GUESS = np.array([0.02, 0.2, 0.3, 1.0, 0.02]), np.array([1.0, 0.2, 0.01, 0.3, 1e-4])
# A pruned trial's estimate counts this share of its variance, or this much noise where that is unknown.
_SHARE_OF_ERROR, _PRUNED_NOISE = 0.4, 0.08
_WEIGHT_RANGE = (0.3, 3.0)  # The prior may be wrong, so no switch counts for much more than another.
_NEAR_TOP = 55  # The percentile of shortfalls up to which differences count in full.
_CURIOSITY = 1.4  # So few trials leave the process too sure of itself.


class Surrogate:
    """`errors` are those of the `values` that are estimates. `constraints` has a column for each."""

    def __init__(
        self,
        points: Points,
        values: np.ndarray,
        errors: np.ndarray,
        constraints: np.ndarray,
        base: np.ndarray,
        weights: np.ndarray,
        cube: Cube,
    ) -> None:
        self.cube = cube
        # Relative to the switches in play, so that a step from the base has about unit length.
        weights = np.clip(np.sqrt(weights / np.median(weights[base] if base.any() else weights)), *_WEIGHT_RANGE)
        # Hopeless subsets say only that they are hopeless: their exact values would drown the differences near the top.
        self._top = values.max()
        shortfall = self._top - values
        self._unit = float(np.percentile(shortfall, _NEAR_TOP)) or float(shortfall.max()) or 1.0
        targets = self._warp(values)
        doubt = _SHARE_OF_ERROR * (errors / (self._unit + shortfall) / (targets.std() or 1)) ** 2
        self._value = Process(
            points, targets, np.nan_to_num(doubt, nan=_PRUNED_NOISE), base, weights, cube, _VALUE_GUESS
        )
        self._limits = [_limit(points, column, base, cube) for column in constraints.T if not np.isnan(column).all()]

    def _warp(self, values: np.ndarray | float) -> np.ndarray:
        return -np.log1p(np.maximum(self._top - values, 0) / self._unit)

    def feasibility(self, points: Points) -> np.ndarray | float:
        """The chance of it, squared: the best values lie just past a limit, and would draw too many trials there."""
        return np.prod([ndtr(limit.lead(points, 0)[0]) for limit in self._limits], axis=0) ** 2

    def chance_of_passing(self, points: Points, threshold: np.ndarray | float) -> np.ndarray:
        return ndtr(self._value.lead(points, self._warp(threshold))[0]) * self.feasibility(points)

    def expected_gain(self, points: Points, threshold: np.ndarray | float) -> np.ndarray:
        lead, deviation = self._value.lead(points, self._warp(threshold))
        lead, deviation = lead / _CURIOSITY, deviation * _CURIOSITY
        return deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi)) * self.feasibility(points)


def _limit(points: Points, violations: np.ndarray, base: np.ndarray, cube: Cube) -> Process:
    """Of the room that is left under one constraint."""
    known, finite = ~np.isnan(violations), violations[np.isfinite(violations)]
    own, far = Points(points.on[known], points.settings[known]), 2 * np.abs(finite).max(initial=0) or 1.0
    per_switch = 1 / max(own.on.sum(axis=1).var(), 1)
    guess = _LIMIT_GUESS * [per_switch, per_switch, 1, 1, 1]
    return Process(own, -np.clip(violations[known], -far, far), 1e-6, base, np.ones(len(base)), cube, guess)
