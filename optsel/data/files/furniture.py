"""Rows that are not data: blank ones, units under the header, a repeated header, totals and footnotes."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from optsel.data.files.grid import Grid, is_placeholder, place, tidy
from optsel.data.files.numerals import is_number
from optsel.data.files.reading import Notes, cited
from optsel.data.names import counted

_SUMMARY = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_MOST_FOOTER_ROWS, _MOST_DESCRIPTION_ROWS = 20, 4
_SAMPLED_COLUMNS = 200


def data_rows(grid: Grid, notes: Notes, keeps_sparse: bool = False) -> np.ndarray:
    """Which rows of a grid of text hold data. `keeps_sparse` counts a row of gaps, or of a lone word, among them."""
    wanted = ~_rows_matching(grid, [""] * len(grid.header))
    if keeps_sparse and wanted.any():
        wanted[: np.flatnonzero(wanted)[-1]] = True
        if n_empty := int(np.count_nonzero(~wanted)) * (len(grid.header) > 1):
            notes.add(f"Left out {counted(n_empty, 'empty row')} below the table.")
    if n_repeats := np.count_nonzero(repeats := _rows_matching(grid, grid.header)):
        notes.add(f"Left out {counted(int(n_repeats), 'row')} repeating the column names.")
        wanted &= ~repeats
    rows = np.flatnonzero(wanted).tolist()
    for row in rows[: _n_description_rows(grid, rows)]:
        notes.add(f"Left out {place(grid.lines[row], grid.separator)}, which holds units or descriptions.")
        wanted[rows.pop(0)] = False
    for row in reversed(rows[2:][-_MOST_FOOTER_ROWS:]):
        start = _footer_start(grid, row)
        if start is None or (keeps_sparse and " " not in start and not _SUMMARY.fullmatch(start)):
            break
        notes.add(f"Left out {place(grid.lines[row], grid.separator)}, a total or footnote that starts {cited(start)}.")
        wanted[row] = False
    return wanted


def _rows_matching(grid: Grid, cells: list[str]) -> np.ndarray:
    matching = np.ones(len(grid), dtype=bool)
    for column, cell in zip(grid.columns, cells):
        if not matching.any():
            break
        matching[matching] = _equals(column.filter(matching), cell)
    return matching


def _equals(column: pa.ChunkedArray, cell: str) -> np.ndarray:
    return np.asarray(pc.equal(pc.utf8_trim_whitespace(column), cell).to_numpy(), dtype=bool)


def _n_description_rows(grid: Grid, rows: list[int]) -> int:
    """Survey tools put the question, and more, under each name."""
    counts = range(min(_MOST_DESCRIPTION_ROWS, len(rows) - 2), 0, -1)
    return next((n for n in counts if all(_holds_units(grid, row, rows[n : n + 5]) for row in rows[:n])), 0)


def _holds_units(grid: Grid, row: int, rows_below: list[int]) -> bool:
    """Whether the row has words, and no number, over the columns of numbers."""
    above_numbers = [
        _cell(column, row)
        for column in grid.columns[:_SAMPLED_COLUMNS]
        if all(is_number(_cell(column, below)) for below in rows_below)
    ]
    words = [cell for cell in above_numbers if not is_placeholder(cell)]
    if any(is_number(cell.lstrip("<>=≤≥ ")) for cell in words):
        return False
    return len(words) > 1 or any(cell.startswith(("(", "[")) for cell in words)


def _footer_start(grid: Grid, row: int) -> str | None:
    """The first text of a row of totals, or of a lone remark."""
    filled = [(column, cell) for column in grid.columns[:_SAMPLED_COLUMNS] if (cell := _cell(column, row))]
    if not filled:
        return None
    column, start = filled[0]
    is_remark = len(filled) == 1 and len(grid.columns) > 2 and not is_number(start) and not is_placeholder(start)
    if not is_remark and not _SUMMARY.fullmatch(start):
        return None
    is_label = _equals(column, start).sum() > 1
    return None if is_label else start


def _cell(column: pa.ChunkedArray, row: int) -> str:
    return tidy(column[row].as_py())
