"""Columns that need no test of their own: constants, row ids and duplicates."""

import re
from hashlib import sha256

import numpy as np

from optsel.data.table import Table, blocks

CONSTANT = "constant: every row has the same value"
ROW_ID = "row id: every row has a label or serial number of its own"

_FEWEST_ROWS_FOR_ID = 20
_FIRST_ROWS = 256
# Whole numbers this close together would repeat, if they were measurements.
_MOST_GAPS_IN_SERIAL = 3
# More unsorted serial columns than this are ranks.
_MOST_SHUFFLED_IDS = 2
_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id)$|[a-z]I[dD]$")


def unusable_columns(table: Table) -> dict[int, str]:
    """The reason for each column that cannot be used, by position."""
    head = table.values[:_FIRST_ROWS]
    reasons = {int(j): CONSTANT for j in np.flatnonzero(_is_constant(head)) if _is_constant(table.values[:, j])}
    if len(head) >= _FEWEST_ROWS_FOR_ID:
        whole = np.flatnonzero((np.isfinite(head) & (head == np.round(head))).all(axis=0))
        distinct = whole[np.diff(np.sort(head[:, whole], axis=0), axis=0).all(axis=0)]
        reasons |= dict.fromkeys(_row_ids(table, distinct.tolist()), ROW_ID)
    return reasons


def first_copies(values: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """For each column, the position of the first one that equals it."""
    first = _first_with_same_bytes(values[:_FIRST_ROWS], np.arange(values.shape[1]), categorical)
    alike = np.flatnonzero(np.bincount(first)[first] > 1)
    first[alike] = _first_with_same_bytes(values, alike, categorical)
    return first


def _first_with_same_bytes(values: np.ndarray, columns: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    first: dict[tuple[bytes, bool], int] = {}
    found = []
    for block in blocks(len(columns), len(values)):
        for j, column in zip(columns[block], np.ascontiguousarray(values[:, columns[block]].T)):
            found.append(first.setdefault((sha256(column.data).digest(), categorical[j]), j))
    return np.array(found, dtype=int)


def _is_constant(values: np.ndarray) -> np.ndarray:
    return (values == values[0]).all(axis=0) | np.isnan(values).all(axis=0)


def _row_ids(table: Table, candidates: list[int]) -> list[int]:
    ids: list[int] = []
    shuffled: list[int] = []
    for j in candidates:
        column = table.values[:, j]
        if table.kinds[j] == "date" or not (np.diff(np.sort(column)) >= 1).all():
            continue
        if table.categorical[j] or _ID_NAME.search(table.names[j]):
            ids.append(j)
        elif np.ptp(column) < _MOST_GAPS_IN_SERIAL * len(column):
            (ids if (np.diff(column) > 0).all() else shuffled).append(j)
    return ids + (shuffled if len(shuffled) <= _MOST_SHUFFLED_IDS else [])
