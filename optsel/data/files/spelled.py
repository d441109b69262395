"""What a column of text holds: numbers, dates, times, truth values or labels. Each distinct cell is read once."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optsel.data.files.dates import ORDERS, parse_clock, parse_date, parse_month
from optsel.data.files.grid import MISSING, is_placeholder, place, tidy
from optsel.data.files.numerals import MARKS, Numeral, parse_numeral
from optsel.data.files.reading import Context, missing_option, quoted
from optsel.data.names import counted

# Whole numbers beyond this lose digits as floats.
LARGEST_EXACT = 2**53

_MOST_NUMBERED_LABELS = 10
_MOST_KINDS_OF_STRAY_TEXT = 20
_PROBED_CELLS, _LONGEST_MARKER = 1000, 100
_PADDED = re.compile(r"0\d+")
_BOUND = re.compile(r"^[<>≤≥]=? ?")
_PAIR = re.compile(r"\d{2,3} ?/ ?\d{2,3}")


class SpelledColumn:
    def __init__(self, name: str, column: pa.ChunkedArray, context: Context) -> None:
        self.name, self.context = name, context
        encoded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null("").combine_chunks())
        self.cells = [tidy(cell) for cell in encoded.dictionary.to_pylist()]
        self.codes = encoded.indices.to_numpy()
        # The number of rows of each cell that is not missing, in order of first appearance.
        self.counts: dict[str, int] = {}
        for cell, count in zip(self.cells, np.bincount(self.codes).tolist()):
            if cell not in MISSING and cell not in context.stated_missing:
                self.counts[cell] = self.counts.get(cell, 0) + count
        self.values = [cell for cell in self.counts if not is_placeholder(cell)]

    def read(self, may_be_codes: bool) -> Any:
        if not self.values:
            return self.labels() if self.counts else np.full(len(self.codes), np.nan)
        if all(cell.lower() in ("true", "false") for cell in self.values):
            return self._expanded({cell: cell.lower() == "true" for cell in self.values}, float).astype("boolean").array
        if may_be_codes and self._holds_codes():
            self._note(
                "Read as labels, because of leading zeros or more digits than a number keeps: {columns} "
                "(--numeric COL reads a quantity)."
            )
            return self.labels()
        for reading in (self._numbers, self._moments):
            if (values := reading()) is not None:
                return values.to_numpy()
        if all(map(_PAIR.fullmatch, self.values)):
            self._note("Each cell holds two numbers in {columns}: --numeric COL reads them as two columns.")
        if self._has_code_na():
            self._note("Took NA for missing in {columns}; if it is a code like the others, pass --categorical.")
        if len({_folded(cell) for cell in self.counts}) < len(self.counts):
            self._note("Kept apart labels that differ only in case, accents, spacing or a full stop in {columns}.")
        return self.labels()

    def numbers(self) -> np.ndarray:
        """As the user stated: leading zeros are no code, and a bound such as <0.5 counts as its number."""
        if any(map(_BOUND.match, self.values)):
            self._note("Took a bound such as <5 for the number itself in {columns}.")
        numerals = self._numerals(lambda cell, mark: parse_numeral(_BOUND.sub("", cell), mark))
        if strays := [cell for cell in self.values if cell not in numerals]:
            raise self._stray_text("numbers", strays)
        if len(units := {numeral.unit for numeral in numerals.values()} - {""}) > 1:
            raise ValueError(f"Column {self.name!r} mixes units. Convert its cells to one.")
        if units:
            self.context.units[self.name] = units.pop()
        return self._expanded({cell: numeral.value for cell, numeral in numerals.items()}, float).to_numpy()

    def halves(self, even_if_empty: bool = False) -> list[pa.ChunkedArray]:
        """The two columns of cells such as 120/80; none if it holds anything else."""
        if not ((self.values or even_if_empty) and all(map(_PAIR.fullmatch, self.values))):
            return []
        parts = zip(*(cell.split("/") if _PAIR.fullmatch(cell) else ("", "") for cell in self.cells))
        return [pa.chunked_array([pa.array(part).take(self.codes)]) for part in parts]

    def labels(self, stated: bool = False) -> pd.Categorical:
        levels = sorted([*self.counts, "NA"] if stated and self._has_code_na() else self.counts)
        code_of = {level: code for code, level in enumerate(levels)}
        return pd.Categorical.from_codes(np.array([code_of.get(cell, -1) for cell in self.cells])[self.codes], levels)

    def _has_code_na(self) -> bool:
        """NA is also North America and Namibia."""
        is_code = (len(cell) == 2 and cell.isalpha() and cell.isupper() for cell in self.counts)
        return "NA" in self.cells and "NA" not in self.context.stated_missing and bool(self.counts) and all(is_code)

    def _holds_codes(self) -> bool:
        return all(map(str.isdecimal, self.values)) and any(
            _PADDED.fullmatch(cell) or float(cell) >= LARGEST_EXACT for cell in self.values
        )

    def _numbers(self) -> pd.Series | None:
        numerals = self._numerals()
        units = {numeral.unit for numeral in numerals.values() if numeral.value or numeral.unit}
        if len(numerals) < len(self.values) or len(units) > 1:
            self._check_mixture(numerals)
            return None
        if any(units):
            if len(numerals) <= 2 and any(numeral.has_word for numeral in numerals.values()):
                return None  # Too few to tell a unit from labels such as 2D and 3D.
            action = "Read percentages as fractions" if units == {"%"} else f"Read as numbers in {max(units)}"
            self._note(action + ": {columns}.")
            self.context.units[self.name] = max(units)
        return self._expanded({cell: numeral.value for cell, numeral in numerals.items()}, float)

    def _numerals(self, parse: Callable[..., Numeral | None] = parse_numeral) -> dict[str, Numeral]:
        """The cells that are numbers, under the decimal mark that suits this column."""
        usual = self.context.decimal
        readings = {}
        for mark in sorted(MARKS, key=lambda mark: mark != usual):
            readings[mark] = numerals = self._parsed(partial(parse, mark=mark))
            if mark == usual and any("." in cell or "," in cell for cell in numerals):
                break
        mark = max(readings, key=lambda mark: len(readings[mark]))
        numerals = readings[mark]
        if usual is None and all(len(reading) == len(self.values) for reading in readings.values()):
            self._check_agreement(readings["."], readings[","], "--decimal . or --decimal ,")
        if len(numerals) == len(self.values):
            if mark == "," and any("," in cell for cell in numerals):
                self.context.note_decimal_comma(self.name)
            if any((other := "." if mark == "," else ",") in cell for cell in numerals):
                self._note(f"Took {other!r} to separate thousands in {{columns}} (--decimal changes this).")
        return numerals

    def _check_mixture(self, numerals: dict[str, Numeral]) -> None:
        """Refuse numbers with stray text among them, and point out labels that could be taken for numbers."""
        units = [numeral.unit for numeral in numerals.values()]
        usual_unit = pd.Series(units).mode()[0] if len(set(units)) > 1 else "".join(units[:1])
        numbers = {cell: numeral for cell, numeral in numerals.items() if numeral.unit == usual_unit}
        strays = [cell for cell in self.values if cell not in numbers]
        n_numbers, n_strays = self._n_rows(numbers), self._n_rows(strays)
        are_few = len(numbers) <= _MOST_NUMBERED_LABELS and all(number.value % 1 == 0 for number in numbers.values())
        if are_few:  # Scales such as 0, 1, 2, 3+ use each label often.
            is_quantity = n_numbers > n_strays and n_strays < max(2, n_numbers / 50)
            is_quantity &= not any(number.has_word for number in numbers.values())
        else:  # Codes such as ticket numbers have text of many kinds.
            n_kinds = sum(not _BOUND.match(cell) and cell not in numerals for cell in strays)
            is_quantity = (n_numbers > n_strays or len(numbers) > n_kinds) and (
                n_kinds <= _MOST_KINDS_OF_STRAY_TEXT or n_strays < n_numbers / 20
            )
        if is_quantity:
            raise self._stray_text(f"numbers in {usual_unit}" if usual_unit else "numbers", strays)
        if (not usual_unit and n_numbers >= n_strays / 4) or len(numerals) > max(
            _MOST_NUMBERED_LABELS, len(strays) / 2
        ):
            self._note(
                "Read as labels, because text stands among the numbers: {columns} "
                "(--numeric COL reads numbers, and --missing COL=TEXT names text to ignore)."
            )

    def _moments(self) -> pd.Series | None:
        stated = self.context.options.date_order
        readings = [self._parsed(partial(parse_date, order=order)) for order in ([stated] if stated else ORDERS)]
        if not stated and self.name in self.context.date_orders and len(readings[0]) == len(readings[1]):
            readings = [readings[ORDERS.index(self.context.date_orders[self.name])]]  # As in an earlier file.
        dates = max(readings, key=len)
        if len(dates) == len(self.values):
            if len(readings[0]) == len(readings[-1]):
                self._check_agreement(readings[0], readings[-1], "--date-order dmy or --date-order mdy")
            else:
                self._note(f"Read the {'day' if dates is readings[0] else 'month'} first in the dates of {{columns}}.")
                self.context.date_orders[self.name] = ORDERS[dates is not readings[0]]
            self.context.note_dates(self.name)
            return self._expanded(dates, "datetime64[us]")
        if len(months := self._parsed(parse_month)) == len(self.values):
            self.context.note_dates(self.name)
            return self._expanded(months, "datetime64[us]")
        if len(clocks := self._parsed(parse_clock)) == len(self.values):
            self._note("Read as times of day or durations, hours first: {columns}.")
            return self._expanded(clocks, "timedelta64[us]")
        what, found = ("times", set(clocks)) if len(clocks) > len(dates) else ("dates", set(dates))
        if self._n_rows(found) >= self._n_rows(self.values) / 2:
            raise self._stray_text(what, [cell for cell in self.values if cell not in found])
        if stated and self._parsed(partial(parse_date, order="mdy" if stated == "dmy" else "dmy")):
            self._note(f"Read as labels, because they do not fit --date-order {stated}: {{columns}}.")
        return None

    def _parsed[Value](self, parse: Callable[[str], Value | None]) -> dict[str, Value]:
        if len(self.values) > _PROBED_CELLS:  # Spares trying every parser on a million names.
            probe = islice(self.values, 0, None, len(self.values) // _PROBED_CELLS)
            if all(parse(cell) is None for cell in probe):
                return {}
        return {cell: value for cell in self.values if (value := parse(cell)) is not None}

    def _expanded(self, value_of: Mapping[str, Any], dtype: Any) -> pd.Series:
        for cell in self.counts:
            if cell not in value_of:
                self._note(f"Took {quoted(cell)} for missing in {{columns}}.")
        return pd.Series(np.array([value_of.get(cell) for cell in self.cells], dtype=dtype)[self.codes])

    def _check_agreement(self, first: Mapping[str, Any], second: Mapping[str, Any], remedy: str) -> None:
        for cell in first:
            if first[cell] != second[cell]:
                raise ValueError(
                    f"Column {self.name!r} has {self._located(cell)}, which can be read in two ways. Pass {remedy}"
                    " to settle it."
                )

    def _stray_text(self, what: str, strays: list[str]) -> ValueError:
        n_others = self._n_rows(strays) - 1
        return ValueError(
            f"Column {self.name!r} holds {what} but also {self._located(strays[0])}"
            + (f" and {counted(n_others, 'other cell')} of text" if n_others else "")
            + ". Mend the file, or pass "
            + (f"--numeric {self.name!r} to take each bound for its number, " if _BOUND.match(strays[0]) else "")
            + f"{missing_option([self.name], strays[0][:_LONGEST_MARKER])} to treat that as missing, "
            f"--categorical {self.name!r} to treat the column as labels, or --drop {self.name!r}."
        )

    def _located(self, cell: str) -> str:
        row = np.argmax(self.codes == self.cells.index(cell))
        return f"{quoted(cell)} on {place(self.context.lines[row], self.context.separator)}"

    def _n_rows(self, cells: Any) -> int:
        return sum(self.counts[cell] for cell in cells)

    def _note(self, sentence: str) -> None:
        self.context.notes.add(sentence, self.name)


def _folded(label: str) -> str:
    if not label.isascii():
        label = "".join(part for part in unicodedata.normalize("NFKD", label) if not unicodedata.combining(part))
    return label.casefold().replace(" ", "").rstrip(".")
