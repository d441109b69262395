"""One policy for folds, so that groups and time order hold at every stage."""

import contextlib
import copy
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

from optsel.data.dataset import Dataset

type Fold = tuple[np.ndarray, np.ndarray]

# Past this many groups, random assignment balances the classes, and scikit-learn's greedy balancing is slow.
_MOST_GROUPS_TO_BALANCE = 2000
_FEWEST_SITES = 3  # With fewer groups than folds, each is left out in turn. Of two, each fit would know only one.
_STRETCHES_PER_FOLD = 2  # The fewest that leave a choice by which to balance the classes.


def is_fixed(cv: Any) -> bool:
    """Whether `cv` names rows, and so fits only the table that it was made for."""
    return isinstance(cv, PredefinedSplit) or not (isinstance(cv, Integral) or hasattr(cv, "split"))


def make_folds(cv: Any, data: Dataset, seed: int) -> list[Fold]:
    """Training and validation rows from a number of folds, a scikit-learn splitter or a list of folds."""
    if isinstance(cv, str | float) or cv is None:
        raise ValueError(f"cv must be a number of folds, a splitter or a list of (train, test) rows, not {cv!r}.")
    if not data.counted.all():
        return _of_counted_rows(cv, data, seed)
    if data.structure is not None and data.structure.ties_rows:
        # What was only found must not make a program fail, nor overrule the user's splitter.
        found = folds_for_structure(int(cv), data, seed) if isinstance(cv, Integral) else None
        return found or make_folds(cv, data.as_declared(), seed)
    if isinstance(cv, Integral):
        folds = _own_folds(int(cv), data, seed)
    elif isinstance(cv, TimeSeriesSplit):
        folds = _forward_folds(cv, data, seed)
    else:
        pairs = _split(cv, data, seed) if hasattr(cv, "split") else list(cv)
        if len(pairs) == 2 and all(len(part) and np.isscalar(next(iter(part))) for part in pairs):
            pairs = [pairs]  # One (train, test) pair on its own.
        folds = [(_row_numbers(train, data), _row_numbers(test, data)) for train, test in pairs]
    if not folds:
        raise ValueError("cv gave no folds. A generator can be used only once: pass a list.")
    for number, fold in enumerate(folds, 1):
        _check(fold, number, data)
    return folds


def folds_for_structure(most: int, data: Dataset, seed: int) -> list[Fold] | None:
    """As many folds as the groups and time allow with a target that varies on both sides of each; None if not two."""
    stated = replace(data, structure=None)
    if data.structure is not None and data.structure.in_stretches:
        assert data.time is not None
        stated = replace(stated, time=None, groups=data.time * _STRETCHES_PER_FOLD * most // (data.time.max() + 1))
    for n_folds in range(min(most, as_many_as_fit(most, stated)), 1, -1):
        with contextlib.suppress(ValueError):
            folds = make_folds(n_folds, stated, seed)
            if all(np.ptp(data.y[rows]) for fold in folds for rows in fold):
                return folds
    return None


def as_many_as_fit(cv: Any, data: Dataset) -> Any:
    """A number of folds, lowered to what part of a table can give. The user chose it for the whole."""
    if not isinstance(cv, Integral):
        return cv
    counted = data if data.counted.all() else data.part(np.flatnonzero(data.counted), [])
    most = [int(cv), counted.n_rows // 2]
    most += [] if counted.groups is None else [int(counted.groups.max()) + 1]
    most += [] if counted.time is None else [int(counted.time.max())]
    return max(2, min(most))


def _of_counted_rows(cv: Any, data: Dataset, seed: int) -> list[Fold]:
    """A fold of weightless rows could be neither fitted nor scored, and a made row would give its parents away."""
    counts, plain = data.counted, replace(data, weight=None, is_made=None)
    if is_fixed(cv):
        folds = [(train[counts[train]], test[counts[test]]) for train, test in make_folds(cv, plain, seed)]
        return make_folds(folds, plain, seed)
    rows = np.flatnonzero(counts)
    if data.target.n_events is None and np.ptp(data.y[rows]) == 0:
        raise ValueError("y has only one class or value among the rows that have weight.")
    return [(rows[train], rows[test]) for train, test in make_folds(cv, plain.rows(rows), seed)]


def independent_parts(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Codes from 0. Rows of one group, or of one stretch of time, err together."""
    if data.groups is not None:
        parts = data.groups[rows]
    elif data.time is not None:
        times = data.time[rows] - data.time[rows].min()
        parts = times // max(1, int(np.sqrt(times.max())))
    else:
        return np.arange(len(rows))
    return np.asarray(np.unique(parts, return_inverse=True)[1])


def describe_folds(cv: Any, data: Dataset, n_folds: int) -> str:
    if not isinstance(cv, Integral):
        return f"{n_folds} given" if is_fixed(cv) else f"{n_folds} from {type(cv).__name__}"
    if data.structure is not None and data.structure.unheeded and not folds_for_structure(int(cv), data, 0):
        data = data.as_declared()
    manner = "shuffled" if data.target.strata is None else "stratified"
    if data.time is not None:
        manner = "forward in time"
    if data.structure is not None and data.structure.in_stretches:
        manner = "with stretches of rows kept whole"
    return f"{n_folds} {manner}" + ("" if data.groups is None else ", groups kept whole")


def _own_folds(n_folds: int, data: Dataset, seed: int) -> list[Fold]:
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds, not {n_folds}.")
    if data.n_rows < 2 * n_folds:
        raise ValueError(f"{data.n_rows} rows are too few for {n_folds} folds. Pass a smaller cv, or more rows.")
    if data.time is not None:
        return _forward_folds(TimeSeriesSplit(n_folds), data, seed)
    n_groups = 0 if data.groups is None else int(data.groups.max()) + 1
    n_folds = min(n_folds, n_groups) if n_groups >= _FEWEST_SITES else n_folds
    if 0 < n_groups < n_folds:
        raise ValueError(f"{n_groups} groups are too few for {n_folds} folds. Pass a smaller cv, or more groups.")
    if data.target.strata is None or n_groups > _MOST_GROUPS_TO_BALANCE:
        splitter = GroupKFold if n_groups else KFold
    else:
        splitter = StratifiedGroupKFold if n_groups else StratifiedKFold
        n_folds = min(n_folds, data.target.most_folds())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # Scores skip a class that a fold lacks.
        return list(splitter(n_folds, shuffle=True, random_state=seed).split(data.y, data.target.strata, data.groups))


def _forward_folds(splitter: TimeSeriesSplit, data: Dataset, seed: int) -> list[Fold]:
    """Split the distinct times, so that rows of one moment stay together."""
    assert data.time is not None
    times = np.arange(data.time.max() + 1)
    if len(times) <= splitter.n_splits:
        raise ValueError(f"{len(times)} distinct times are too few for {splitter.n_splits} folds. Pass a smaller cv.")
    folds = [
        (np.flatnonzero(np.isin(data.time, train)), np.flatnonzero(np.isin(data.time, test)))
        for train, test in splitter.split(times)
    ]
    if data.groups is None:
        return folds
    share = np.random.default_rng(seed).permutation(data.groups.max() + 1) % len(folds)
    return [_with_groups_apart(fold, data.groups, share == number) for number, fold in enumerate(folds)]


def _with_groups_apart(fold: Fold, groups: np.ndarray, held_out: np.ndarray) -> Fold:
    train, test = fold
    if np.isin(groups[train], groups[test]).mean() > 0.5:
        # A panel: most groups span both periods, so only this fold's share of them can be validated.
        test = test[held_out[groups[test]]]
    return train[~np.isin(groups[train], groups[test])], test


def _split(splitter: Any, data: Dataset, seed: int) -> Any:
    splitter = copy.deepcopy(splitter)  # Leaves the user's RandomState where it was.
    if getattr(splitter, "random_state", seed) is None:
        splitter.random_state = seed
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # _check refuses if that matters.
        if data.time is None or is_fixed(splitter):
            return list(splitter.split(_shown(data), data.target.split_labels, data.groups))
        order = np.argsort(data.time, kind="stable")
        ordered = data.rows(order)
        pairs = splitter.split(_shown(ordered), ordered.target.split_labels, ordered.groups)
        return [(order[train], order[test]) for train, test in pairs]


def _shown(data: Dataset) -> Any:
    """What a splitter gets as X. A dataset is not read for it."""
    return data.table.source if data.table.is_at_hand is None else np.empty((data.n_rows, 0))


def _row_numbers(rows: Any, data: Dataset) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.dtype == bool and len(rows) == data.n_rows:
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= data.n_rows)):
        raise ValueError(f"cv must give (train, test) pairs of row positions from 0 to {data.n_rows - 1}.")
    return rows.astype(np.int64)


def _check(fold: Fold, number: int, data: Dataset) -> None:
    train, test = fold
    if not len(train) or not len(test):
        raise ValueError(f"Fold {number} has no training or no validation rows. Pass a smaller cv, or more groups.")
    if np.isin(test, train).any():
        raise ValueError(f"Fold {number} of cv validates on rows that it trains on.")
    if data.groups is not None and np.isin(data.groups[test], data.groups[train]).any():
        raise ValueError(
            f"Fold {number} of cv puts one group on both sides. Pass a number of folds, or a splitter like GroupKFold."
        )
    if data.time is not None and data.time[train].max() > data.time[test].min():
        raise ValueError(
            f"Fold {number} of cv trains on rows later in time than it validates. "
            "Pass a number of folds, or TimeSeriesSplit."
        )
