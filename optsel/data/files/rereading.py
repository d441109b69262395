"""Reading a later file the way that a model's first one was read: the columns that it needs, as the same kinds."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from optsel.data.files.columns import read_column
from optsel.data.files.grid import Coded, Grid, tidy
from optsel.data.files.header import unique_names
from optsel.data.files.numerals import decimal_mark, parse_numeral
from optsel.data.files.reader import raise_first, read_grid, sampled_cells, with_pairs_split
from optsel.data.files.reading import Context, Notes, ReadOptions, Recipe, markers_by_column
from optsel.data.files.reshaping import with_labels
from optsel.data.files.source import check_readable, format_of
from optsel.data.large.scanned import is_too_large
from optsel.data.names import is_id_name, is_record_name, listed, nearest_hint
from optsel.data.table import KINDS_WITH_LEVELS, kind_of

_WORDS = {"date": "dates", "boolean": "true and false"}
_SAMPLED_ROWS, _MOST_DIGITS = 1000, 15
# An empty column is a fault in the file if chance would give one less often than this. Any cell may lack a value now
# and then, so one or two rows are never refused.
_CHANCE, _LEAST_GAPS = 0.001, 0.05


@dataclass(frozen=True, eq=False)
class Reread:
    """`identifiers` are the columns that label the rows, as the file has them."""

    table: pd.DataFrame
    identifiers: dict[str, pa.ChunkedArray]
    notes: list[str]


@dataclass(frozen=True)
class Wanted:
    """A column as training had it. Without a `kind`, any will do."""

    kind: str | None = None
    levels: Sequence[Any] = ()
    is_needed: bool = True
    gaps: float = 1.0  # The share of its cells that were empty.


def reread(
    path: str | os.PathLike[str],
    recipe: Recipe,
    stated: Mapping[str, Any],
    wanted: Mapping[str, Wanted],
    ids: Sequence[str],
    in_parts: bool,
) -> Iterator[Reread]:
    """`stated` holds options that replace the recipe's, and `ids` names more columns that label the rows.

    A large Parquet table comes `in_parts`, or else as one sample.
    """
    check_readable(path := Path(path).expanduser())
    missing = [*recipe.options.get("missing", ()), *stated.get("missing", ())]
    options, notes = ReadOptions(**{**recipe.options, **stated, "missing": missing, "categorical": ()}), Notes()
    if "sheet" not in stated and format_of(path) != "workbook":
        options = replace(options, sheet=None)
    needed = [*(tidy(name) for name, own in wanted.items() if own.is_needed), *map(tidy, ids)]
    known = {*recipe.identifiers, *map(tidy, ids)}
    read = {*known, *map(tidy, wanted), *map(tidy, options.numeric)}
    grids = _grids(path, needed[0], lambda name: name in read or _may_name_rows(name), options, notes, in_parts)
    # A part of a sorted table may well lack a column's values. Only all parts together must have some.
    lenient, labels, empty = {name: replace(own, gaps=1.0) for name, own in wanted.items()}, None, set(wanted)
    for grid, is_last in grids:
        grid, position_of = _arranged(grid, path, needed, recipe, wanted, options, notes)
        decimal = options.decimal or decimal_mark(sampled_cells(grid), grid.separator, recipe.decimal)
        context = Context(options, notes, grid.lines, grid.separator, decimal, dict(recipe.date_orders))
        checked = {name: wanted[name] if is_last and name in empty else own for name, own in lenient.items()}
        table = _columns(grid, position_of, context, recipe, checked)
        empty -= set(table.columns[table.notna().any()])
        if labels is None:
            labels = [
                name
                for name, at in position_of.items()
                if name in known
                or at in grid.index
                or is_id_name(name)
                or (name not in wanted and _names_the_rows(name, grid.columns[at]))
            ]
        yield Reread(table, {name: grid.columns[position_of[name]] for name in labels}, notes.sentences())


def _grids(
    path: Path, target: str, is_read: Callable[[str], bool], options: ReadOptions, notes: Notes, in_parts: bool
) -> Iterable[tuple[Grid, bool]]:
    """Each with whether it is the last."""
    file_format = None if options.reshapes else format_of(path)
    if file_format == "libsvm":
        from optsel.data.files.formats import libsvm

        return [(libsvm.as_grid(*libsvm.load(path), target, is_read), True)]
    if file_format == "parquet":
        from optsel.data.files.formats import parquet

        if is_too_large(*parquet.shape_of(path)):
            return (
                parquet.read_parts(path, is_read) if in_parts else [(parquet.read_sample(path, is_read, notes), True)]
            )
    return [(read_grid(path, target, options, notes, keeps_sparse=True), True)]


def _arranged(
    grid: Grid,
    path: Path,
    needed: list[str],
    recipe: Recipe,
    wanted: Mapping[str, Wanted],
    options: ReadOptions,
    notes: Notes,
) -> tuple[Grid, dict[str, int]]:
    """With every needed column, and where each name stands."""
    if options.header_row == 0 and recipe.width not in (None, len(grid.header)):
        raise ValueError(
            f"{path} has {len(grid.header)} columns and no names, but the first file had {recipe.width}. "
            "Keep each column in its place, the outcome too, even if it is empty."
        )
    if options.labels is not None:
        grid = with_labels(grid, read_grid(options.labels, "", ReadOptions(), notes), set(map(tidy, wanted)), notes)
    if grid.omits_zeros:
        absent = [name for name in needed if name not in grid.header]
        zeros = [pa.chunked_array([np.zeros(len(grid))])] * len(absent)
        grid = replace(grid, header=grid.header + absent, columns=grid.columns + zeros)
    grid = with_pairs_split(grid, options, notes, needed)[0]
    position_of = {name: at for at, name in enumerate(unique_names(grid.header, notes))}
    _require(needed, position_of, grid, str(path))
    return grid, position_of


def reread_frame(frame: pd.DataFrame, recipe: Recipe, wanted: Mapping[str, Wanted]) -> pd.DataFrame:
    """The wanted columns of a file that pandas has read, as `reread` gives those of the file itself."""
    if (numbers := _plain_numbers(frame, recipe, wanted)) is not None:
        return numbers
    options, notes = ReadOptions(**recipe.options), Notes()
    names = {*wanted, *map(tidy, options.numeric)}
    given = {name: label for label in frame.columns if (name := tidy(str(label))) in names}
    grid = Grid(list(given), [_as_arrow(frame[label]) for label in given.values()], np.arange(len(frame)) + 1)
    grid = with_pairs_split(grid, options, notes, wanted)[0]
    position_of = {name: at for at, name in enumerate(grid.header)}
    _require(list(wanted), position_of, grid, "X")
    if not len(frame):
        return pd.DataFrame(columns=list(wanted))
    context = Context(options, notes, grid.lines, None, recipe.decimal, dict(recipe.date_orders))
    return _columns(grid, position_of, context, recipe, wanted)


def _plain_numbers(frame: pd.DataFrame, recipe: Recipe, wanted: Mapping[str, Wanted]) -> pd.DataFrame | None:
    """The wanted columns if reading could change nothing in them, which takes longer than predicting a row."""
    labels = frame.columns.tolist()
    if recipe.options.get("missing") or recipe.units or any(own.kind != "numeric" for own in wanted.values()):
        return None
    if not wanted.keys() <= set(labels):
        return None
    values = (numbers := frame.take(list(map(labels.index, wanted)), axis=1)).to_numpy()
    return numbers if values.dtype.kind in "if" and np.isfinite(values).all() else None


def _as_arrow(column: pd.Series) -> pa.ChunkedArray:
    is_typed = column.dtype.kind in "iufbmM"
    return pa.chunked_array([pa.array(column if is_typed else column.astype("str").fillna(""), from_pandas=True)])


def _columns(
    grid: Grid, position_of: Mapping[str, int], context: Context, recipe: Recipe, wanted: Mapping[str, Wanted]
) -> pd.DataFrame:
    options = context.options
    # A marker for a column that only the first file had does not matter here.
    markers = [marker for marker in options.missing if "=" not in marker or marker.rpartition("=")[0] in position_of]
    shared, own = markers_by_column(markers, list(position_of))
    columns, faults = {}, {}
    for name, as_before in wanted.items():
        if (at := position_of.get(tidy(name))) is not None:
            its_context = replace(context, options=replace(options, missing=shared + own.get(at, [])))
            try:
                cells = _by_code(grid.columns[at], grid.coded.get(name), recipe.value_labels.get(name, {}), as_before)
                columns[name] = _as_before(name, cells, its_context, as_before)
                _check_cells(name, columns[name], as_before, recipe, context.units.get(name, ""))
            except ValueError as fault:
                faults[name] = fault
    raise_first(faults)
    return pd.DataFrame(columns, copy=False)


def _by_code(column: pa.ChunkedArray, coded: Coded | None, known: Mapping[str, str], wanted: Wanted) -> pa.ChunkedArray:
    """Where values have codes and labels: a label that training knew, else training's label for the code."""
    if wanted.kind is None or (coded is None and not known):
        return column
    column = column if coded is None else coded.codes
    if wanted.kind not in KINDS_WITH_LEVELS:
        return column
    own, levels = {} if coded is None else coded.labels, set(map(str, wanted.levels))
    cells = column.cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
    codes = cells.dictionary.to_pylist()
    labels = [
        own[code] if own.get(code) in levels else code if code in levels else known.get(code, code) for code in codes
    ]
    return pa.chunked_array([pa.array(labels, pa.string()).take(cells.indices)])


def _may_name_rows(name: str) -> bool:
    return (
        is_id_name(name) or is_record_name(name) or name.casefold().endswith(("id", "name")) or name in ("", "column 1")
    )


def _names_the_rows(name: str, column: pa.ChunkedArray) -> bool:
    sample = column.slice(0, _SAMPLED_ROWS)
    return _may_name_rows(name) and len(set(map(str, sample.to_pylist()))) == len(sample)


def _require(needed: Sequence[str], known: Mapping[str, int], grid: Grid, path: str) -> None:
    if missing := [name for name in needed if name not in known]:
        raise ValueError(
            f"{path} lacks the column(s) {listed(list(map(repr, missing)))}. {nearest_hint(missing[0], known)}"
        )
    if twice := [name for name in needed if grid.header.count(name) > 1 and f"{name} (2)" not in needed]:
        raise ValueError(f"{path} has several columns named {twice[0]!r}. Rename all but the one that the model needs.")


def _as_before(name: str, column: pa.ChunkedArray, context: Context, wanted: Wanted) -> Any:
    kind, has_levels = wanted.kind, wanted.kind in KINDS_WITH_LEVELS
    values = read_column(name, column, context, as_labels=has_levels, as_numbers=kind == "numeric", is_time=False)
    if has_levels:
        return _on_levels(values, wanted.levels)
    found = kind_of(pd.Series(values, copy=False))
    if kind not in _WORDS or found == kind or pd.isna(values).all():
        return values
    if kind == "boolean" and found == "numeric" and np.isin(values[~np.isnan(values)], (0, 1)).all():
        return values
    advice = " If they are written another way, pass --date-order." if kind == "date" else ""
    raise ValueError(f"Column {name!r} held {_WORDS[kind]} in training, but here it does not.{advice}")


def _on_levels(values: pd.Categorical, levels: Sequence[Any]) -> pd.Categorical:
    """A label is the level with its text, or else the only one with its value, as 2,0 and 02 are 2."""
    by_text, by_value = {tidy(str(level)): level for level in levels}, defaultdict(list)
    for text, level in by_text.items():
        by_value[_value_of(text)].append(level)

    def level_of(label: str) -> Any:
        equal = by_value.get(_value_of(label), [])
        return by_text.get(label, equal[0] if len(equal) == 1 else label)

    codes, found = pd.factorize(pd.Index(list(map(level_of, values.categories)), dtype=object, tupleize_cols=False))
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], found)


def _value_of(label: str) -> Any:
    label = {"true": "1", "false": "0"}.get(label.lower(), label)
    return label if len(label) > _MOST_DIGITS else parse_numeral(label.replace(",", "."), ".") or label


def _check_cells(name: str, values: Any, wanted: Wanted, recipe: Recipe, unit: str) -> None:
    if pd.isna(values).all():
        if max(wanted.gaps, _LEAST_GAPS) ** len(values) < _CHANCE:
            raise ValueError(f"Column {name!r} is empty, but the model needs it. Fill it in.")
        return
    # A bare number may go on where a unit stood. But for a percentage it could be either 55 or 0.55.
    before = recipe.units.get(name, "")
    if unit != before and wanted.kind == "numeric" and (unit or (before == "%" and np.nanmax(np.abs(values)) > 1)):
        then, now = (f"in {each}" if each else "as bare numbers" for each in (before, unit))
        raise ValueError(f"Column {name!r} was written {then} in training, but here {now}. Write it as it was.")
