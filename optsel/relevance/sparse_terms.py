"""A sparse table's columns as terms that are as sparse: whether a cell is filled, and its size among those that are."""

import numpy as np
from scipy import sparse

_LARGEST = 1e100


def sparse_terms(cells: sparse.csc_array) -> list[tuple[sparse.csr_array, np.ndarray]]:
    """Each is columns by rows, with every column's sum of squares about its mean. A gap counts as filled."""
    (n_rows, n_columns), counts = cells.shape, np.diff(cells.indptr)
    owner = np.repeat(np.arange(n_columns), counts)

    def means(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.bincount(owner, values, n_columns) / np.maximum(counts, 1))[owner]

    values = np.nan_to_num(cells.data.astype(float)).clip(-_LARGEST, _LARGEST)
    sizes = np.arcsinh(values / (means(np.abs(values)) + np.finfo(float).tiny))  # So that no one cell carries it.
    sizes = (sizes - means(sizes)).round(9)
    return [
        (sparse.csr_array((own.astype(np.float32), cells.indices, cells.indptr), cells.shape[::-1]), squares)
        for own, squares in (
            (np.ones(len(owner)), counts * (1 - counts / n_rows)),
            (sizes, np.bincount(owner, sizes * sizes, n_columns)),
        )
    ]
