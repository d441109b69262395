"""Rows as points on one bounded scale."""

from dataclasses import dataclass

import numpy as np

from optsel.data.table import Table

CHANCE = 0.001  # Of a false find by any one test, on a table whose rows are independent.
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
        quick = table.at_hand()
        sample = quick.cells(some_of(len(quick.values), _SAMPLED_ROWS, rng), columns).astype(float)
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


def some_of(count: int, most: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(count) if count <= most else np.sort(rng.choice(count, most, replace=False))
