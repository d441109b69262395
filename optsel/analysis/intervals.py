"""The 95% interval of a held-out score: from the noise of its rows, and from the folds only where that falls short."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.special import fdtrc, stdtrit

from optsel.data.dataset import Dataset
from optsel.data.splits import independent_parts

LEVEL = 0.95
# Folds train on each other's rows, so they err together. That multiplies the variance: by the first figure on ample
# rows, rising towards the second, which it is half way to at so many independent rows.
_SHARED, _SHARED_ON_FEW_ROWS, _FEW_ROWS = 1.3, 2.3, 300
_FOLDS_DISAGREE = 0.001  # The chance that rows' noise alone spreads the folds so far.


def jackknife(score: Callable[[np.ndarray], float], data: Dataset, rows: np.ndarray, most: int) -> tuple[float, int]:
    """The standard error of `score`, a function of positions in `rows`, and from how many parts; NaN if unknown."""
    parts = independent_parts(data, rows) % most
    if not parts.any():
        return np.nan, 1
    with warnings.catch_warnings(action="ignore"):  # A part may hold every row of a class.
        scores = [score(np.flatnonzero(parts != part)) for part in range(parts.max() + 1)]
    return float(np.sqrt((len(scores) - 1) * np.var(scores))), len(scores)


def reach_of_folds(scores: np.ndarray, n_folds: int, tested_per_trained: float) -> float:
    """From their spread, with Nadeau and Bengio's correction. `scores` may repeat `n_folds` folds on new splits."""
    if len(scores) < 2:
        return np.nan
    error = scores.std(ddof=1) * np.sqrt(1 / n_folds + tested_per_trained)
    return float(_t(len(scores) - 1) * error)


def reach_of_rows(errors: np.ndarray, n_parts: np.ndarray, n_folds: int, n_units: int | None) -> float:
    """From each fold's own standard error. `n_units` counts the independent rows, if the folds trained on them."""
    shared = 1.0 if n_units is None else _SHARED + (_SHARED_ON_FEW_ROWS - _SHARED) * _FEW_ROWS / (_FEW_ROWS + n_units)
    return float(_t((n_parts - 1).mean() * n_folds) * np.sqrt(np.square(errors).mean() / n_folds * shared))


def folds_disagree(scores: np.ndarray, errors: np.ndarray, n_parts: np.ndarray) -> bool:
    """As they do where selections differ much, or the rows are less independent than they were passed as."""
    noise = np.square(errors).mean() + np.finfo(float).tiny
    return len(scores) > 1 and fdtrc(len(scores) - 1, (n_parts - 1).sum(), scores.var(ddof=1) / noise) < _FOLDS_DISAGREE


def around(score: float, reach: float, top: float | None) -> tuple[float, float]:
    """What a score lacks to its top is a loss, whose errors are skewed. So its interval is even in logarithms."""
    if top is None or not top - score > reach:
        return score - reach, score + reach if top is None else min(score + reach, top)
    loss = top - score
    return float(top - loss * np.exp(reach / loss)), float(top - loss * np.exp(-reach / loss))


def _t(freedom: float) -> float:
    return float(stdtrit(freedom, (1 + LEVEL) / 2))
