"""Resamples for stability, which keep the rows' groups and time order."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.seeds import derive_seed
from optsel.data.splits import Fold, make_folds

_ROWS_VALIDATED, _MOST_PASSES, _MOST_ROWS_REPEATED = 600, 3, 2000
_MOST_COMPARED = 20  # Every pair is compared, and leave-one-out has as many samples as rows.


def n_independent(data: Dataset) -> int:
    """The rows, or groups; with a scarce outcome, as many as would hold it in half of them."""
    return min(data.n_rows if data.groups is None else int(data.groups.max()) + 1, 2 * data.target.n_scarce())


def passes(cv: Any, data: Dataset, seed: int, repeats_if_small: bool) -> list[list[Fold]]:
    """Sets of outer folds. On few rows, one set would leave the score to the luck of its split."""
    may_repeat = repeats_if_small and data.time is None and data.n_rows <= _MOST_ROWS_REPEATED
    count = int(np.clip(round(_ROWS_VALIDATED / n_independent(data)), 1, _MOST_PASSES)) if may_repeat else 1
    found = [make_folds(cv, data, derive_seed(seed, 0, *[number] * bool(number))) for number in range(count)]
    return list({frozenset(test.tobytes() for _, test in folds): folds for folds in found}.values())


def overlap(samples: list[np.ndarray]) -> float:
    """The mean share of a resample's rows that another one holds too."""
    shares = [np.isin(a, b).sum() / np.sqrt(len(a) * len(b)) for a, b in combinations(samples[:_MOST_COMPARED], 2)]
    return float(np.mean(shares)) if shares else np.nan


def halves(data: Dataset, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Two samples that share no row and no group. A series is cut into a stretch of time and the rest."""
    if data.time is None or data.groups is not None:
        return make_folds(2, replace(data, time=None), seed)[0]
    span = data.time.max() + 1
    is_inside = (data.time - np.random.default_rng(seed).integers(span)) % span < span / 2
    return np.flatnonzero(is_inside), np.flatnonzero(~is_inside)


def with_permuted_target(data: Dataset, seed: int) -> Dataset:
    """The target no longer belongs to its rows, but keeps its own likeness within groups and over time."""
    rng = np.random.default_rng(seed)
    within = np.arange(data.n_rows) if data.time is None else data.time
    if data.groups is not None:
        rows = np.lexsort((within, data.groups))
        donors = np.lexsort((within, rng.permutation(data.groups.max() + 1)[data.groups]))
    elif data.time is not None:
        rows = np.argsort(within, kind="stable")
        donors = np.roll(rows, rng.integers(data.n_rows // 4, 3 * data.n_rows // 4 + 1))
    else:
        rows, donors = within, rng.permutation(data.n_rows)
    return replace(data, target=data.target.rows(donors[np.argsort(rows)]))
