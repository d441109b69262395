"""Samples of rows, which keep the cost of a fit level on tall tables."""

import numpy as np

from optsel.data.dataset import Dataset

_MOST_GROWTH = 10  # Of a sample that would hold too few rows of a scarce outcome.
# A topped-up class gets this fraction of an even share.
_TOP_UP = 10
_UNSAMPLED_ROWS = 5000


def stratified_sample(data: Dataset, rows: np.ndarray, most: int | None, seed: int) -> np.ndarray:
    """About `most` of `rows`, in their order and with the classes' shares kept, as a score needs."""
    if most is None or len(rows) <= most:
        return rows
    rng, strata = np.random.default_rng(seed), data.target.strata
    wanted_by_scarce = data.target.SCARCE_ROWS_KEPT / data.target.rows(rows).n_scarce()
    share = min(1.0, max(most / len(rows), min(wanted_by_scarce, _MOST_GROWTH * most / len(rows))))
    if strata is None:
        return rows[np.sort(rng.choice(len(rows), round(share * len(rows)), replace=False))]
    y = strata[rows]
    counts = np.bincount(y)
    kept = [rng.choice(np.flatnonzero(y == c), int(np.ceil(share * n)), replace=False) for c, n in enumerate(counts)]
    return rows[np.sort(np.concatenate(kept))]


def topped_up_sample(data: Dataset, most: int, seed: int) -> np.ndarray:
    """About `most` row numbers, in order. A rare class keeps its rows, which a test needs more than the shares."""
    if data.n_rows <= most:
        return np.arange(data.n_rows)
    order = np.random.default_rng(seed).permutation(data.n_rows)
    chosen = [order[:most]]
    if data.target.strata is not None:
        strata = data.target.strata[order]
        n_strata = strata.max() + 1
        least = max(1, most // (_TOP_UP * n_strata))
        scarce = np.flatnonzero(np.bincount(strata[:most], minlength=n_strata) < least)
        chosen += [order[strata == stratum][:least] for stratum in scarce]
    return np.unique(np.concatenate(chosen))


def automatic_rows(n_rows: int) -> int:
    """Grows with the table, but slowly: weak columns keep showing, at a fraction of the cost."""
    return int(_UNSAMPLED_ROWS * max(1.0, n_rows / _UNSAMPLED_ROWS) ** (1 / 3))
