"""A Parquet file or a folder of them, as a grid that keeps its types, and what pandas noted about them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet

from optsel.data.files.grid import Grid, is_text, tidy, unread
from optsel.data.files.reading import Notes
from optsel.data.large.scanned import drawn_rows, scan
from optsel.data.limits import check_shape, check_unpacked

_SHORT_CELL = 100  # Bytes. Ordinary labels pack far better than other text.
_ROWS_PER_PART = 250_000


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Write or copy it again.") from None


def open_dataset(path: Path) -> Any:
    """Folders named as year=2024 give a column. A column that only some files have is empty in the others."""
    how = {"format": ds.ParquetFileFormat(coerce_int96_timestamp_unit="us"), "partitioning": "hive"}
    with _naming_damage(path):
        dataset = ds.dataset(path.resolve(), **how)
        own = [fragment.physical_schema for fragment in dataset.get_fragments()]
        folders = pa.schema(field for field in dataset.schema if field.name not in own[0].names)
        return ds.dataset(path.resolve(), pa.unify_schemas([*own, folders], promote_options="permissive"), **how)


def shape_of(path: Path) -> tuple[int, int]:
    with _naming_damage(path):
        if path.is_dir():
            dataset = open_dataset(path)
            return dataset.count_rows(), len(dataset.schema)
        about = pyarrow.parquet.read_metadata(path)
        return about.num_rows, about.num_columns


def read_grid(path: Path, *_: object) -> Grid:
    check_shape(*shape_of(path))
    with _naming_damage(path):
        table = open_dataset(path).to_table() if path.is_dir() else _whole_file(path)
    return as_grid(table, table.schema, np.arange(len(table)))


def noted_rows(n_rows: int, notes: Notes) -> np.ndarray:
    """Those that take part."""
    if len(rows := drawn_rows(n_rows)) < n_rows:
        notes.add(f"Drew {len(rows):,} of the {n_rows:,} rows, from all over the table.")
    return rows


def read_sample(path: Path, is_read: Callable[[str], bool], notes: Notes) -> Grid:
    """Some columns, on as many rows as a search would take."""
    dataset = open_dataset(path)
    with _naming_damage(path):
        rows = noted_rows(dataset.count_rows(), notes)
        return as_grid(scan(dataset, rows, _read_names(dataset.schema, is_read)), dataset.schema, rows)


def read_parts(path: Path, is_read: Callable[[str], bool]) -> Iterator[tuple[Grid, bool]]:
    """Some columns of all rows, a few row groups at a time, and whether that part is the last."""
    dataset, parts, start = open_dataset(path), [], 0
    names, n_rows = _read_names(dataset.schema, is_read), dataset.count_rows()
    with _naming_damage(path):
        for group in (group for file in dataset.get_fragments() for group in file.split_by_row_group()):
            parts.append(group.to_table(dataset.schema, columns=names))
            end = start + sum(map(len, parts))
            if end - start >= _ROWS_PER_PART or start < end == n_rows:
                yield as_grid(pa.concat_tables(parts), dataset.schema, np.arange(start, end)), end == n_rows
                parts, start = [], end


def _read_names(schema: pa.Schema, is_read: Callable[[str], bool]) -> list[str]:
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if is_read(tidy(name)) or name in index]


def _whole_file(path: Path) -> pa.Table:
    schema = pyarrow.parquet.read_schema(path)
    # Text is stored once for all rows that repeat it, so it is measured before it is spelled out.
    texts = [field.name for field in schema if is_text(field) and schema.names.count(field.name) == 1]
    with pyarrow.parquet.ParquetFile(path, read_dictionary=texts, coerce_int96_timestamp_unit="us") as file:
        table = file.read()
    check_unpacked(
        sum(map(_spelled_bytes, table.select(texts).columns)), path, spare=_SHORT_CELL * len(texts) * len(table)
    )
    names = table.column_names
    columns = [own.cast(pa.large_string()) if name in texts else own for name, own in zip(names, table.columns)]
    return pa.Table.from_arrays(columns, names, metadata=schema.metadata)


def header_of(schema: pa.Schema) -> list[str]:
    return list(map(tidy, schema.names))


def as_grid(table: pa.Table, schema: pa.Schema, rows: np.ndarray) -> Grid:
    """With every column of the `schema`. Those that the table lacks were not read."""
    noted, is_whole = schema.pandas_metadata or {}, table.column_names == schema.names
    categories = {
        entry["field_name"]: entry for entry in noted.get("columns", ()) if entry["pandas_type"] == "categorical"
    }
    read, blank = dict(zip(table.column_names, table.columns)), unread(len(rows))
    columns = table.columns if is_whole else [read.get(name, blank) for name in schema.names]
    for at, (name, column) in enumerate(zip(schema.names, columns)):
        if name in categories and name in read and not (pa.types.is_dictionary(column.type) or is_text(column)):
            dtype = pd.CategoricalDtype(ordered=categories[name]["metadata"]["ordered"])
            columns[at] = pa.chunked_array([pa.array(column.to_pandas(integer_object_nulls=True).astype(dtype))])
    index = [at for at, name in enumerate(schema.names) if name in noted.get("index_columns", ())]
    return Grid(header_of(schema), columns, rows + 1, index=index)


def _spelled_bytes(column: pa.ChunkedArray) -> int:
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)
