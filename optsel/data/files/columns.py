"""One column of a grid as an array of its proper type. Plain numbers and ISO dates never pass through Python."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from optsel.data.files.grid import is_text
from optsel.data.files.reading import Context
from optsel.data.files.spelled import LARGEST_EXACT, SpelledColumn

_FLOAT = pc.CastOptions(pa.float64())
_TIMESTAMP = pc.CastOptions(pa.timestamp("us"))
_TRIAL_ROWS = 500
_GROUPED = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


def read_column(
    name: str, column: pa.ChunkedArray, context: Context, *, as_labels: bool, as_numbers: bool, is_time: bool
) -> Any:
    """A NumPy or pandas array. The same values get the same type, whatever the format and the spelling."""
    if not is_text(column) and (pa.types.is_nested(column.type) or "binary" in str(column.type)):
        raise ValueError(f"Column {name!r} holds {column.type}, not numbers, dates or labels. Pass --drop {name!r}.")
    if as_labels:
        return SpelledColumn(name, column, context).labels(stated=True)
    values = _plain_values(name, column, context) if is_text(column) else _typed_values(column, context)
    if as_numbers and not (isinstance(values, np.ndarray) and values.dtype.kind in "if"):
        values = SpelledColumn(name, column, context).numbers()
    if values is None:
        values = SpelledColumn(name, column, context).read(may_be_codes=not is_time)
    if isinstance(values, pd.arrays.BooleanArray):
        return values if values.isna().any() else values.to_numpy(dtype=bool)
    if isinstance(values, np.ndarray) and values.dtype.kind in "if":
        if is_text(column) and context.separator and not context.options.decimal:
            _check_not_thousands(name, column, values, context)
        if context.missing_numbers and (is_missing := np.isin(values, context.missing_numbers)).any():
            values = np.where(is_missing, np.nan, values)
        if values.dtype.kind == "f" and values[0].is_integer() and _are_exact_integers(values):
            return values.astype(np.int64)
    return values


def _plain_values(name: str, column: pa.ChunkedArray, context: Context) -> np.ndarray | None:
    if context.decimal == "." and not context.stated_missing and (numbers := _cast(column, _FLOAT)) is not None:
        return None if _may_be_codes(column, numbers) else numbers
    cells = pc.ascii_trim_whitespace(column)
    cells = pc.if_else(pc.is_in(cells, context.markers), pa.scalar(None, cells.type), cells)
    if context.decimal == "." or not _contains(cells, "."):
        has_comma = context.decimal == "," and _contains(cells, ",")
        if (numbers := _cast(pc.replace_substring(cells, ",", ".") if has_comma else cells, _FLOAT)) is not None:
            if has_comma:
                context.note_decimal_comma(name)
            return None if _may_be_codes(cells, numbers) else numbers
    if (moments := _cast(cells, _TIMESTAMP)) is not None:
        context.note_dates(name)
    return moments


def _cast(cells: pa.ChunkedArray, to: pc.CastOptions) -> np.ndarray | None:
    try:
        if len(cells) > _TRIAL_ROWS:  # A cast that fails is slow, so let it fail early.
            pc.call_function("cast", [cells.slice(0, _TRIAL_ROWS)], to)
        return np.asarray(pc.call_function("cast", [cells], to).to_numpy())
    except pa.ArrowInvalid:
        return None


def _may_be_codes(cells: pa.ChunkedArray, numbers: np.ndarray) -> bool:
    if numbers[0] != np.floor(numbers[0]) and not np.isnan(numbers[0]):
        return False
    may_be_padded = pc.starts_with(cells, "0").to_numpy().astype(bool) & (numbers == np.floor(numbers))
    may_be_padded &= pc.binary_length(cells).to_numpy() > 1
    if may_be_padded.any() and pc.any(pc.ascii_is_decimal(cells.filter(may_be_padded))).as_py():
        return True
    return bool((numbers >= LARGEST_EXACT).any())


def _check_not_thousands(name: str, column: pa.ChunkedArray, numbers: np.ndarray, context: Context) -> None:
    """Refuse a column such as 955, 1.046, 1.360, whose mark is a decimal one elsewhere in the file but hardly here."""
    if not 100 <= np.fmax.reduce(numbers) < 1000:
        return
    has_fraction = numbers > np.floor(numbers)
    if not has_fraction.any() or has_fraction[numbers >= 100].all():
        return
    known = ~np.isnan(numbers)
    cells, sizes = pc.ascii_trim_whitespace(column.filter(known)), np.abs(numbers[known])
    is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-")).to_numpy()
    marked = cells.filter(~is_bare)
    if is_bare.all() or not is_bare.any() or not pc.all(pc.match_substring_regex(marked, _GROUPED)).as_py():
        return
    # Whatever writes 1.360 for a fraction would write 955.000 too.
    if pc.any(pc.ends_with(marked, "0")).as_py() or np.median(sizes[is_bare]) > sizes[~is_bare].max():
        line = context.lines[known][~is_bare][0]
        raise ValueError(
            f"Column {name!r} has {marked[0].as_py()!r} on line {line} among whole numbers, so the mark may separate "
            "thousands. Pass --decimal . or --decimal , to name the decimal mark."
        )


def _contains(cells: pa.ChunkedArray, text: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, text)).as_py())


def _are_exact_integers(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all() and np.abs(values).max() < LARGEST_EXACT)


def _typed_values(column: pa.ChunkedArray, context: Context) -> Any:
    """The values of a Parquet column, or None if they are best read from their text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        categories = column.to_pandas().array.remove_unused_categories()
        return categories.remove_categories(
            [level for level in categories.categories if str(level) in context.stated_missing]
        )
    if pa.types.is_integer(kind) and kind != pa.uint64() and not column.null_count:
        return column.to_numpy().astype(np.int64, copy=False)
    if pa.types.is_floating(kind):
        return column.to_numpy().astype(float, copy=False)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column.to_numpy().astype("datetime64[us]")
    if pa.types.is_duration(kind):
        return column.to_numpy().astype("timedelta64[us]")
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        digits = column.cast(pa.string())
        numbers = digits.cast(pa.float64()).to_numpy()
        return None if _may_be_codes(digits, numbers) else numbers
    return None
