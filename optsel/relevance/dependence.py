"""Reshaping a target whose rows depend on one another, until moving its rows leaves it looking the same.

Every function takes and returns rows by parts.
"""

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter, uniform_filter1d

from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import normal_scores

_TREND_DEGREE = 3
_SHORTEST_WINDOW = 25
_FEWEST_ROWS_FOR_SHOCK = 4
_CALMEST, _NO_MEMORY = 0.01, 0.1
_COMPARED_STEPS, _COMPARED_COLUMNS = 5000, 100
# Noise passes this many times the median size of the nearby frequencies once in 500.
_PEAK, _NEARBY_FREQUENCIES = 3, 41
# Twice, so that a series whose changes themselves drift is covered.
_DIFFERENCING_PASSES = 2


def is_merely_sorted(values: np.ndarray, y: np.ndarray, shadows: Shadows) -> bool:
    """Whether the order inside groups comes from sorting, and so is no order in time that copies must keep."""
    later = np.flatnonzero((shadows.previous >= 0) & (shadows.block[shadows.previous] == shadows.block))
    later = later[:: 1 + len(later) // _COMPARED_STEPS]
    both = np.column_stack([y, values[:, :_COMPARED_COLUMNS]])
    with np.errstate(invalid="ignore"):
        changes = both[later] - both[shadows.previous[later]]
    rises, falls = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    is_sorted = (rises == 0) != (falls == 0)
    if is_sorted[0] or not (shadows.rotates and is_sorted.any()):
        return bool(is_sorted[0])
    # The sorted column may be a clock. Then others have a course of their own too.
    centred = within_blocks(normal_scores(values[:, :_COMPARED_COLUMNS]), shadows)
    return bool(np.median([memory(column[:, None], shadows) for column in centred.T]) < _NO_MEMORY)


def within_blocks(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    return values - block_means(values, shadows.block)


def without_shocks(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    """Less what all of a panel's groups do at one time. Where rows are absent, a copy could not keep it aligned."""
    crowded = np.bincount(shadows.time)[shadows.time] >= _FEWEST_ROWS_FOR_SHOCK
    return values - block_means(values, shadows.time) * crowded[:, None]


def detrended(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    """Any two trends correlate, and a shift cannot imitate that, so a trend is no evidence."""
    time = 2 * shadows.time / shadows.time.max() - 1
    trends = np.polynomial.legendre.legvander(time, _TREND_DEGREE)
    values = values - trends @ np.linalg.lstsq(trends, values)[0]
    return without_slopes(values, time, shadows) if shadows.layout == "panel" else values


def without_seasons(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    """With the peaks of its spectrum cut off. A shift by whole seasons leaves them in place, and would tie."""
    spectrum = np.fft.rfft(values[shadows.order], axis=0)
    sizes = np.abs(spectrum)
    usual = median_filter(sizes, (_NEARBY_FREQUENCIES, 1), mode="mirror")
    flat = np.empty_like(values)
    flat[shadows.order] = np.fft.irfft(spectrum * np.minimum(1, _PEAK * usual / (sizes + 1e-300)), len(values), axis=0)
    return flat


def without_slopes(values: np.ndarray, time: np.ndarray, shadows: Shadows) -> np.ndarray:
    """Less each block's own straight line."""
    elapsed = within_blocks(time[:, None], shadows)
    return values - elapsed * block_means(elapsed * values, shadows.block) / (
        block_means(elapsed**2, shadows.block) + 1e-12
    )


def calming_gain(changes: np.ndarray, shadows: Shadows) -> np.ndarray:
    """A factor that evens out the spread of `changes` over time. Series turbulent together correlate more."""
    window = max(_SHORTEST_WINDOW, shadows.n_rows // (shadows.time.max() + 1))
    order, local = np.argsort(shadows.time, kind="stable"), np.empty_like(changes)
    local[order] = uniform_filter1d(changes[order] ** 2, window, axis=0)
    return 1 / np.sqrt(local / (local.mean(axis=0) + 1e-300) + _CALMEST)


def memory(values: np.ndarray, shadows: Shadows) -> float:
    """How much of a row's value the next row keeps, from -1 to 1."""
    before = values[shadows.previous] * (shadows.previous >= 0)[:, None]
    return float(np.clip((values * before).sum() / ((before * before).sum() + 1e-300), -1, 1))


def steps(values: np.ndarray, shadows: Shadows, kept: float = 1.0) -> np.ndarray:
    """Each row less `kept` times the one before it, and 0 where a series starts."""
    return (values - kept * values[shadows.previous]) * (shadows.previous >= 0)[:, None]


def innovations(values: np.ndarray, shadows: Shadows) -> tuple[np.ndarray, tuple[float, ...]]:
    """What the previous rows do not foretell, and the memories that were taken out."""
    memories = []
    for _ in range(_DIFFERENCING_PASSES):
        memories.append(memory(values, shadows))
        values = steps(values, shadows, memories[-1])
    return values, tuple(memories)


def against_changes(values: np.ndarray, shadows: Shadows, memories: tuple[float, ...]) -> np.ndarray:
    """The transpose of `innovations`: a column's product with the result is that of its own changes with `values`."""
    later = np.flatnonzero(shadows.previous >= 0)
    for kept in reversed(memories):
        changes, values = values[later], np.zeros_like(values)
        values[later] = changes
        values[shadows.previous[later]] -= kept * changes
    return values


def block_means(values: np.ndarray, block: np.ndarray) -> np.ndarray:
    shares = (1 / np.bincount(block)[block]).astype(values.dtype)
    return (sparse.csc_array((shares, block, np.arange(len(values) + 1))) @ values)[block]
