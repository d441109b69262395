"""Samples of rows, which keep the cost of a fit level on tall tables."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.limits import MAX_LOADED_CELLS

_MOST_GROWTH = 10  # Of a sample that would hold too few rows of a scarce outcome.
# A topped-up class gets this fraction of an even share.
_TOP_UP = 10
_UNSAMPLED_ROWS = 5000
CELLS_PER_SECOND = 1_500_000  # A cautious guess at how fast one core gets through a step, to fit it into a timeout.
_SURELY_AT_HAND = 0.9  # By chance, a class has a little less than its share of the rows at hand.


def stratified_sample(
    data: Dataset, rows: np.ndarray, most: int | None, seed: int, most_share: float = 1.0
) -> np.ndarray:
    """About `most` of `rows`, in their order and with the classes' shares kept, as a score needs."""
    if most is None or (len(rows) <= most and most_share == 1):
        return rows
    rng, strata = np.random.default_rng(seed), data.target.strata
    wanted_by_scarce = data.target.SCARCE_ROWS_KEPT / data.target.rows(rows).n_scarce()
    share = min(most_share, max(most / len(rows), min(wanted_by_scarce, _MOST_GROWTH * most / len(rows))))
    if strata is None:
        return rows[np.sort(_drawn(data, rows, np.arange(len(rows)), round(share * len(rows)), rng))]
    y = strata[rows]
    counts = np.bincount(y)
    kept = [_drawn(data, rows, np.flatnonzero(y == c), int(np.ceil(share * n)), rng) for c, n in enumerate(counts)]
    return rows[np.sort(np.concatenate(kept))]


def _drawn(data: Dataset, rows: np.ndarray, places: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of these places in `rows`. Those at hand are a sample themselves, so they come first."""
    if data.table.is_at_hand is None:
        return np.asarray(rng.choice(places, count, replace=False))
    places = rng.permutation(places)
    return places[np.argsort(~data.table.is_at_hand[rows[places]], kind="stable")[:count]]


def quick_sample(data: Dataset, rows: np.ndarray, most: int, seed: int) -> np.ndarray:
    """As `stratified_sample`, but of a dataset no more than the rows at hand can give."""
    is_at_hand = data.table.is_at_hand
    share = 1.0 if is_at_hand is None or is_at_hand[rows].all() else _SURELY_AT_HAND * float(is_at_hand[rows].mean())
    return stratified_sample(data, rows, most, seed, share or 1.0)


def topped_up_sample(data: Dataset, most: int, seed: int) -> np.ndarray:
    """About `most` row numbers, in order. A rare class keeps its rows, which a test needs more than the shares."""
    if data.n_rows <= most:
        return np.arange(data.n_rows)
    order = np.random.default_rng(seed).permutation(data.n_rows)
    if data.table.is_at_hand is not None:
        order = order[np.argsort(~data.table.is_at_hand[order], kind="stable")]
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


def final_rows(data: Dataset, n_columns: int, seed: int, seconds: float | None) -> np.ndarray | None:
    """For the final model; None for all. A table that is sparse or on disk must fit in memory, and any in the time."""
    cells = min(
        MAX_LOADED_CELLS if data.table.is_lazy else np.inf,
        np.inf if seconds is None else seconds * CELLS_PER_SECOND / 2,
    )
    most = max(_UNSAMPLED_ROWS, cells / max(n_columns, 1))
    return None if data.n_rows <= most else stratified_sample(data, np.arange(data.n_rows), int(most), seed)
