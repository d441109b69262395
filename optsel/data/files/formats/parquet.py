"""A Parquet file, as a grid that keeps its types, and what pandas noted about them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from optsel.data.files.grid import Grid, is_text, tidy
from optsel.data.limits import check_shape, check_unpacked

_SHORT_CELL = 100  # Bytes. Ordinary labels pack far better than other text.


def read_grid(path: Path, *_: object) -> Grid:
    try:
        schema, about = pyarrow.parquet.read_schema(path), pyarrow.parquet.read_metadata(path)
        check_shape(about.num_rows, about.num_columns)
        # Text is stored once for all rows that repeat it, so it is measured before it is spelled out.
        texts = [field.name for field in schema if is_text(field) and schema.names.count(field.name) == 1]
        with pyarrow.parquet.ParquetFile(path, read_dictionary=texts, coerce_int96_timestamp_unit="us") as file:
            table = file.read()
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Write or copy it again.") from None
    check_unpacked(
        sum(map(_spelled_bytes, table.select(texts).columns)), path, spare=_SHORT_CELL * len(texts) * len(table)
    )
    noted = schema.pandas_metadata or {}
    categories = {
        entry["field_name"]: entry for entry in noted.get("columns", ()) if entry["pandas_type"] == "categorical"
    }
    columns = []
    for name, column in zip(table.column_names, table.columns):
        if name in texts:
            column = column.cast(pa.large_string())
        elif name in categories and not pa.types.is_dictionary(column.type):
            dtype = pd.CategoricalDtype(ordered=categories[name]["metadata"]["ordered"])
            column = pa.chunked_array([pa.array(column.to_pandas(integer_object_nulls=True).astype(dtype))])
        columns.append(column)
    index = [at for at, name in enumerate(table.column_names) if name in noted.get("index_columns", ())]
    return Grid([tidy(name) for name in table.column_names], columns, np.arange(table.num_rows) + 1, index=index)


def _spelled_bytes(column: pa.ChunkedArray) -> int:
    return sum(pc.sum(pc.binary_length(part.dictionary).take(part.indices)).as_py() or 0 for part in column.chunks)
