"""Samples of rows, which keep the cost of a fit level on tall tables."""

import numpy as np

from optsel.data.dataset import Dataset

# A class is thinned no further than this, or else the sample grows.
_ROWS_OF_RAREST_CLASS = 1000


def sample_rows(data: Dataset, rows: np.ndarray, most: int | None, seed: int) -> np.ndarray:
    """About `most` of `rows`, in their order and with the classes' shares kept."""
    if most is None or len(rows) <= most:
        return rows
    rng = np.random.default_rng(seed)
    if data.classes is None:
        return rows[np.sort(rng.choice(len(rows), most, replace=False))]
    y = data.y[rows]
    counts = np.bincount(y)
    rarest = counts[counts > 0].min()
    share = min(1.0, max(most / len(rows), min(_ROWS_OF_RAREST_CLASS / rarest, 10 * most / len(rows))))
    kept = [rng.choice(np.flatnonzero(y == c), int(np.ceil(share * n)), replace=False) for c, n in enumerate(counts)]
    return rows[np.sort(np.concatenate(kept))]


def automatic_rows(n_rows: int) -> int:
    """Grows with the table, but slowly: weak columns keep showing, at a fraction of the cost."""
    return int(5000 * max(1.0, n_rows / 5000) ** (1 / 3))
