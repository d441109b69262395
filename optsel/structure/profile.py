"""Rows as points on one bounded scale, and the columns that might label them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from optsel.data.table import Kind, Table, as_numbers, kind_of

_MOST_COLUMNS, _SAMPLED_ROWS = 1024, 256
_BOUND = 3  # In deviations, so that no one cell carries a distance.
_QUARTILES_PER_DEVIATION = 1.35
_FEWEST_FINE_VALUES = 12


@dataclass(frozen=True)
class Profile:
    """`columns` are positions in the table. A fine one has many values, so that two rows seldom agree on it."""

    table: Table
    columns: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    is_fine: np.ndarray

    @classmethod
    def of(cls, table: Table, rng: np.random.Generator) -> Profile:
        columns = some_of(len(table.names), _MOST_COLUMNS, rng)
        sample = table.cells(some_of(len(table.values), _SAMPLED_ROWS, rng), columns).astype(float)
        sample = np.sort(np.where(np.isfinite(sample), sample, np.nan), axis=0)
        last = np.maximum(np.isfinite(sample).sum(axis=0) - 1, 0)
        low, centre, high = np.take_along_axis(sample, np.outer([0.25, 0.5, 0.75], last).astype(int), axis=0)
        n_values = 1 + (np.diff(sample, axis=0) > 0).sum(axis=0)
        spread = np.sqrt(np.square(np.nan_to_num(sample - centre)).mean(axis=0))
        scale = np.where(high > low, (high - low) / _QUARTILES_PER_DEVIATION, spread)
        # A copy is often given a record number of its own. Where most columns look so, they are measurements.
        is_serial = (n_values == len(sample)) & (sample == np.rint(sample)).all(axis=0)
        kept = (scale > 0) & np.isfinite(scale) & ~(is_serial & (is_serial.mean() <= 0.5))
        return cls(table, columns[kept], centre[kept], scale[kept], n_values[kept] >= _FEWEST_FINE_VALUES)

    def narrowed(self, kept: np.ndarray) -> Profile:
        return Profile(self.table, self.columns[kept], self.centre[kept], self.scale[kept], self.is_fine[kept])

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Rows by columns. A gap counts as the median."""
        z = (self.table.cells(rows, self.columns) - self.centre) / self.scale
        z = np.clip(np.where(np.isnan(z), 0, z), -1e9, 1e9)
        return np.asarray(z / (1 + np.abs(z) / _BOUND))


@dataclass(frozen=True)
class Label:
    """A column, or a level of the frame's index, whose `position` is then -1."""

    name: str
    position: int
    kind: Kind
    values: np.ndarray
    levels: pd.Index | None

    @classmethod
    def of_column(cls, table: Table, j: int) -> Label:
        return cls(table.names[j], j, table.kinds[j], table.values[:, j], table.encoding.levels.get(j))


def index_labels(table: Table) -> list[Label]:
    """A plain index of numbers is only the rows' order, unless it has a name."""
    if not isinstance(table.source, pd.DataFrame):
        return []
    labels, index = [], table.source.index
    for level in map(index.get_level_values, range(index.nlevels)):
        if level.name is None and level.dtype.kind in "iu" and index.nlevels == 1:
            continue
        column, levels = level.to_series(), None
        if (kind := kind_of(column)) in ("categorical", "ordinal"):
            codes, levels = pd.factorize(column)
            values = np.where(codes < 0, np.nan, codes)
        else:
            values = as_numbers(column, kind)
        labels.append(Label("the index" if level.name is None else str(level.name), -1, kind, values, levels))
    return labels


def some_of(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))
