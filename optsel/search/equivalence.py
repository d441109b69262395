"""The one rule for "as good as the best", on paired folds. Higher scores are better; NaN marks an unscored fold."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

import numpy as np

# A gap must clear the tolerance by this many standard errors, either way, to be called.
CONFIDENCE = 0.5
# The automatic tolerance is a share of the best score's standard error, kept within shares of the metric's scale.
NOISE_SHARE = 1.0
SCALE_SHARES = (0.002, 0.01)


@dataclass(frozen=True)
class Comparison:
    """How far each subset falls behind the best one."""

    gap: np.ndarray
    error: np.ndarray
    tolerance: float

    @property
    def as_good(self) -> np.ndarray:
        return self.gap + CONFIDENCE * self.error <= self.tolerance + 1e-12

    @property
    def worse(self) -> np.ndarray:
        return self.gap - CONFIDENCE * self.error > self.tolerance + 1e-12


@dataclass(frozen=True)
class Rule:
    """`scale` is the metric's natural range, where it is known."""

    tolerance: float | str = "auto"
    scale: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance != "auto" and not (isinstance(self.tolerance, Real) and 0 <= self.tolerance < np.inf):
            raise ValueError(f"tolerance must be 'auto' or a score difference of at least 0, not {self.tolerance!r}.")

    def compare(self, values: np.ndarray, scores: np.ndarray, best: int, n_folds: int) -> Comparison:
        """`scores` is subsets by folds, and may repeat the `n_folds` folds on new splits."""
        _, error = mean_and_error(scores[best] - scores, n_folds)
        return Comparison(values[best] - values, error, self.tolerance_for(values[best], scores[best], n_folds))

    def tolerance_for(self, value: float, scores: np.ndarray, n_folds: int) -> float:
        if not isinstance(self.tolerance, str):
            return float(self.tolerance)
        low, high = (share * (self.scale or abs(value)) for share in SCALE_SHARES)
        return float(min(max(NOISE_SHARE * mean_and_error(scores, n_folds)[1], low), high))


def mean_and_error(scores: np.ndarray, n_folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis. New splits reuse the same rows, so they do not count as more folds."""
    known = np.isfinite(scores)
    count = known.sum(axis=-1)
    filled = np.where(known, scores, 0.0)
    mean = filled.sum(axis=-1) / np.maximum(count, 1)
    variance = (known * (filled - mean[..., None]) ** 2).sum(axis=-1) / np.maximum(count - 1, 1)
    return np.where(count > 0, mean, np.nan), np.sqrt(variance / np.clip(count, 1, max(n_folds, 1)))


def minimal(masks: Iterable[int], most: int | None = None) -> list[int]:
    """Those of `masks`, which come smallest first, that hold none of the others."""
    found: list[int] = []
    for mask in masks:
        if all(smaller & ~mask for smaller in found):
            found.append(mask)
            if len(found) == most:
                break
    return found
