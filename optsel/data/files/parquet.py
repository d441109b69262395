"""A Parquet file, as a grid that keeps its types."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from optsel.data.files.grid import Grid, tidy
from optsel.data.limits import check_shape


def read_grid(path: Path, *_: object) -> Grid:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns)
            table = file.read()
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet ({error}). Write or copy it again.") from None
    return Grid([tidy(name) for name in table.column_names], table.columns, np.arange(table.num_rows) + 1)
