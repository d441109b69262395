"""Reading a later file the way that a model's first one was read: the columns that it needs, as the same kinds."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from optsel.data.files.columns import read_column
from optsel.data.files.grid import Grid
from optsel.data.files.header import unique_names
from optsel.data.files.numerals import decimal_mark
from optsel.data.files.reader import raise_first, read_grid, sampled_cells, with_pairs_split
from optsel.data.files.reading import Context, Notes, ReadOptions, Recipe, markers_by_column
from optsel.data.files.reshaping import with_labels
from optsel.data.files.source import check_readable, format_of
from optsel.data.names import is_id_name, listed, nearest_hint
from optsel.data.table import kind_of

_WORDS = {"date": "dates", "boolean": "true and false"}


@dataclass(frozen=True, eq=False)
class Reread:
    """`identifiers` are the columns that label the rows, as the file has them."""

    table: pd.DataFrame
    identifiers: dict[str, pa.ChunkedArray]
    notes: list[str]


def reread(
    path: str | os.PathLike[str],
    recipe: Recipe,
    stated: Mapping[str, Any],
    needed: Mapping[str, str | None],
    optional: Mapping[str, str | None],
) -> Reread:
    """Columns come with their kinds, or None for any. `stated` holds options that replace the recipe's."""
    lists = {name: [*recipe.options.get(name, ()), *stated.get(name, ())] for name in ("missing", "numeric")}
    options, notes = ReadOptions(**{**recipe.options, **stated, **lists, "categorical": ()}), Notes()
    check_readable(Path(path).expanduser())
    if "sheet" not in stated and format_of(Path(path).expanduser()) != "workbook":
        options = replace(options, sheet=None)
    grid = read_grid(path, next(iter(needed)), options, notes, keeps_sparse=True)
    if options.labels is not None:
        labels = read_grid(options.labels, "", ReadOptions(), notes)
        grid = with_labels(grid, labels, {*needed, *optional}, notes)
    grid = with_pairs_split(grid, options, notes)[0]
    position_of = {name: at for at, name in enumerate(unique_names(grid.header, notes))}
    _require(needed, position_of, grid, path)

    decimal = options.decimal or decimal_mark(sampled_cells(grid), grid.separator, recipe.decimal)
    context = Context(options, notes, grid.lines, grid.separator, decimal, dict(recipe.date_orders))
    names = list(position_of)
    # A marker for a column that only the first file had does not matter here.
    markers = [marker for marker in options.missing if "=" not in marker or marker.rpartition("=")[0] in position_of]
    shared, own = markers_by_column(markers, names)
    columns, faults = {}, {}
    for name, kind in {**optional, **needed}.items():
        if (at := position_of.get(name)) is not None:
            its_context = replace(context, options=replace(options, missing=shared + own.get(at, [])))
            try:
                columns[name] = _as_kind(name, grid.columns[at], its_context, kind)
            except ValueError as fault:
                faults[name] = fault
    raise_first(faults)
    is_label = {*recipe.identifiers, *filter(is_id_name, names), *(names[at] for at in grid.index)}
    identifiers = {name: grid.columns[at] for name, at in position_of.items() if name in is_label}
    return Reread(pd.DataFrame(columns, copy=False), identifiers, notes.sentences())


def _require(needed: Mapping[str, Any], known: Mapping[str, int], grid: Grid, path: Any) -> None:
    if missing := [name for name in needed if name not in known]:
        raise ValueError(
            f"{path} lacks the column(s) {listed(list(map(repr, missing)))}. {nearest_hint(missing[0], known)}"
        )
    if twice := [name for name in needed if grid.header.count(name) > 1 and f"{name} (2)" not in needed]:
        raise ValueError(f"{path} has several columns named {twice[0]!r}. Rename all but the one that the model needs.")


def _as_kind(name: str, column: pa.ChunkedArray, context: Context, kind: str | None) -> Any:
    has_levels = kind in ("categorical", "ordinal")
    values = read_column(name, column, context, as_labels=has_levels, as_numbers=kind == "numeric", is_time=False)
    found = kind_of(pd.Series(values, copy=False))
    if kind not in _WORDS or found == kind or pd.isna(values).all():
        return values
    if kind == "boolean" and found == "numeric" and np.isin(values[~np.isnan(values)], (0, 1)).all():
        return values
    advice = " If they are written another way, pass --date-order." if kind == "date" else ""
    raise ValueError(f"Column {name!r} held {_WORDS[kind]} in training, but here it does not.{advice}")
