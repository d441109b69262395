"""Stand-ins for a table's array of floats. Only what is indexed becomes dense."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse


class LazyCells(ABC):
    shape: tuple[int, int]

    @abstractmethod
    def read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """These rows by these columns."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        """As NumPy does for a position, a slice or a vector on each axis, but two vectors give all their crossings."""
        parts = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.asarray(part, int)
            for part, size in zip(parts, self.shape)
        )
        return self.read(rows.ravel(), columns.ravel()).reshape(rows.shape + columns.shape)


class SparseCells(LazyCells):
    def __init__(self, matrix: Any) -> None:
        self._given, self.shape = matrix, matrix.shape

    @cached_property
    def matrix(self) -> sparse.csc_array:
        """With no entry twice, and no stored 0."""
        matrix = sparse.csc_array(self._given, dtype=np.result_type(self._given.dtype, np.float32), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def read(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.asarray(self.matrix[:, columns][rows].toarray(order="C"))

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseCells, (self._given,)
