"""A few cells far below a workbook's table. The reader would give every empty cell in between its own memory."""

import io
import re
import zipfile
from itertools import pairwise
from pathlib import Path
from typing import IO

from optsel.data.files.reading import Notes
from optsel.data.limits import MAX_EMPTY_CELLS, check_limit, check_unpacked

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_ROW = re.compile(rb'<(?:\w+:)?row [^>]*?\br="(\d+)"')
_END_OF_ROWS = re.compile(rb"</(?:\w+:)?sheetData>")
_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')  # One that only has a format closes itself.
_WIDEST_GAP, _MOST_STRAY_ROWS = 10_000, 20


def without_strays(path: Path, notes: Notes) -> IO[bytes]:
    """The workbook, opened."""
    if not zipfile.is_zipfile(path):
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        check_unpacked(sum(part.file_size for part in archive.infolist()), path)
        hollow = [part.filename for part in archive.infolist() if _is_hollow(archive, part)]
        if not hollow:
            return path.open("rb")
        with zipfile.ZipFile(trimmed := io.BytesIO(), "w") as copy:
            for name in archive.namelist():
                copy.writestr(name, _trimmed(archive.read(name), notes) if name in hollow else archive.read(name))
    trimmed.seek(0)
    return trimmed


def _is_hollow(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> bool:
    with archive.open(part) as file:
        extent = _EXTENT.search(file.read(4096))
    return extent is not None and _width(extent[1]) * int(extent[2]) > part.file_size + 100 * _WIDEST_GAP


def _trimmed(sheet: bytes, notes: Notes) -> bytes:
    rows = list(_ROW.finditer(sheet))[-_MOST_STRAY_ROWS - 1 :]
    stray = next((row for above, row in pairwise(rows) if int(row[1]) - int(above[1]) > _WIDEST_GAP), None)
    if stray is not None and (end := _END_OF_ROWS.search(sheet, stray.end())):
        notes.add(f"Left out what stands in row {int(stray[1])} or later, far below the rest of its sheet.")
        sheet = sheet[: stray.start()] + sheet[end.start() :]
    if cells := _CELL.findall(sheet):
        column, row = max({letters for letters, _ in cells}, key=_width), max(int(number) for _, number in cells)
        advice = f"It reaches to column {column.decode()} and row {row}: delete what stands outside the table."
        check_limit(_width(column) * row - len(cells), MAX_EMPTY_CELLS, "empty cells in a sheet", advice)
    return sheet


def _width(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
