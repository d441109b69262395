"""Which rows the filter may see, and which of them it reads."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from optsel.data.dataset import Dataset
from optsel.data.splits import make_folds


def visible_rows(data: Dataset, cv: Any, seed: int) -> Dataset:
    """The rows that have weight and that some fold of `cv` trains on."""
    visible = np.ones(data.n_rows, bool)
    ordered = isinstance(cv, TimeSeriesSplit)
    if cv is not None and not ordered:
        folds = make_folds(cv, data, seed)
        visible[:] = False
        for train, _ in folds:
            visible[train] = True
        ordered = len(folds) > 1 and all(train.max() < test.min() for train, test in folds)
    if ordered and data.time is None:
        data = replace(data, time=np.arange(data.n_rows))
    if data.weight is not None:
        visible &= data.weight > 0
    if not visible.all():
        data = data.rows(np.flatnonzero(visible))
    if data.n_rows < 2 or np.ptp(data.y) == 0:
        raise ValueError("y has only one class or value among the rows that have weight and that cv trains on.")
    if data.weight is not None:
        data = replace(data, weight=data.weight / data.weight.mean() if np.ptp(data.weight) else None)
    return data


def sample_rows(data: Dataset, most: int, seed: int) -> np.ndarray:
    """At most about `most` row numbers, in order. A rare class keeps its rows: the common ones are thinned."""
    if data.n_rows <= most:
        return np.arange(data.n_rows)
    order = np.random.default_rng(seed).permutation(data.n_rows)
    chosen = [order[:most]]
    if data.classes is not None:
        least, labels = max(1, most // (10 * data.n_classes)), data.y[order]
        scarce = np.flatnonzero(np.bincount(labels[:most], minlength=data.n_classes) < least)
        chosen += [order[labels == label][:least] for label in scarce]
    return np.unique(np.concatenate(chosen))
