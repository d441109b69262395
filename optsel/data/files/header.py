"""Finding the row of column names, and giving every column a name of its own."""

import re
from collections import Counter
from collections.abc import Sequence

from optsel.data.files.grid import tidy
from optsel.data.files.numerals import is_number
from optsel.data.files.reading import Notes, ReadOptions, cited
from optsel.data.names import counted

type Row = Sequence[str]

HEAD_ROWS = 100

# What pandas, readr and Parquet writers call a column that had no name.
_STAND_IN_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+|__index_level_\d+__")


def split_header(head: Sequence[Row], target: str, options: ReadOptions, notes: Notes) -> tuple[list[str], int]:
    """The column names among a file's first rows, and the position of the row after them."""
    if (header_row := options.header_row) == 0:
        return [f"x{position}" for position in range(max(map(len, head)))], 0
    if header_row is not None:
        if header_row > len(head) or not _n_filled(head[header_row - 1]):
            raise ValueError(f"--header-row is {header_row}, but that row is empty or past the end of the file.")
        return [tidy(cell) for cell in head[header_row - 1]], header_row
    # The corner of a transposed table is often empty.
    cornered = [["-", *row[1:]] if options.transpose and len(row) == 2 and row[1] else row for row in head]
    position = _header_position(cornered, None if options.transpose else target)
    names = [tidy(cell) for cell in head[position]]
    if not holds_name(names, target) and all(is_number(name) for name in names if name):
        raise ValueError(
            f"Row {position + 1} holds only numbers, so the file seems to have no column names. Pass --header-row 0 "
            f"to call the columns x0 to x{len(names) - 1}, or --header-row N if row N holds the names."
        )
    if above := [row for row in head[:position] if _n_filled(row)]:
        notes.add(
            f"Took the column names from row {position + 1} and left out {counted(len(above), 'row')} above it, "
            f"starting {cited(next(filter(None, map(tidy, above[0]))))} (--header-row changes this)."
        )
    return names, position + 1


def holds_name(row: Row, name: str) -> bool:
    folded = name.casefold()
    return any(tidy(cell).casefold() == folded for cell in row)


def is_unnamed(name: str) -> bool:
    return _STAND_IN_NAME.fullmatch(name) is not None


def unique_names(header: Row, notes: Notes) -> list[str]:
    names = [name or f"column {position}" for position, name in enumerate(header, 1)]
    taken = set(names)
    copies: Counter[str] = Counter()
    for position, name in enumerate(names):
        copies[name] += 1
        if copies[name] > 1:
            while (renamed := f"{name} ({copies[name]})") in taken:
                copies[name] += 1
            names[position] = renamed
            notes.add("Numbered the columns whose names repeat: {columns}.", renamed)
    return names


def _header_position(head: Sequence[Row], target: str | None) -> int:
    """Titles and export details fill few cells. Where rows compete, the header is the one that names the target."""
    filled = [_n_filled(row) for row in head]
    first_full = next((position for position, count in enumerate(filled) if count > max(filled) / 2), 0)
    naming = [
        position for position, row in enumerate(head) if target and filled[position] > 1 and holds_name(row, target)
    ]
    if first_full in naming and filled[first_full] >= max(filled) - 1:
        return first_full
    plausible = [
        position
        for position in naming
        # Further down, the target's name may be a mere label in a row of data.
        if position <= first_full or (len(naming) <= 2 and not any(is_number(tidy(cell)) for cell in head[position]))
    ]
    return max(plausible, key=filled.__getitem__, default=first_full)


def _n_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))
