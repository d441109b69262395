"""The one rule for "as good as the best", on paired folds. Higher scores are better; NaN marks an unscored fold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from optsel.plugin.search_space import SearchSpace
from optsel.store.schema import Curve

# A gap must clear the tolerance by this many standard errors, either way, to be called.
CONFIDENCE = 0.5
# The search picks among many subsets on the same rows, so one needs this many errors to displace the anchor.
CLEAR_ERRORS = 2.0
# A column's effect is clear this many errors from 0: its 90% interval.
EFFECT_ERRORS = 1.645
_NAMED_TOLERANCE = re.compile(r"auto|(\d+\.?\d*|\.\d+) ?%")
# The automatic tolerance, as (standard errors of the best score, least and most share of the metric's scale).
# It starts narrow, and widens as far as it can without letting a smaller subset in. Widening costs no score,
# and where a few columns carry everything, it keeps the luck of one equivalent subset from hiding the others.
NARROW = (0.7, 0.0015, 0.01)
WIDE = (3.0, 0.01, 0.03)
_JUST_BELOW = 0.99  # Widening stops short of what the next smaller subset needs.


@dataclass(frozen=True)
class Comparison:
    """How far each subset falls behind the best one. `least_cost` is that of the smallest one as good.

    `handicap` is what a subset must make up for besides its gap, having been picked on the rows that score it.
    """

    gap: np.ndarray
    error: np.ndarray
    handicap: np.ndarray
    tolerance: float
    narrow: float
    least_cost: float
    rounding: float

    @property
    def as_good(self) -> np.ndarray:
        return self.gap + self.handicap + CONFIDENCE * self.error <= self.tolerance + self.rounding

    @property
    def worse(self) -> np.ndarray:
        return self.gap - CONFIDENCE * self.error > self.tolerance + self.rounding

    def allowance(self, cost: np.ndarray | float) -> np.ndarray:
        """The gap within which a subset of this cost could still turn out as good."""
        return np.where(cost < self.least_cost, self.narrow, self.tolerance) + self.rounding

    def hopeful(self, costs: np.ndarray) -> np.ndarray:
        return self.gap + self.handicap <= self.allowance(costs)


@dataclass(frozen=True)
class Anchor:
    """The subset that cross-validating the selection picked. `luck` and `price` are as in `Curve`."""

    mask: int
    size: int
    luck: float
    price: float

    @classmethod
    def of(cls, curve: Curve, space: SearchSpace) -> Anchor:
        return cls(space.mask_of_columns(curve.seeds[0]), len(curve.seeds[0]), max(curve.luck, 0.0), curve.price)

    def luck_of(self, own: np.ndarray, scores: np.ndarray, distances: np.ndarray, n_folds: int) -> np.ndarray:
        """How far luck alone might put each subset ahead of the anchor, whose fold scores are `own`."""
        changed = np.minimum(distances / max(self.mask.bit_count(), 1), 1)
        return np.asarray(CLEAR_ERRORS * _paired_errors(own - scores, n_folds) * (distances > 0) + self.luck * changed)


@dataclass(frozen=True)
class Rule:
    """`scale` is the metric's natural range and `top` its best possible value, where they are known."""

    tolerance: float | str = "auto"
    scale: float | None = None
    top: float | None = None
    anchor: Anchor | None = None

    def __post_init__(self) -> None:
        is_score = isinstance(self.tolerance, Real) and 0 <= float(self.tolerance) < np.inf
        if not (is_score or (isinstance(self.tolerance, str) and _NAMED_TOLERANCE.fullmatch(self.tolerance))):
            raise ValueError(
                "tolerance must be 'auto', a score difference of at least 0, or a share of the loss such as '1%', "
                f"not {self.tolerance!r}."
            )

    def anchored(self, curve: Curve | None, space: SearchSpace) -> Rule:
        return replace(self, anchor=Anchor.of(curve, space)) if curve is not None and curve.sets_size else self

    def stated_tolerance(self, best: float) -> float:
        """In the metric's units. Unless the top is known, it is 1 for a score between 0 and 1, and else 0."""
        if not isinstance(self.tolerance, str):
            return float(self.tolerance)
        top = float(0 < best <= 1) if self.top is None else self.top
        return float(self.tolerance.removesuffix("%")) / 100 * abs(top - best)

    def compare(
        self,
        values: np.ndarray,
        scores: np.ndarray,
        costs: np.ndarray,
        eligible: np.ndarray,
        best: int,
        n_folds: int,
        luck: np.ndarray,
        is_smaller: np.ndarray,
    ) -> Comparison:
        """`scores` is subsets by folds, and may repeat the `n_folds` folds on new splits. `eligible` can be chosen."""
        error = _paired_errors(scores[best] - scores, n_folds)
        # Only a subset smaller than the anchor can look as good through luck: the curve vouches for that size.
        gap, handicap = values[best] - values, np.maximum(luck - luck[best], 0) * is_smaller
        if self.tolerance == "auto":
            noise, scale = float(mean_and_error(scores[best], n_folds)[1]), self.scale or abs(values[best])
            narrow, wide = (min(max(errors * noise, low * scale), high * scale) for errors, low, high in (NARROW, WIDE))
        else:
            narrow = wide = self.stated_tolerance(values[best])
        if self.anchor is not None and self.tolerance == "auto":
            # The curve has already traded score for size, so a still smaller subset gets only the least tolerance.
            handicap = handicap + is_smaller * (narrow - NARROW[1] * scale) * (np.arange(len(gap)) != best)
        needed, rounding = gap + handicap + CONFIDENCE * error, 1e-12 * abs(float(values[best]))
        least_cost = costs[eligible & (needed <= narrow + rounding)].min()
        ceiling = _JUST_BELOW * needed[(costs < least_cost) & np.isfinite(needed)].min(initial=np.inf)
        tolerance = float(max(narrow, min(wide, ceiling)))
        return Comparison(gap, error, handicap, tolerance, float(narrow), float(least_cost), rounding)


def _paired_errors(differences: np.ndarray, n_folds: int) -> np.ndarray:
    """One or two folds of a pruned trial cannot show their own noise, so they get at least the usual amount."""
    _, errors = mean_and_error(differences, n_folds)
    counts = np.isfinite(differences).sum(axis=1)
    if (is_partial := (counts > 0) & (counts < n_folds)).any() and (usual := errors[counts >= n_folds]).size:
        errors[is_partial] = np.maximum(errors[is_partial], np.median(usual) * np.sqrt(n_folds / counts[is_partial]))
    return errors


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
