"""One sheet of an Excel or OpenDocument workbook, as a grid of text."""

from datetime import timedelta
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from optsel.data.files.formats.strays import without_strays
from optsel.data.files.grid import Grid, text_table
from optsel.data.files.header import HEAD_ROWS, holds_name, split_header
from optsel.data.files.reading import Notes, ReadOptions
from optsel.data.limits import check_shape
from optsel.data.names import listed, nearest_hint


def read_grid(path: Path, target: str, options: ReadOptions, notes: Notes) -> Grid:
    try:
        with without_strays(path, notes) as file, CalamineWorkbook.from_filelike(file) as book:
            sheet = (
                _named_sheet(book, str(options.sheet))
                if options.sheet is not None
                else _sheet_with(book, target, notes)
            )
    except (CalamineError, BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a workbook ({error}). Save it again, with no password.") from None
    if not sheet.height:
        raise ValueError(f"Sheet {sheet.name!r} is empty. Name another with --sheet.")
    check_shape(sheet.height - 1, sheet.width)
    rows = _text_rows(sheet, options.decimal or ".")
    header, first_row = split_header(rows[: (options.header_row or 0) + HEAD_ROWS], target, options, notes)
    _fill_merged(rows, first_row, sheet, notes)
    return Grid(header, text_table(rows[first_row:], len(header)).columns, np.arange(first_row, len(rows)) + 1)


def _fill_merged(rows: list[list[str]], first_row: int, sheet: CalamineSheet, notes: Notes) -> None:
    """A cell that is merged over several rows holds for each, but is stored only in the first."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if first_row <= top < min(bottom, len(rows)) and left < len(rows[top]):
            notes.add("Gave each row the value of a cell that is merged over it.")
            for row in filter(any, rows[top + 1 : bottom + 1]):
                row[left] = rows[top][left]


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # As in OpenDocument.
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _named_sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    if name in book.sheet_names:
        return _sheet(book, name)
    if name.isdecimal() and 1 <= int(name) <= len(book.sheet_names):
        return _sheet(book, book.sheet_names[int(name) - 1])
    raise ValueError(f"--sheet names {name!r}, which is not a sheet. {nearest_hint(name, book.sheet_names)}")


def _sheet_with(book: CalamineWorkbook, target: str, notes: Notes) -> CalamineSheet:
    names = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
    sheets = [sheet for name in names if (sheet := _sheet(book, name)).height]
    if not sheets:
        raise ValueError("The workbook is empty.")
    if len(sheets) == 1:
        return sheets[0]
    naming = [sheet for sheet in sheets if any(holds_name(row, target) for row in _text_rows(sheet, ".", HEAD_ROWS))]
    if len(naming) != 1:
        raise ValueError(
            f"{'Several sheets have' if naming else 'No sheet has'} a column {target!r}. "
            f"Choose with --sheet among {listed([repr(sheet.name) for sheet in naming or sheets])}."
        )
    notes.add(f"Read sheet {naming[0].name!r}, the only one that names {target!r} (--sheet changes this).")
    return naming[0]


def _text_rows(sheet: CalamineSheet, decimal: str, n_rows: int | None = None) -> list[list[str]]:
    """Text, because a column may mix true numbers and dates with those typed as text."""
    return [[_text(cell, decimal) for cell in row] for row in sheet.to_python(skip_empty_area=False, nrows=n_rows)]


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)
