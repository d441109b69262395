"""Would more rows help? The selection is repeated on parts of each outer fold's training rows."""

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset

SHARES = (0.25, 0.5, 0.75)


def fewer_rows(data: Dataset, rows: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Whole groups, or the latest rows, or else each class's share. A larger part holds the smaller ones."""
    rng = np.random.default_rng(seed)
    if data.groups is not None:
        turn = pd.Series(rng.random(data.groups.max() + 1)[data.groups[rows]]).rank(method="dense", pct=True)
    elif data.time is not None:
        turn = pd.Series(-data.time[rows]).rank(method="dense", pct=True)
    else:
        strata = np.zeros(len(rows)) if data.target.strata is None else data.target.strata[rows]
        turn = pd.Series(rng.random(data.n_rows)[rows]).groupby(strata).rank(pct=True)
    return np.asarray(rows[turn <= share])
