"""A target that was mistyped, or that holds a code such as -999. One such row would decide every squared error."""

from dataclasses import replace
from typing import cast

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.table import blocks

_FEWEST_ROWS, _MOST_VALUES, _MOST_SHARE = 30, 5, 0.1
# Wild values lie this many times as far from the median as any other, and further still where the tail is long.
_LEAST_GAP, _TAIL = 5, 0.9
_COMPARED_ROWS, _CLEAR_ERRORS, _SAME_ROWS = 5000, 3, 0.7


def tamed(data: Dataset) -> Dataset:
    """With each wild target drawn in to the nearest ordinary one: to tell which columns matter, never for a score."""
    if data.structure is None or not data.structure.wild_rows:
        return data
    if "tamed" not in data.memo:
        ordinary = np.delete(data.y, wild_rows(data))
        target = replace(data.target, values=np.clip(data.y, ordinary.min(), ordinary.max()))
        data.memo["tamed"] = replace(data, target=target, structure=replace(data.structure, wild_rows=[]))
    return cast(Dataset, data.memo["tamed"])


def wild_rows(data: Dataset) -> np.ndarray:
    """A few values beyond a wide gap, unless a column marks their rows: then they are what a model should learn."""
    none = np.empty(0, int)
    if not (data.target.IS_CONTINUOUS and data.target.aim.is_plain) or data.n_rows < _FEWEST_ROWS:
        return none
    sample = data.y[:: 1 + data.n_rows // _COMPARED_ROWS]
    middle = np.median(sample)
    distances, usual = np.abs(data.y - middle), np.abs(sample[sample != middle] - middle)
    if len(usual) < _FEWEST_ROWS / 2:
        return none
    tail = np.quantile(usual, _TAIL, method="lower")
    far = np.append(tail, np.unique(distances[distances > tail]))[-_MOST_VALUES - 1 :]
    gaps = np.flatnonzero(far[1:] / far[:-1] >= np.maximum(_LEAST_GAP, np.square(far[:-1] / tail)))
    if not gaps.size:
        return none
    rows = np.flatnonzero(distances > far[gaps[0]])
    return none if len(rows) > _MOST_SHARE * data.n_rows or _are_marked(data, rows) else rows


def _are_marked(data: Dataset, wild: np.ndarray) -> bool:
    wild = wild[:_COMPARED_ROWS]
    rows = np.union1d(wild, np.arange(0, data.n_rows, 1 + data.n_rows // _COMPARED_ROWS))
    is_wild, columns = np.isin(rows, wild), np.arange(len(data.table.names))
    # One row is some column's largest by chance, so it must stand out there as it does in the target.
    by_chance = (np.sqrt(2 * np.log(len(columns))) + _CLEAR_ERRORS) / np.sqrt(len(rows))
    least = _SAME_ROWS if len(wild) == 1 else min(_SAME_ROWS, by_chance)
    flag = (is_wild - is_wild.mean()) / np.linalg.norm(is_wild - is_wild.mean())
    for block in blocks(len(columns), len(rows)):
        cells, is_category = data.table.cells(rows, columns[block]).astype(float), data.table.categorical[block]
        cells[:, is_category] = cells[:, is_category] == np.sort(cells[is_wild][:, is_category], axis=0)[len(wild) // 2]
        is_known = np.isfinite(cells)
        cells = np.where(is_known, cells, 0)
        cells = np.hstack([(cells - cells.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * is_known, is_known])
        cells -= cells.mean(axis=0)
        if (np.abs(flag @ cells) > least * np.linalg.norm(cells, axis=0) + 1e-9).any():
            return True
    return False
