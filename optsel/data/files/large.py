"""Files that are not read into a grid: the features of a large Parquet table, and of a wide LIBSVM one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from optsel.data.files.columns import read_column
from optsel.data.files.grid import Grid, is_text
from optsel.data.files.reading import Context, Notes, ReadOptions, Recipe, markers_by_column
from optsel.data.files.source import check_readable, format_of
from optsel.data.large.scanned import Scanned, is_too_large, scan
from optsel.data.limits import MAX_DENSE_CELLS
from optsel.data.table import KINDS_WITH_LEVELS, kind_of

# From a grid: its features, and how they were read.
type Interpreter = Callable[[Grid], tuple[pd.DataFrame, Recipe]]


@dataclass(frozen=True)
class LargeFile:
    """`roles` has every column's name, but only the cells of those that play a role.

    `features` takes the numbers of the rows that are kept, and gives X, and its recipe if that differs from the roles'.
    """

    roles: Grid
    features: Callable[[np.ndarray, Interpreter], tuple[Any, Recipe | None]]


def large_file(
    path: Path, target: str, roles: Collection[str], unused: Collection[str], options: ReadOptions, notes: Notes
) -> LargeFile | Grid | None:
    """None for a file to be read whole, or its grid if that had to be parsed to tell. `unused` are no features."""
    check_readable(path)
    if options.reshapes:
        return None
    if (file_format := format_of(path)) == "parquet":
        return _parquet(path, roles, notes)
    return _libsvm(path, target, roles, unused) if file_format == "libsvm" else None


def _libsvm(path: Path, target: str, roles: Collection[str], unused: Collection[str]) -> LargeFile | Grid:
    from optsel.data.files.formats import libsvm

    cells, labels = libsvm.load(path)
    if cells.shape[0] * cells.shape[1] <= MAX_DENSE_CELLS:
        return libsvm.as_grid(cells, labels, target, lambda name: True)

    def features(lines: np.ndarray, _: Interpreter) -> tuple[Any, None]:
        """A column is named by its place, so one that is left out stays there, empty."""
        kept = sparse.csr_array(cells[lines - 1])
        kept.data[np.isin([f"x{j}" for j in range(kept.shape[1])], list(unused))[kept.indices]] = 0
        return kept, None

    return LargeFile(libsvm.as_grid(cells, labels, target, roles.__contains__), features)


def _parquet(path: Path, roles: Collection[str], notes: Notes) -> LargeFile | None:
    from optsel.data.files.formats import parquet

    if not is_too_large(*(shape := parquet.shape_of(path))):
        return None
    dataset, rows = parquet.open_dataset(path), parquet.noted_rows(shape[0], notes)
    name_of = dict(zip(parquet.header_of(dataset.schema), dataset.schema.names))

    def features(lines: np.ndarray, interpret: Interpreter) -> tuple[Any, Recipe]:
        whole = Scanned.of(dataset, dataset.schema.names, lines - 1)
        X, recipe = interpret(parquet.as_grid(scan(dataset, whole.sample, whole.columns), dataset.schema, whole.sample))
        if set(X.columns) - name_of.keys():
            raise ValueError(
                f"{path} is too large to rename or split its columns. Write it with the columns as wanted."
            )
        reading = _AsSampled(dataset.schema, recipe, {name: kind_of(X[name]) for name in X.columns})
        found = replace(whole, columns=list(X.columns), convert=reading, fields=[name_of[name] for name in X.columns])
        found.kept("frame", X.copy)  # In one block.
        return found, recipe

    named = [name for tidied, name in name_of.items() if tidied in roles]
    return LargeFile(parquet.as_grid(scan(dataset, rows, named), dataset.schema, rows), features)


@dataclass(frozen=True)
class _AsSampled:
    """Reads more rows as the sample was read."""

    schema: pa.Schema
    recipe: Recipe
    kinds: dict[str, str]

    def __call__(self, table: pa.Table) -> pd.DataFrame:
        from optsel.data.files.formats import parquet

        grid, options = parquet.as_grid(table, self.schema, np.arange(len(table))), ReadOptions(**self.recipe.options)
        (shared, own), columns = markers_by_column(options.missing, grid.header), {}
        for at in map(self.schema.names.index, table.column_names):
            name, cells = grid.header[at], grid.columns[at]
            stated = replace(options, missing=shared + own.get(at, []))
            context = Context(stated, Notes(), grid.lines, None, self.recipe.decimal, dict(self.recipe.date_orders))
            has_labels = self.kinds[name] in KINDS_WITH_LEVELS and (is_text(cells) or name in options.categorical)
            as_numbers = self.kinds[name] == "numeric"
            columns[name] = read_column(
                name, cells, context, as_labels=has_labels, as_numbers=as_numbers, is_time=False
            )
        return pd.DataFrame(columns, copy=False)
