"""A file's cells by column, before their meaning is settled."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Case matters here: Na is sodium and Nan is a name.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "\\N"} | _SPREADSHEET_ERRORS
)
_MISSING_UNLESS_LABEL = {*"-–—.", "--", "..", "...", "n.a.", "none", "nil", "missing", "unknown"} | {
    marker.lower() for marker in MISSING
}

_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00\x1a\u200b\ufeff]")
_ODD_SPACE = re.compile("[\r\n\xa0\u2009\u202f]+")


@dataclass(frozen=True, eq=False)
class Coded:
    """A column as SPSS and Stata store it: codes, and by the text of some or all of those a label."""

    codes: pa.ChunkedArray
    labels: dict[str, str]


@dataclass(frozen=True, eq=False)
class Grid:
    """`columns` hold text, or Parquet's own types. `lines` numbers each row as the user's editor would.

    `index` lists the columns that only label the rows. With `omits_zeros`, a column that it lacks holds only 0.
    """

    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    separator: str | None = None
    index: Sequence[int] = ()
    coded: dict[str, Coded] = field(default_factory=dict)
    omits_zeros: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, wanted: np.ndarray) -> Grid:
        """The wanted rows. They take the place of this grid's columns, so that the table is never held twice."""
        if not wanted.all():
            mask, blank = pa.array(wanted), unread(int(wanted.sum()))
            for position, column in enumerate(self.columns):
                self.columns[position] = blank if column.type == pa.null() else column.filter(mask)
            self.coded.update({name: replace(own, codes=own.codes.filter(mask)) for name, own in self.coded.items()})
        return replace(self, lines=self.lines[wanted])


def unread(n_rows: int) -> pa.ChunkedArray:
    """In the place of a column that is not needed. It takes no memory."""
    return pa.chunked_array([pa.nulls(n_rows)])


def tidy(cell: str) -> str:
    """Without the differences that a reader cannot see."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _ODD_SPACE.sub(" ", _INVISIBLE.sub("", cell)))
    return cell.strip()


def is_placeholder(cell: str) -> bool:
    """Whether the cell means "no value" among numbers or dates. Among labels it may be one, as "None" is."""
    return cell.lower() in _MISSING_UNLESS_LABEL


def is_text(column: pa.ChunkedArray | pa.Field) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def text_table(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    columns = zip(*rows) if rows else [()] * width
    return pa.table({str(position): pa.array(cells, pa.string()) for position, cells in enumerate(columns)})


def place(line: int, separator: str | None) -> str:
    return f"line {line}" if separator else f"row {line}"
