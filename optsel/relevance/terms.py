"""Columns as bounded, standardised terms and as bins, so that a scan is a matrix product."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from optsel.data.table import blocks
from optsel.parallel.threads import TimedExecutor

N_BINS = 10
_BINS_PER_DEVIATION = 2
_MOST_LEVEL_TERMS = 6
_MOST_LEVELS = 2000
MOST_DEVIATIONS = 3  # So that no single row carries a statistic.
_SCORE_TABLE = np.clip(ndtri((np.arange(4096) + 0.5) / 4096), -MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32)


@dataclass(frozen=True)
class Terms:
    """`values` is rows by terms. Term j is column j's own; the later ones mark levels and missing values.

    `owner` gives each term's column. `bins` is rows by columns, and `n_bins` bounds each column's codes.
    """

    values: np.ndarray
    owner: np.ndarray
    bins: np.ndarray
    n_bins: np.ndarray
    categorical: np.ndarray
    has_gaps: bool

    @property
    def n_columns(self) -> int:
        return len(self.categorical)

    @property
    def scores(self) -> np.ndarray:
        return self.values[:, : self.n_columns]

    def of(self, columns: np.ndarray) -> np.ndarray:
        """The positions of the terms of these columns."""
        return np.flatnonzero(np.isin(self.owner, columns))


def make_terms(values: np.ndarray, categorical: np.ndarray, executor: TimedExecutor) -> Terms:
    n_rows, n_columns = values.shape
    scores, bins = np.empty((n_rows, n_columns), np.float32), np.empty((n_rows, n_columns), np.int16)
    n_bins = np.full(n_columns, N_BINS + 1)

    def encode(block: slice) -> list[tuple[int, np.ndarray]]:
        part = np.ascontiguousarray(values[:, block].T).T
        missing, own = np.isnan(part), normal_scores(part)
        codes = np.clip(own * _BINS_PER_DEVIATION + N_BINS / 2, 0, N_BINS - 1).astype(np.int16)
        codes[missing] = N_BINS
        marks = [(j, missing[:, j]) for j in np.flatnonzero(missing.any(axis=0) & ~categorical[block])]
        for j in np.flatnonzero(categorical[block]):
            codes[:, j] = _codes_by_frequency(part[:, j])
            n_bins[block.start + j] = n_levels = codes[:, j].max() + 1
            own[:, j] = codes[:, j] == 0
            marks += [(j, codes[:, j] == level) for level in range(1, min(n_levels, _MOST_LEVEL_TERMS)) if n_levels > 2]
        scores[:, block], bins[:, block] = standardised(own), codes
        return [(block.start + j, mark) for j, mark in marks]

    marks = [mark for found in executor.map(encode, blocks(n_columns, n_rows)) for mark in found]
    owner = np.array([*range(n_columns), *(j for j, _ in marks)])
    if marks:
        scores = np.hstack([scores, standardised(np.array([mark for _, mark in marks], np.float32).T)])
    return Terms(scores, owner, bins, n_bins, categorical, bool(np.isnan(values.min())))


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Each column's ranks on the normal scale, with 0 for a missing value."""
    n_rows, missing = len(values), np.isnan(values.T)
    # scipy's rankdata sorts stably, and a NaN leaves NumPy's fast sort: each would be several times slower.
    columns = np.where(missing, np.inf, np.minimum(values.T, np.finfo(values.dtype).max))
    order = (np.argsort(columns, axis=1) + n_rows * np.arange(len(columns))[:, None]).ravel()
    ascending = columns.ravel()[order]
    new = np.append(True, ascending[1:] != ascending[:-1])
    new[::n_rows] = True
    starts = np.flatnonzero(new)
    ties = np.diff(starts, append=len(order))
    column = starts // n_rows
    shares = (starts - column * n_rows + ties / 2) / np.maximum(1, n_rows - missing.sum(axis=1))[column]
    scores = np.empty(len(order), np.float32)
    scores[order] = np.repeat(_SCORE_TABLE.take((shares * len(_SCORE_TABLE)).astype(np.intp), mode="clip"), ties)
    return np.where(missing, 0, scores.reshape(missing.shape)).T


def standardised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and variance 1 down the rows, in single precision. What does not vary becomes 0."""
    mean = values.mean(axis=0, dtype=float)
    centred = (values - mean.astype(values.dtype)).astype(np.float32, copy=False)
    spread = np.sqrt(np.einsum("i...,i...->...", centred, centred) / len(values))
    centred /= np.where(spread > 1e-5 * np.abs(mean) + 1e-12, spread, np.inf)
    return centred


def best_by_owner(values: np.ndarray, owner: np.ndarray, n_columns: int) -> np.ndarray:
    """The largest of each column's rows of `values`, or 0."""
    best = np.zeros((n_columns, *values.shape[1:]), values.dtype)
    np.maximum.at(best, owner, values)
    return best


def _codes_by_frequency(column: np.ndarray) -> np.ndarray:
    """0 for the commonest level. Missing is a level, and the levels seen only once share one."""
    _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    place = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(place, np.clip((counts > 1).sum(), 1, _MOST_LEVELS))[codes]
