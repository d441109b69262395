"""An Arrow dataset that is too large to load. A sample of its rows is kept at hand, and others are read when needed."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from threading import RLock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from optsel.data.limits import MAX_LOADED_CELLS, MAX_SCANNED_ROWS, check_shape
from optsel.data.names import positions

# The sample at hand serves the filter, the ranking and the trials.
_CELLS_AT_HAND, _FEWEST_ROWS_AT_HAND = 20_000_000, 20_000
# The scanner reads ahead without bound, so it gets only a few columns at a time.
_CELLS_PER_SCAN = 10_000_000

type Converter = Callable[[pa.Table], pd.DataFrame]


def is_dataset(X: Any) -> bool:
    return "pyarrow.dataset" in sys.modules and isinstance(X, sys.modules["pyarrow.dataset"].Dataset)


def is_too_large(n_rows: int, n_columns: int) -> bool:
    return n_rows * n_columns > MAX_LOADED_CELLS and n_rows > 2 * _FEWEST_ROWS_AT_HAND


def drawn_rows(n_rows: int, most: int | None = None) -> np.ndarray:
    """From all over the dataset, since its files may be sorted by anything."""
    if n_rows <= (most := most or MAX_SCANNED_ROWS):
        return np.arange(n_rows)
    # One from each of as many stretches, which takes no array as long as the dataset.
    edges = np.arange(most + 1) * n_rows // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def scan(dataset: Any, rows: np.ndarray, names: Sequence[str]) -> pa.Table:
    """`rows` ascend."""
    found: dict[str, pa.ChunkedArray] = {}
    for block in batched(names, max(1, _CELLS_PER_SCAN // int(rows[-1] + 1)) if len(rows) else len(names) or 1):
        parts, start = [], 0
        scanner = dataset.scanner(columns=list(block), use_threads=False)
        for batch in scanner.to_batches():
            own = rows[slice(*np.searchsorted(rows, [start, start + len(batch)]))] - start
            parts.append(batch if len(own) == len(batch) else batch.take(own))
            start += len(batch)
        found |= dict(zip(block, pa.Table.from_batches(parts, scanner.projected_schema).columns))
        if len(found[block[0]]) < len(rows):
            raise OSError("The dataset has lost rows since it was opened. Run again once its files are at rest.")
    return pa.table(found)


def as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(date_as_object=False, use_threads=False)


@dataclass(frozen=True, eq=False)
class Scanned:
    """Stands in for a frame of these `columns`. `rows` and `sample` hold places in the dataset.

    `fields` are the columns' names there, and `convert` turns what is read into the frame.
    """

    dataset: Any
    columns: list[str]
    rows: np.ndarray
    sample: np.ndarray
    fields: list[str]
    convert: Converter = as_frame
    _kept: dict[str, Any] = field(default_factory=lambda: {"lock": RLock()})

    @classmethod
    def of(cls, dataset: Any, columns: list[str], rows: np.ndarray) -> Scanned:
        n_sampled = max(_FEWEST_ROWS_AT_HAND, _CELLS_AT_HAND // len(columns))
        check_shape(min(n_sampled, len(rows)), len(columns))
        return cls(dataset, columns, rows, rows[drawn_rows(len(rows), n_sampled)], columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """Each worker reads for itself."""
        return Scanned, (self.dataset, self.columns, self.rows, self.sample, self.fields, self.convert)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def __len__(self) -> int:
        return len(self.rows)

    def kept[Result](self, key: str, compute: Callable[[], Result]) -> Result:
        """Once for the dataset, whichever of its rows this stands for."""
        with self._kept["lock"]:
            if key not in self._kept:
                self._kept[key] = compute()
        return self._kept[key]  # type: ignore[no-any-return]

    @property
    def frame(self) -> pd.DataFrame:
        """Of the sample."""
        return self.kept("frame", lambda: self._read(self.sample, self.fields))

    def in_sample(self, rows: np.ndarray | None = None) -> np.ndarray:
        """For each row, its place in the sample, or -1."""
        places = self.rows if rows is None else self.rows[rows]
        found = np.searchsorted(self.sample, places).clip(max=len(self.sample) - 1)
        return np.where(self.sample[found] == places, found, -1)

    def some_rows(self, index: np.ndarray) -> Scanned:
        return replace(self, rows=self.rows[index])

    def take(self, rows: np.ndarray | None, columns: Sequence[int] | np.ndarray | None) -> pd.DataFrame:
        picked = np.arange(len(self.columns)) if columns is None else np.asarray(columns, int)
        if not len(picked):
            return pd.DataFrame(index=range(len(self.rows if rows is None else rows)))
        if (found := self.in_sample(rows)).min(initial=0) >= 0:
            return self.frame.iloc[found, picked].reset_index(drop=True)
        return self._read(self.rows if rows is None else self.rows[rows], [self.fields[j] for j in picked])

    def _read(self, places: np.ndarray, names: list[str]) -> pd.DataFrame:
        if (np.diff(places) > 0).all():
            frame = self.convert(scan(self.dataset, places, names))
        else:
            ascending, back = np.unique(places, return_inverse=True)
            frame = self.convert(scan(self.dataset, ascending, names).take(back))
        pa.default_memory_pool().release_unused()
        return frame

    def stamp(self) -> list[Any]:
        """What changes when a file does, beyond the sample."""
        files = self.dataset.filesystem.get_file_info(self.dataset.files) if hasattr(self.dataset, "files") else []
        return [self.rows, [(file.size, file.mtime_ns) for file in files]]


def opened(X: Any, y: Any, by_row: dict[str, Any], only: Sequence[Any] = ()) -> tuple[Any, Any, dict[str, Any]]:
    """With a dataset as X, `y` and the others may name its columns, which then leave X. Any other X stays as it is.

    With `only`, just those columns are loaded.
    """
    if not is_dataset(X):
        return X, y, by_row
    names, rows = X.schema.names, drawn_rows(n_rows := X.count_rows())
    taken = [name for name in (X.schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]
    taken += [name for role, given in ({"y": y} | by_row).items() for name in _columns_named(X, given, role)]
    y, by_row = on_drawn_rows(X, y, "y"), {role: on_drawn_rows(X, given, role) for role, given in by_row.items()}
    columns = [name for name in names if (name in only if only else name not in taken)]
    if not only and is_too_large(n_rows, len(columns)):
        return Scanned.of(X, columns, rows), y, by_row
    return as_frame(scan(X, rows, columns)) if columns else np.empty((len(rows), 0)), y, by_row


def on_drawn_rows(X: Any, given: Any, role: str) -> Any:
    """A value for each row of a dataset, or the name of its column, as values for the rows that take part."""
    if not is_dataset(X) or given is None or given is False:
        return given
    rows = drawn_rows(n_rows := X.count_rows())
    if names := _columns_named(X, given, role):
        return as_frame(scan(X, rows, names)).squeeze(axis=1)
    if len(rows) == n_rows:
        return given
    if len(given) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but {role} has {len(given):,}: their lengths must be equal.")
    return given.iloc[rows] if hasattr(given, "iloc") else np.asarray(given)[rows]


def _columns_named(dataset: Any, given: Any, role: str) -> list[str]:
    is_pair = role == "y" and isinstance(given, list | tuple) and len(given) == 2 < dataset.count_rows()
    named = [given] if isinstance(given, str) else given if is_pair else []
    return [dataset.schema.names[at] for at in positions(named, dataset.schema.names, role)]


def named_columns(dataset: Any, names: Sequence[str]) -> pd.DataFrame:
    """On all its rows."""
    positions(names, dataset.schema.names, "The model")
    return as_frame(dataset.to_table(columns=list(names)).replace_schema_metadata())
