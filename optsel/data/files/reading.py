"""What the user stated about a file, what the file as a whole shows, and the notes on what was inferred."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from optsel.data.files.grid import MISSING, tidy
from optsel.data.files.numerals import parse_numeral
from optsel.data.names import listed, positions

_LONGEST_QUOTE = 40


@dataclass(frozen=True)
class ReadOptions:
    """`header_row` and a numbered `sheet` count from 1; `header_row=0` says that the columns have no names."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    transpose: bool = False
    labels: str | os.PathLike[str] | None = None
    usual_sep: str | None = None  # That of an earlier file, which holds if the first line fits it.

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--sep must be one character, 'tab' or 'space', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order must be 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError(f"--header-row must be a row number from 1, or 0 for no header, not {self.header_row}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown. Examples: utf-8, cp1252, shift_jis.") from None
        for name in ("missing", "categorical", "numeric"):
            object.__setattr__(self, name, as_texts(getattr(self, name)))
        if both := set(self.categorical) & set(self.numeric):
            raise ValueError(f"--categorical and --numeric both name {min(both)!r}.")

    @property
    def reshapes(self) -> bool:
        """Whether the file must be read whole before its columns are known."""
        return self.transpose or self.labels is not None or self.sheet is not None

    @property
    def separator(self) -> str | None:
        """`sep` as a character: a tab is hard to type in a shell."""
        return self.sep and {"tab": "\t", "\\t": "\t", "space": " "}.get(self.sep, self.sep)


@dataclass(frozen=True)
class Recipe:
    """How a file was read: what was stated, what it showed, which column played each role, and which labelled rows."""

    options: dict[str, Any] = field(default_factory=dict)
    decimal: str | None = None
    date_orders: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    identifiers: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    width: int | None = None
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # By column and code.


def markers_by_column(missing: Sequence[str], names: Sequence[str]) -> tuple[list[str], dict[int, list[str]]]:
    """The markers for every column, and by position those written as COLUMN=MARKER."""
    shared, own = [], defaultdict(list)
    for marker in missing:
        name, is_own, text = marker.rpartition("=")
        if is_own and (name[:1].isalnum() or tidy(name) in names):
            own[positions([tidy(name)], names, "--missing")[0]].append(text)
        else:
            shared.append(marker)
    return shared, dict(own)


def as_texts(values: Sequence[str] | None) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values or ()))


class Notes:
    def __init__(self) -> None:
        self._columns_by_sentence: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, column: str | None = None) -> None:
        """Columns that share a sentence are listed together, in place of its `{columns}`."""
        columns = self._columns_by_sentence.setdefault(sentence, {})
        if column is not None:
            columns[repr(column)] = None

    def sentences(self) -> list[str]:
        return [
            sentence.replace("{columns}", listed(list(columns), most=6)) if columns else sentence
            for sentence, columns in self._columns_by_sentence.items()
        ]


@dataclass(frozen=True, eq=False)
class Context:
    """What the file as a whole says about how to read each column. The last two fill as they are read."""

    options: ReadOptions
    notes: Notes
    lines: np.ndarray
    separator: str | None
    decimal: str | None
    date_orders: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)

    @cached_property
    def stated_missing(self) -> frozenset[str]:
        return frozenset(map(tidy, self.options.missing))

    @cached_property
    def missing_numbers(self) -> list[float]:
        numerals = (parse_numeral(marker, ".") or parse_numeral(marker, ",") for marker in self.stated_missing)
        return [numeral.value for numeral in numerals if numeral and not numeral.unit]

    @cached_property
    def markers(self) -> pa.Array:
        return pa.array(sorted(MISSING | self.stated_missing))

    def note_decimal_comma(self, name: str) -> None:
        self.notes.add("Took the comma for the decimal mark in {columns}.", name)

    def note_dates(self, name: str) -> None:
        self.notes.add("Read as dates: {columns}.", name)


def quoted(cell: str) -> str:
    """For a message that only the user sees."""
    return repr(cell if len(cell) <= _LONGEST_QUOTE else cell[: _LONGEST_QUOTE - 1] + "…")


def missing_option(names: Sequence[str], marker: str) -> str:
    """As it is typed in a shell."""
    return shlex.join(["--missing", *(f"{name}={marker}" for name in names)])


def cited(cell: str) -> str:
    """For a note, from which `without_cells` can take it again."""
    return f"«{quoted(cell)[1:-1].replace('»', '>')}»"


def without_cells(note: str) -> str:
    """A note as a study or a report may keep it."""
    return re.sub("«[^»]*»", "«…»", note)
