"""Any table a user brings, as one float matrix plus what is needed to read it back."""

import contextlib
import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from sklearn.utils import check_array

from optsel.data.large.lazy_cells import LazyCells, SparseCells
from optsel.data.large.scanned import Scanned
from optsel.data.limits import MAX_DENSE_CELLS, MAX_LOADED_CELLS, check_shape
from optsel.data.names import listed
from optsel.data.periods import ISO, date_forms, seconds_of
from optsel.data.texts import FEWEST_ROWS_WORDED, MOST_LEVELS, WordCounts, check_length, count_words, is_free_text

type Kind = Literal["numeric", "boolean", "ordinal", "categorical", "date", "text"]
type Positions = Sequence[int] | np.ndarray

UNORDERED_KINDS = ("categorical", "text")
KINDS_WITH_LEVELS = ("ordinal", *UNORDERED_KINDS)

_WIDE, _MOST_CELLS_JOINED = 100, 5_000_000
FEWEST_ROWS_NAMED = 3  # With two, each could work out the other's outcome.
FEWEST_ROWS_KEPT = {"categorical": FEWEST_ROWS_NAMED, "text": FEWEST_ROWS_WORDED}
_CELLS_PER_BLOCK = 500_000
_MOST_NUMBERED_LABELS, _MOST_KINDS_OF_STRAY_TEXT, _LABELS_TRIED_FIRST = 20, 3, 100
_OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "empty"), "numeric"),
    **dict.fromkeys(("datetime", "datetime64", "date", "timedelta", "timedelta64", "period"), "date"),
    "boolean": "boolean",
}


class Encoded(np.ndarray):
    """Cells as a model's encoding gives them. The model takes them as they are."""


@dataclass(frozen=True)
class Clock:
    """Of a column of dates: its time zone, and how it is written where it is text."""

    zone: str = "UTC"
    form: str = ISO


@dataclass(frozen=True)
class Encoding:
    """How columns become numbers. By position, `levels` lists the categories or texts of each column that has them.

    `clocks` holds the dates that are moments, and not durations. An earlier release's encoding has none.
    """

    kinds: tuple[Kind, ...]
    levels: dict[int, pd.Index]
    clocks: dict[int, Clock] | None = None

    @classmethod
    def learn(cls, X: Any) -> Encoding:
        if _is_numeric_array(X):
            return cls(("boolean" if X.dtype == bool else "numeric",) * X.shape[1], {})
        frame = as_pandas(X)
        kinds: list[Kind] = ["numeric"] * frame.shape[1]
        levels: dict[int, pd.Index] = {}
        clocks: dict[int, Clock] = {}
        for j in (j for j, dtype in enumerate(frame.dtypes) if not _is_plain_number(dtype)):
            kinds[j], own, clock = _reading(frame.iloc[:, j])
            levels |= {} if own is None else {j: own}
            clocks |= {} if clock is None else {j: clock}
        return cls(tuple(kinds), levels, clocks)

    def clock(self, column: int) -> Clock:
        return (self.clocks or {}).get(column, Clock())

    @property
    def categories(self) -> dict[int, pd.Index]:
        """The levels of the columns that are not text. In those, a new value says nothing."""
        return {j: own for j, own in self.levels.items() if self.kinds[j] != "text"}

    @property
    def dates_and_texts(self) -> list[int]:
        return sorted([*(self.clocks or ()), *self.levels.keys() - self.categories.keys()])

    def with_levels_of(self, X: Any) -> Encoding:
        """The same kinds, for other rows."""
        frame = as_pandas(X)
        have_levels = [j for j, kind in enumerate(self.kinds) if kind in KINDS_WITH_LEVELS]
        return replace(self, levels={j: _levels(frame.iloc[:, j]) for j in have_levels})

    def of_columns(self, positions: Sequence[int]) -> Encoding:
        levels = {at: self.levels[j] for at, j in enumerate(positions) if j in self.levels}
        clocks = {at: self.clock(j) for at, j in enumerate(positions) if j in (self.clocks or ())}
        return Encoding(tuple(self.kinds[j] for j in positions), levels, clocks)

    def with_texts_of(self, X: Any) -> Encoding:
        """A new text still has words, so each gets a code after those that are known."""
        levels = dict(self.levels)
        for j in (j for j in levels if self.kinds[j] == "text"):
            column = as_pandas(take(X, columns=[j])).iloc[:, 0]
            texts = _factorized(column)[1]
            check_length(str(column.name), texts)
            levels[j] = levels[j].append(texts[~texts.isin(levels[j])])
        return replace(self, levels=levels)

    def apply(self, X: Any) -> np.ndarray:
        """Floats, with NaN for missing values and unseen categories. May be a read-only view of X."""
        if isinstance(X, Encoded):
            return np.asarray(X)
        if _is_numeric_array(X) and not self.levels:
            dense = X.toarray() if sparse.issparse(X) else X
            return dense if dense.dtype in (np.float32, np.float64) else dense.astype(float)
        frame = as_pandas(X)
        dtypes = frame.dtypes.tolist()
        self._check_dates(frame, dtypes)
        plain = np.array([_is_plain_number(dtype) and j not in self.levels for j, dtype in enumerate(dtypes)])
        if plain.all():
            return frame.to_numpy(dtype=np.float32 if all(dtype == np.float32 for dtype in dtypes) else float)
        values = np.empty(frame.shape, order="F")
        values[:, plain] = frame.iloc[:, plain].to_numpy(dtype=float)
        for j in np.flatnonzero(~plain).tolist():
            values[:, j] = as_numbers(frame.iloc[:, j], self.kinds[j], self.levels.get(j), self.clock(j).form)
        return values

    def without_rare(self, values: np.ndarray) -> Encoding:
        """Less the categories and texts that hardly any of these encoded rows have. Those then count as missing."""
        levels = dict(self.levels)
        for j in (j for j in levels if self.kinds[j] in FEWEST_ROWS_KEPT):
            counts = np.bincount(values[~np.isnan(values[:, j]), j].astype(int), minlength=len(levels[j]))
            levels[j] = levels[j][counts >= FEWEST_ROWS_KEPT[self.kinds[j]]]
        return replace(self, levels=levels)

    def _check_dates(self, frame: pd.DataFrame, dtypes: list[Any]) -> None:
        """Either would pass for the other, with wild values."""
        for j, (kind, dtype) in enumerate(zip(self.kinds, dtypes)):
            is_wrong = dtype.kind in "iufb" if kind == "date" else kind in ("numeric", "boolean") and dtype.kind in "mM"
            if is_wrong and frame.iloc[:, j].notna().any():
                wanted = "dates" if kind == "date" else "numbers"
                raise ValueError(f"Column {frame.columns[j]!r} must hold {wanted}, as it did in training, not {dtype}.")


class ScannedCells(LazyCells):
    """A level that the sample lacks counts as missing."""

    def __init__(self, source: Scanned, encoding: Encoding) -> None:
        self._source, self._encoding, self.shape = source, encoding, source.shape

    def read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        source = self._source
        if len(columns) and (found := source.in_sample(rows)).min(initial=0) >= 0:
            return source.kept("values", lambda: self._encoding.apply(source.frame))[np.ix_(found, columns)]
        return np.array(self._encoding.of_columns(columns.tolist()).apply(source.take(rows, columns)), order="C")


@dataclass(frozen=True, eq=False)
class Table:
    """`values` is rows by columns and never written to. `source` keeps the user's dtypes for their estimator.

    Of a large sparse matrix or a dataset, `values` is no array, and only parts of it can be taken.
    """

    names: tuple[str, ...]
    encoding: Encoding
    values: Any
    source: Any

    @classmethod
    def of(cls, X: Any) -> Table:
        if isinstance(X, Scanned):
            sample = cls.of(X.frame)
            X.kept("values", lambda: sample.values)
            return cls(sample.names, sample.encoding, ScannedCells(X, sample.encoding), X)
        X = as_tabular(X)
        if X.shape[0] < 2:
            raise ValueError(f"X has {X.shape[0]} sample(s); selection needs more rows.")
        if X.shape[1] == 0:
            raise ValueError("X has no columns to select from.")
        check_shape(X.shape[0], X.shape[1], X.nnz if sparse.issparse(X) else None)
        table = cls.read(X, Encoding.learn(X))
        _check_text_columns(X, table.names, table.encoding)
        # A frame that was read from a file has a block for each column, and pandas takes rows block by block.
        is_worth_joining = isinstance(X, pd.DataFrame) and X.shape[1] > _WIDE and X.size <= _MOST_CELLS_JOINED
        return replace(table, source=X.copy()) if is_worth_joining else table

    @classmethod
    def read(cls, X: Any, encoding: Encoding) -> Table:
        names = column_names(X) or tuple(f"x{j}" for j in range(X.shape[1]))
        if sparse.issparse(X) and X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
            return cls(names, encoding, SparseCells(X), X)
        values = encoding.apply(X).view()
        values.flags.writeable = False
        return cls(names, encoding, values, X)

    def dense(self) -> Table:
        return replace(self, values=self.values[:]) if self.is_lazy else self

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.values, LazyCells)

    @property
    def sparse_cells(self) -> sparse.csc_array | None:
        return self.values.matrix if isinstance(self.values, SparseCells) else None

    @cached_property
    def is_at_hand(self) -> np.ndarray | None:
        """Which rows can be had with no scan of the dataset; None if all can."""
        return self.source.in_sample() >= 0 if isinstance(self.source, Scanned) else None

    @property
    def row_spacing(self) -> float:
        """How many of a dataset's rows there are for each of these."""
        return float(np.ptp(self.source.rows) + 1) / len(self.source) if isinstance(self.source, Scanned) else 1.0

    def at_hand(self) -> Table:
        if self.is_at_hand is None:
            return self
        if self.is_at_hand.sum() < len(self.source.sample):
            return self.rows(np.flatnonzero(self.is_at_hand))
        frame = self.source.frame
        return Table(self.names, self.encoding, self.source.kept("values", lambda: self.encoding.apply(frame)), frame)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return self.encoding.kinds

    @cached_property
    def categorical(self) -> np.ndarray:
        """Which columns hold codes that have no order."""
        return np.array([kind in UNORDERED_KINDS for kind in self.kinds])

    @cached_property
    def _word_counts(self) -> dict[int, WordCounts]:
        return {}

    def words(self, column: int, rows: np.ndarray) -> WordCounts:
        """Of these rows of a column of text."""
        texts = self.encoding.levels[column]
        if column not in self._word_counts:
            self._word_counts[column] = count_words(texts)
        has, words = self._word_counts[column]
        return WordCounts(has[np.fmin(self.values[rows, column], len(texts)).astype(int)], words)

    def rows(self, index: np.ndarray) -> Table:
        if isinstance(self.values, SparseCells):
            return replace(Table.read(self.source[index], self.encoding), names=self.names)
        if not isinstance(self.source, Scanned):
            return Table(self.names, self.encoding, self.values[index], take(self.source, rows=index))
        if len(index) * len(self.names) <= MAX_LOADED_CELLS // 2 or self.source.in_sample(index).min() >= 0:
            return self.part(index, list(range(len(self.names))))
        source = self.source.some_rows(index)
        return Table(self.names, self.encoding, ScannedCells(source, self.encoding), source)

    def pooled(self) -> Table:
        """As a model may keep it: a rare category's name, beside its effect, would tell of single rows."""
        if not self.categorical.any():
            return self
        encoding = self.encoding.without_rare(self.values)
        return Table(self.names, encoding, encoding.apply(self.source), self.source)

    def columns(self, positions: list[int]) -> Table:
        return self.part(None, positions)

    def part(self, rows: np.ndarray | None, positions: list[int]) -> Table:
        encoding, source = self.encoding.of_columns(positions), take(self.source, rows, positions)
        if isinstance(self.source, Scanned) and positions:  # These rows may have levels that the sample lacks.
            unordered = (j for j, kind in enumerate(encoding.kinds) if kind in UNORDERED_KINDS)
            encoding = replace(encoding, levels=encoding.levels | {j: _levels(source.iloc[:, j]) for j in unordered})
            values = encoding.apply(source)
        else:
            values = self.values[:, positions] if rows is None else self.cells(rows, positions)
        return Table(tuple(self.names[j] for j in positions), encoding, values, source)

    def cells(self, rows: np.ndarray, columns: Positions) -> np.ndarray:
        if isinstance(self.values, LazyCells):
            return self.values.read(rows, np.asarray(columns, int))
        if self.values.flags.f_contiguous and len(self.values) < 4 * len(rows):
            return np.ascontiguousarray(self.values[:, columns][rows])  # Whole columns are one block each.
        return np.asarray(self.values[np.ix_(rows, np.asarray(columns, int))])


def _check_text_columns(X: Any, names: tuple[str, ...], encoding: Encoding) -> None:
    """Refuse a quantity that is held as text: as a category, it would pass for noise."""
    for j, levels in encoding.levels.items():
        if len(levels) <= _MOST_NUMBERED_LABELS:
            continue
        first = levels[:: 1 + len(levels) // _LABELS_TRIED_FIRST]
        if pd.to_numeric(first, errors="coerce").isna().sum() > _MOST_KINDS_OF_STRAY_TEXT:
            continue
        is_category = isinstance(as_pandas(take(X, columns=[j])).dtypes.iloc[0], pd.CategoricalDtype)
        if is_category or levels.astype(str).str.match(r"0\d").any():
            continue
        numbers = pd.to_numeric(levels, errors="coerce")
        strays = [repr(label) for label in levels[numbers.isna()]]
        is_measured = 2 * len(levels) > X.shape[0] and (numbers.dropna() % 1 != 0).any()
        if len(strays) <= _MOST_KINDS_OF_STRAY_TEXT and (strays or is_measured):
            among = f", with {listed(strays)} among them" if strays else ""
            raise ValueError(
                f"Column {names[j]!r} holds numbers as text{among}. Convert it with "
                'pd.to_numeric(column, errors="coerce"), or with .astype("category") if they are labels.'
            )


def blocks(n_items: int, cells_each: int) -> list[slice]:
    """Slices whose temporary arrays stay small."""
    size = max(1, _CELLS_PER_BLOCK // max(1, cells_each))
    return [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]


def is_polars(X: Any) -> bool:
    return type(X).__module__.startswith("polars.")


def as_tabular(X: Any) -> Any:
    """A pandas or polars frame, a CSR matrix or a two-dimensional array, copied only if it is none of them."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # scikit-learn's check takes longer than a prediction.
    if isinstance(X, (pd.DataFrame, Encoded, Scanned)) or (is_polars(X) and hasattr(X, "get_columns")):
        return X
    if not hasattr(X, "shape") and np.asarray(X).dtype.kind in "US":
        X = np.asarray(X, dtype=object)  # Rows that mix numbers and text would turn every number into text.
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def column_names(X: Any) -> tuple[str, ...] | None:
    """The frame's column names as text, or None where columns are only numbered."""
    labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else getattr(X, "columns", None)
    if labels is None or labels == list(range(X.shape[1])):
        return None
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = [repr(name) for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"Column names must be unique, but these repeat: {listed(repeated)}.")
    return names


def take(X: Any, rows: np.ndarray | None = None, columns: Positions | None = None) -> Any:
    """Rows and columns by position, in the container and dtypes of X."""
    if isinstance(X, Scanned):
        return X.take(rows, columns)
    if columns is not None:
        picked = np.asarray(columns, dtype=int)
        if isinstance(X, np.ndarray):
            return X[:, picked] if rows is None else X[np.ix_(rows, picked)]
        if is_polars(X) and not len(picked):  # It would lose its rows with its last column.
            return type(X)(height=len(X) if rows is None else len(rows))
        X = X.take(picked, axis=1) if isinstance(X, pd.DataFrame) else X[:, picked.tolist()]
    if rows is not None:
        X = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
    return X


def gathered(X: Any, rows: np.ndarray) -> Any:
    """A table like X whose cell (i, j) comes from row `rows[i, j]` of the same column."""
    if isinstance(X, pd.DataFrame):
        return (
            pd.DataFrame({j: X.iloc[:, j].array.take(own) for j, own in enumerate(rows.T)})
            .astype(dict(enumerate(X.dtypes)))
            .set_axis(X.columns, axis=1)
        )
    if is_polars(X):
        return type(X)([column[own] for column, own in zip(X.get_columns(), rows.T)])
    cells = X[rows, np.arange(X.shape[1])]
    return type(X)(cells) if sparse.issparse(X) else cells


def kind_of(column: pd.Series) -> Kind:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return "ordinal" if dtype.ordered else "categorical"
    if types.is_complex_dtype(dtype):
        raise ValueError(f"Complex data not supported: column {column.name!r}.")
    if types.is_bool_dtype(dtype):
        return "boolean"
    if types.is_numeric_dtype(dtype):
        return "numeric"
    if dtype.kind in "mM":
        return "date"
    return _OBJECT_KINDS.get(types.infer_dtype(column.dropna()), "categorical")


def _reading(column: pd.Series) -> tuple[Kind, pd.Index | None, Clock | None]:
    """Its kind, with its levels or its clock. A category of many levels may be dates or free text."""
    kind = kind_of(column)
    if kind == "date":
        return kind, None, None if _are_durations(column) else Clock(_zone(column))
    if kind not in ("ordinal", "categorical"):
        return kind, None, None
    levels = _levels(column)
    if kind == "categorical" and len(levels) > MOST_LEVELS:
        if not isinstance(column.dtype, pd.CategoricalDtype) and len(forms := date_forms(levels)) == 1:
            return "date", None, Clock(form=forms[0])
        if is_free_text(str(column.name), levels):
            check_length(str(column.name), levels)
            return "text", levels, None
    return kind, levels, None


def _are_durations(column: pd.Series) -> bool:
    return column.dtype.kind == "m" or str(types.infer_dtype(column.dropna())).startswith("timedelta")


def _zone(column: pd.Series) -> str:
    """Its name, or else its offset."""
    first = next(iter(column.dropna()), None)
    if getattr(first, "tzinfo", None) is None:
        return "UTC"
    return str(getattr(first.tzinfo, "key", None) or datetime.timezone(first.utcoffset()))  # type: ignore[union-attr]


def as_numbers(column: pd.Series, kind: Kind, levels: pd.Index | None = None, form: str = ISO) -> np.ndarray:
    if levels is not None:
        codes, labels = _factorized(column)
        recoded = np.append(_level_codes(labels, levels), -1)[codes]
        return np.where(recoded < 0, np.nan, recoded)
    if kind == "date":
        return _seconds(column, form)
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} must hold numbers, as it did in training ({error}).") from None


def _level_codes(labels: pd.Index, levels: pd.Index) -> np.ndarray:
    """-1 for an unseen label. 3, 3.0 and "3" are one level, since saving and loading turns each into the others."""
    codes = levels.get_indexer(labels)
    if (codes < 0).any():
        by_text = {str(level).removesuffix(".0"): code for code, level in enumerate(levels)}
        codes[codes < 0] = [by_text.get(str(label).removesuffix(".0"), -1) for label in labels[codes < 0]]
    return np.asarray(codes)


def _seconds(column: pd.Series, form: str) -> np.ndarray:
    if _are_durations(column):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    if types.infer_dtype(column.dropna()) == "period":
        column = pd.Series(pd.PeriodIndex(column).to_timestamp())
    for each in dict.fromkeys([form, ISO]):  # In any other, day and month could be swapped.
        with contextlib.suppress(ValueError):
            return seconds_of(pd.to_datetime(column, utc=True, format=each))
    raise ValueError(
        f"Column {column.name!r} must hold dates, as it did in training. Convert its text with pd.to_datetime, "
        "or write it as 2024-12-31."
    )


def _factorized(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        codes, labels = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {column.name!r} holds lists or other containers; each argument must be a string or a number."
        ) from error
    return codes, pd.Index(list(labels), dtype=object, tupleize_cols=False)


def _levels(column: pd.Series) -> pd.Index:
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    # Sorted, so that codes depend neither on the order of rows nor on the dtype that holds the text.
    labels = list(column.cat.categories) if ordered else sorted(_factorized(column)[1], key=str)
    return pd.Index(labels, dtype=object, tupleize_cols=False)


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf"


def _is_numeric_array(X: Any) -> bool:
    return not hasattr(X, "columns") and X.dtype.kind in "biuf"


def as_pandas(X: Any) -> pd.DataFrame:
    if is_polars(X):
        return X.to_pandas()
    return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
