"""A LIBSVM file: on each line a label, then `index:value` for every cell that is not 0."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.datasets import load_svmlight_file

from optsel.data.files.grid import Grid, unread
from optsel.data.files.source import open_bytes
from optsel.data.limits import MAX_DENSIFIED_CELLS, check_limit, check_shape


def read_grid(path: Path, target: str, *_: object) -> Grid:
    return as_grid(*load(path), target, lambda name: True)


def load(path: Path) -> tuple[Any, np.ndarray]:
    with open_bytes(path) as file:
        try:
            cells, labels = load_svmlight_file(file, zero_based=True)
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as LIBSVM ({error}). Mend it, or export it as CSV.") from None
    check_shape(len(labels), cells.shape[1], cells.nnz)
    return cells, labels


def as_grid(cells: Any, labels: np.ndarray, target: str, is_read: Callable[[str], bool]) -> Grid:
    """The file names nothing. Index 7 becomes the column x7, and the label takes the target's name."""
    indices = range(0 if cells[:, [0]].nnz else 1, cells.shape[1])
    read = [index for index in indices if is_read(f"x{index}")]
    check_limit(len(labels) * len(read), MAX_DENSIFIED_CELLS, "cells of a sparse matrix", "Drop rare columns first.")
    dense = dict(zip(read, (pa.chunked_array([column]) for column in cells[:, read].T.toarray(order="C"))))
    label, blank = "label" if re.fullmatch(r"|x\d+", target) else target, unread(len(labels))
    header = [label, *(f"x{index}" for index in indices)]
    columns = [pa.chunked_array([labels]), *(dense.get(index, blank) for index in indices)]
    return Grid(header, columns, np.arange(len(labels)) + 1, omits_zeros=True)
