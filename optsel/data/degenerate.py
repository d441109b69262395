"""Columns that need no test of their own: constants, row ids and duplicates."""

import re
from functools import partial
from hashlib import sha256

import numpy as np

from optsel.data.names import is_id_name, is_record_name
from optsel.data.table import Table, blocks

CONSTANT = "constant: every row has the same value"
ROW_ID = "row id: every row has a label or serial number of its own"
RANKING = "; taken for a ranking, since its name is not that of an id"

_FEWEST_ROWS_FOR_ID = 20
_FIRST_ROWS = 256
# Whole numbers this close together would repeat, if they were measurements.
_MOST_GAPS_IN_SERIAL = 3
# A record number that was entered twice is a record number still.
_MOST_REPEATS = 0.01
_MOST_OUT_OF_ORDER = 0.05
_MOST_IDS = 2  # More serial columns than this are rather ranks.
_RANK_NAME = re.compile(r"rank|position|place|standing", re.IGNORECASE)


def unusable_columns(table: Table, y: np.ndarray) -> tuple[dict[int, str], list[int]]:
    """The reason for each column that cannot be used, by position; and the rankings, which look like row ids."""
    if (cells := table.sparse_cells) is not None:  # Only a column that is mostly filled needs a look.
        counts = np.diff(cells.indptr)
        full = np.flatnonzero(2 * counts > len(y)).tolist()
        found = [(j, *unusable_columns(table.columns([j]), y)) for j in full]
        empty = dict.fromkeys(np.flatnonzero(counts == 0).tolist(), CONSTANT)
        return empty | {j: own[0] for j, own, _ in found if own}, [j for j, _, ranks in found if ranks]
    values, rankings = table.at_hand().values, []
    head = values[:_FIRST_ROWS]
    reasons = {int(j): CONSTANT for j in np.flatnonzero(_is_constant(head)) if _is_constant(values[:, j])}
    if len(head) >= _FEWEST_ROWS_FOR_ID:
        is_whole = (head == np.round(head)) & np.isfinite(head)
        whole = np.flatnonzero((is_whole | np.isnan(head)).all(axis=0) & (is_whole.mean(axis=0) > 1 / 2))
        distinct = whole[_hardly_repeats(head[:, whole], min(len(values), _FIRST_ROWS / 2 / _MOST_REPEATS))]
        for j in filter(partial(_could_be_row_id, table), distinct.tolist()):
            if reason := _why_row_id(table, j, y, is_among_ranks=len(distinct) > _MOST_IDS):
                reasons[j] = f"{ROW_ID}{reason}; `always` keeps it"
            else:
                rankings.append(j)
    return reasons, rankings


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


def _hardly_repeats(values: np.ndarray, n_rows: float) -> np.ndarray:
    n_repeats = (np.diff(np.sort(values, axis=0), axis=0) == 0).sum(axis=0)
    return np.asarray(n_repeats <= _MOST_REPEATS * n_rows)


def _could_be_row_id(table: Table, j: int) -> bool:
    column = np.sort(table.columns([j]).values[:, 0])
    column = column[~np.isnan(column)]
    if table.kinds[j] in ("date", "text") or (column % 1 != 0).any() or not _hardly_repeats(column, len(column)):
        return False
    is_serial = np.median(np.diff(column)) <= _MOST_GAPS_IN_SERIAL * table.row_spacing  # Each batch may start anew.
    return bool(table.categorical[j] or is_id_name(table.names[j]) or is_serial)


def _why_row_id(table: Table, j: int, y: np.ndarray, is_among_ranks: bool) -> str | None:
    """A serial number and a ranking hold the same values, so the name decides, and failing that the order."""
    is_known = ~np.isnan(column := table.values[:, j])
    column, y, name = column[is_known], y[is_known], table.names[j]
    if table.categorical[j]:
        return ", as text"
    if is_id_name(name) or (is_record_name(name) and not _RANK_NAME.search(name)):
        return ", and its name is that of an id"
    if _RANK_NAME.search(name):
        return None
    # Rows may also have been numbered class by class, and shuffled afterwards.
    n_runs = 1 + np.count_nonzero(np.diff(y[np.argsort(column)]))
    is_by_class = not is_among_ranks and y.dtype.kind != "f" and n_runs == len(np.unique(y))
    n_rises = np.count_nonzero(np.diff(column) > 0)
    is_in_order = min(n_rises, len(column) - 1 - n_rises) <= _MOST_OUT_OF_ORDER * len(column)
    return ", which counts up, and its name is not that of a ranking" if is_by_class or is_in_order else None
