"""The target, or its residual, in the forms that the scans correlate columns with."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from optsel.data.dataset import Dataset
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import normal_scores, standardised

_MOST_CLASSES = 16
_TREND_DEGREE = 3
# The handicap, in standard deviations, of a form that seldom holds the signal.
_SPREAD_HANDICAP = 0.7


@dataclass(frozen=True)
class Target:
    """`values` is rows by uncorrelated, standardised parts. With `within`, only differences inside blocks count."""

    values: np.ndarray
    shadows: Shadows
    within: bool = False
    handicap: float = 0.0

    def moved(self, copies: np.ndarray) -> np.ndarray:
        """Rows by parts by copies. Moving the target against the table costs less than moving the table."""
        moved = np.stack([part.take(copies.T) for part in self.values.T], axis=1)
        if not self.shadows.dependent:
            return moved
        flat = moved.reshape(len(moved), -1)
        return standardised(_within(flat, self.shadows) if self.within else flat).reshape(moved.shape)


def class_codes(y: np.ndarray) -> np.ndarray:
    """The classes present, numbered from the commonest. Past a limit they are dealt into shared classes."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[codes] % _MOST_CLASSES


def outcome(data: Dataset) -> np.ndarray:
    """Rows by parts: the tamed quantity, or a mark for each class but the commonest."""
    if data.classes is not None:
        codes = class_codes(data.y)
        return (codes[:, None] == np.arange(1, codes.max() + 1)).astype(float)
    return tamed(data.y)[0][:, None]


def tamed(y: np.ndarray) -> tuple[np.ndarray, float]:
    """A quantity between -1 and 1, with its far outliers drawn in, and the size of its new unit."""
    low, middle, high = np.quantile(y, [0.01, 0.5, 0.99])
    y = (np.clip(y, 2 * low - high, 2 * high - low) if high > low else y) - middle
    unit = float(np.abs(y).max()) or 1.0
    return y / unit, unit


def make_targets(values: np.ndarray, data: Dataset, shadows: Shadows) -> list[Target]:
    """The forms of `values` worth scanning. The first is the one least disturbed by dependence between rows."""
    if data.classes is None:
        values = normal_scores(values)
    level = _weighted(values, data.weight)
    if not shadows.dependent:
        forms = [Target(_whitened(level), shadows)]
        if data.classes is None:
            forms.append(Target(_whitened(_weighted(values**2, data.weight)), shadows, handicap=_SPREAD_HANDICAP))
    else:
        scale = float(level.std())
        if shadows.time is not None:
            level = _detrended(level, shadows)
        within = shadows.n_rows >= 2 * len(shadows.sizes) or shadows.layout == "groups"
        local = _within(level, shadows) if within else level
        if shadows.layout == "panel" or not within:
            local = _changes(local, shadows)
        forms = [Target(_whitened(local, scale), shadows, within), Target(_whitened(level, scale), shadows)]
    return [form for form in forms if form.values.size]


def _weighted(values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    centred = values - np.average(values.astype(float), axis=0, weights=weight)
    return centred if weight is None else centred * weight[:, None]


def _whitened(values: np.ndarray, scale: float = 0.0) -> np.ndarray:
    """Parts that are only rounding error, beside `scale` or the largest part, are left out."""
    left, sizes, right = np.linalg.svd((values - values.mean(axis=0)) / np.sqrt(len(values)), full_matrices=False)
    kept = sizes > 1e-5 * max(scale, sizes[0])
    # Turning back keeps each part close to its own class.
    parts = left @ right if kept.all() else left[:, kept]
    return (parts * np.sqrt(len(values))).astype(np.float32)


def _block_means(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    shares = (1 / shadows.sizes[shadows.block]).astype(values.dtype)
    return (sparse.csc_array((shares, shadows.block, np.arange(len(values) + 1))) @ values)[shadows.block]


def _within(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    return values - _block_means(values, shadows)


def _detrended(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    """Any two trends correlate, and a shift cannot imitate that, so a trend is no evidence."""
    assert shadows.time is not None
    time = 2 * shadows.time / shadows.time.max() - 1
    trends = np.polynomial.legendre.legvander(time, _TREND_DEGREE)
    values = values - trends @ np.linalg.lstsq(trends, values)[0]
    if shadows.layout == "panel":
        elapsed = _within(time[:, None], shadows)
        values = values - elapsed * _block_means(elapsed * values, shadows) / (
            _block_means(elapsed**2, shadows) + 1e-12
        )
    return values


def _changes(values: np.ndarray, shadows: Shadows) -> np.ndarray:
    """AᵀA·values, where A removes what the previous rows foretell. A product with it compares changes with changes."""
    series = values[shadows.order]
    block = shadows.block[shadows.order]
    follows = (block[1:] == block[:-1] if shadows.layout == "panel" else np.ones(len(block) - 1, bool))[:, None]
    memories = []
    for _ in range(2):
        memory = (series[1:] * series[:-1] * follows).sum(axis=0) / ((series[:-1] ** 2 * follows).sum(axis=0) + 1e-30)
        memories.append(np.clip(memory, -1, 1))
        series = np.vstack([0 * series[:1], (series[1:] - memories[-1] * series[:-1]) * follows])
    for memory in reversed(memories):
        series[1:] *= follows
        series[0] = 0
        series[:-1] -= memory * series[1:]
    return series[np.argsort(shadows.order)]
