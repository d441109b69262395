"""The target, or its residual, in the forms that the scans correlate columns with."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from optsel.data.dataset import Dataset
from optsel.relevance.covariates import Covariates
from optsel.relevance.dependence import (
    against_changes,
    calming_gain,
    detrended,
    innovations,
    steps,
    within_blocks,
    without_seasons,
    without_shocks,
    without_slopes,
)
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import normal_scores, standardised

# The handicap, in standard deviations, of a form that seldom holds the signal.
_SPREAD_HANDICAP = 0.7
_MOST_GAP_COLUMNS, _FEWEST_ROWS_IN_PATTERN = 6, 20
_ROUNDING = 1e-5  # Of single precision, with room for sums.


@dataclass(frozen=True)
class Response:
    """`source` is rows by uncorrelated, standardised parts: what a shadow copy moves.

    With `memories` it meets the columns' changes, and with `within` their differences inside blocks.
    """

    source: np.ndarray
    shadows: Shadows
    within: bool = False
    memories: tuple[float, ...] = ()
    handicap: float = 0.0
    given: Covariates | None = None

    @cached_property
    def values(self) -> np.ndarray:
        """Rows by parts: what the real columns are correlated with."""
        return self.moved(self.shadows.real())[:, :, 0]

    def moved(self, copies: np.ndarray) -> np.ndarray:
        """Rows by parts by copies. Moving the target against the table costs less than moving the table."""
        moved = np.stack([part.take(copies.T) for part in self.source.T], axis=1)
        if not self.shadows.dependent and self.given is None:
            return moved
        return standardised(self._aimed(moved.reshape(len(moved), -1))).reshape(moved.shape)

    def times(self, factors: np.ndarray, n_parts: int) -> np.ndarray:
        """Rows by products: each factor times each of the first parts, aimed at the columns as `values` is."""
        products = (factors[:, :, None] * self.source[:, None, :n_parts]).reshape(len(factors), -1)
        return standardised(self._aimed(detrended(products, self.shadows) if self.shadows.timed else products))

    @cached_property
    def _given_locally(self) -> Covariates | None:
        def local(basis: np.ndarray) -> np.ndarray:
            basis = within_blocks(basis, self.shadows) if self.within else basis
            return reduce(lambda values, kept: steps(values, self.shadows, kept), self.memories, basis)

        return self.given.seen_as(local) if self.given is not None and (self.within or self.memories) else None

    def _aimed(self, values: np.ndarray) -> np.ndarray:
        # Each copy loses as much to the given columns as the real target did (Freedman and Lane).
        values = values if self._given_locally is None else self._given_locally.remainder(values)
        values = against_changes(values, self.shadows, self.memories)
        values = within_blocks(values, self.shadows) if self.within else values
        return values if self.given is None else self.given.remainder(values)


def make_responses(values: np.ndarray, data: Dataset, shadows: Shadows, given: Covariates | None) -> list[Response]:
    """The forms of `values` worth scanning. The first is the one least disturbed by dependence between rows."""
    # Ranks would stretch the ends of a trend, and so make the spread change with time.
    if data.target.IS_CONTINUOUS and not shadows.timed:
        values = normal_scores(values)
    level = _weighted(values, data.weight)
    level = level if given is None else given.remainder(level)
    if shadows.dependent:
        forms = _dependent_forms(level, shadows, given)
    else:
        forms = [Response(_whitened(level), shadows)]
        if data.target.IS_CONTINUOUS:
            spread = _weighted(values**2, data.weight)
            spread = _whitened(spread if given is None else given.remainder(spread), scale=1)
            forms.append(Response(spread, shadows, handicap=_SPREAD_HANDICAP))
    return [replace(form, given=given) for form in forms if form.source.size]


def alike_across_gaps(residual: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """The residual ranked within each pattern of gaps in the confirmed columns.

    It spreads wider where one of those is missing, which would credit every column that shares the gaps.
    """
    patterns = is_missing[:, :_MOST_GAP_COLUMNS] @ (1 << np.arange(min(is_missing.shape[1], _MOST_GAP_COLUMNS)))
    patterns[np.bincount(patterns)[patterns] < _FEWEST_ROWS_IN_PATTERN] = -1
    ranked = np.empty(residual.shape)
    for pattern in np.unique(patterns):
        ranked[patterns == pattern] = normal_scores(residual[patterns == pattern])
    return ranked


def _dependent_forms(level: np.ndarray, shadows: Shadows, given: Covariates | None) -> list[Response]:
    """Local differences, of which there are many, and levels, which alone show what is constant in a block."""
    scale = float(level.std())
    if not shadows.timed:
        if shadows.rotates:  # A rotated line is no line, so a copy could not imitate it.
            level = without_slopes(level, shadows.place, shadows)
        local = Response(_whitened(within_blocks(level, shadows), scale), shadows, within=True)
        return [local, Response(_whitened(level), shadows)]
    level = detrended(level, shadows)
    within = shadows.n_rows >= 2 * len(shadows.sizes)
    changes = within_blocks(level, shadows) if within else level
    memories: tuple[float, ...] = ()
    if shadows.layout == "panel":
        changes = without_shocks(changes, shadows)
    if shadows.layout == "panel" or not within:
        if given is not None:  # Fitted to drifting levels, the adjustment leaves a roughness that hides their memory.
            changes = changes - given.basis @ np.linalg.lstsq(steps(given.basis, shadows), steps(changes, shadows))[0]
        changes, memories = innovations(changes, shadows)
    if shadows.layout == "series" and not within:
        changes = without_seasons(changes, shadows)
    gain = calming_gain(changes, shadows)
    local = Response(_whitened(changes * gain, scale), shadows, within, memories)
    return [local, Response(_whitened(detrended(level * gain, shadows), scale), shadows)]


def _weighted(values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    centred = values - np.average(values.astype(float), axis=0, weights=weight)
    return centred if weight is None else centred * weight[:, None]


def _whitened(values: np.ndarray, scale: float = 0.0) -> np.ndarray:
    """Parts that are only rounding error, beside `scale` or the largest part, are left out."""
    left, sizes, right = np.linalg.svd((values - values.mean(axis=0)) / np.sqrt(len(values)), full_matrices=False)
    kept = sizes > _ROUNDING * max(scale, sizes[0])
    # Turning back keeps each part close to its own class.
    parts = left @ right if kept.all() else left[:, kept]
    return (parts * np.sqrt(len(values))).astype(np.float32)
