"""From counts of shadows to p-values and q-values."""

import numpy as np

_KEPT_FOR_QUANTILES = 100_000


class ShadowCounts:
    """How the real columns of one test stand against its shadow copies so far."""

    def __init__(self, real: np.ndarray) -> None:
        self.real, self.n_copies = real, 0
        self.beaten_by = np.zeros(len(real), int)
        self.maxima: list[float] = []
        self._kept: list[np.ndarray] = []
        # Rounding must not break a tie in a real column's favour.
        self._bar = real - 1e-4 * np.abs(real) - 1e-12
        self._real_ahead = self._at_least(real)

    def add(self, shadows: np.ndarray) -> None:
        """Count a batch: copies by columns."""
        if self.n_copies * len(self.real) < _KEPT_FOR_QUANTILES:
            self._kept.append(shadows.ravel())
        self.n_copies += len(shadows)
        self.beaten_by += self._at_least(shadows)
        self.maxima += shadows.max(axis=1).tolist()

    def p_values(self, n_copies: int | None = None) -> np.ndarray:
        """The share of all columns, shadow and real, that do as well. With `n_copies`: the best it can be by then.

        The real table counts as one more copy. Adding just 1 would be too little where noise columns correlate.
        """
        return (self.beaten_by + self._real_ahead) / ((1 + (n_copies or self.n_copies)) * len(self.real))

    def quantiles(self) -> list[float]:
        return np.quantile(np.concatenate(self._kept).astype(float), np.linspace(0, 1, 101)).tolist()

    def _at_least(self, values: np.ndarray) -> np.ndarray:
        return values.size - np.searchsorted(np.sort(values, axis=None), self._bar.astype(values.dtype))


def against_own_shadows(real: np.ndarray, shadows: np.ndarray) -> ShadowCounts:
    """Trees favour a column of many values, so each importance is measured in that of the column's other shadows."""
    totals, floor = shadows.sum(axis=0), shadows[shadows > 0].mean() if shadows.any() else 1.0
    counts = ShadowCounts(real / (totals / len(shadows) + floor))
    counts.add(shadows / ((totals - shadows) / max(len(shadows) - 1, 1) + floor))
    return counts


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's: the lowest false discovery rate at which each column is confirmed."""
    # Called after every batch, where scipy's version spends ten times as long on checking its input.
    order, q = np.argsort(p_values)[::-1], np.empty(len(p_values))
    q[order] = np.minimum.accumulate(p_values[order] * len(q) / np.arange(len(q), 0, -1))
    return np.minimum(q, 1)
