"""A LIBSVM file: on each line a label, then `index:value` for every cell that is not 0."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_svmlight_file

from optsel.data.files.grid import Grid
from optsel.data.files.source import open_bytes
from optsel.data.limits import MAX_SPARSE_CELLS, check_limit, check_shape


def read_grid(path: Path, target: str, *_: object) -> Grid:
    """The file names nothing. Index 7 becomes the column x7, and the label takes the target's name."""
    with open_bytes(path) as file:
        try:
            cells, labels = load_svmlight_file(file, zero_based=True)
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as LIBSVM ({error}). Mend it, or export it as CSV.") from None
    first = 0 if cells[:, [0]].nnz else 1
    check_shape(*cells.shape)
    check_limit(
        cells.shape[0] * cells.shape[1], MAX_SPARSE_CELLS, "cells of a sparse matrix", "Drop rare columns first."
    )
    label = "label" if re.fullmatch(r"|x\d+", target) else target
    header = [label, *(f"x{index}" for index in range(first, cells.shape[1]))]
    columns = [labels, *cells.T.toarray(order="C")[first:]]
    return Grid(
        header, [pa.chunked_array([column]) for column in columns], np.arange(len(labels)) + 1, omits_zeros=True
    )
