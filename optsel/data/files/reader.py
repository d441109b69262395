"""From a path to X, y, groups and time."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from optsel.data.files.columns import read_column
from optsel.data.files.furniture import data_rows
from optsel.data.files.grid import Grid, is_text, tidy
from optsel.data.files.header import is_unnamed, unique_names
from optsel.data.files.large import LargeFile, large_file
from optsel.data.files.numerals import decimal_mark, is_number
from optsel.data.files.reading import Context, Notes, ReadOptions, Recipe, as_texts, markers_by_column, missing_option
from optsel.data.files.reshaping import transposed, with_labels
from optsel.data.files.source import check_readable, format_of
from optsel.data.files.spelled import SpelledColumn
from optsel.data.files.suspects import reason_to_leave_out
from optsel.data.missing_codes import likely_missing_codes
from optsel.data.names import counted, listed, positions
from optsel.targets.follow_up import check_durations_are_known, survival_frame

_SAMPLED_CELLS, _SAMPLED_COLUMNS = 5000, 500  # To tell the decimal mark from.
_MOST_FAULTS, _MOST_ADVISED = 12, 30


@dataclass(frozen=True, eq=False)
class Loaded:
    """`X` holds only candidate features. `notes` says what was inferred, and `places` where each row stood.

    `recipe` says how to read another file of the kind. X is a frame, unless the file is too large for one.
    """

    X: Any
    y: pd.Series | pd.DataFrame
    groups: pd.Series | None
    time: pd.Series | None
    notes: list[str]
    weight: pd.Series | None = None
    places: pd.Index | None = None
    exposure: pd.Series | None = None
    recipe: Recipe | None = None
    by: pd.Series | None = None


def read_input(
    path: str | os.PathLike[str],
    target: str,
    groups: str | None = None,
    time: str | None = None,
    drop: Sequence[str] = (),
    options: ReadOptions | None = None,
    *,
    weight: str | None = None,
    event: str | None = None,
    exposure: str | None = None,
    keep: Sequence[str] = (),
    by: str | None = None,
) -> Loaded:
    """Read a table from a file. Bad input raises ValueError or OSError, naming the cause and remedy.

    The columns of `keep` are never left out as identifiers. That of `by` is also given apart, and may have gaps.
    """
    options, notes = options or ReadOptions(), Notes()
    flags = {
        "--target": target,
        "--groups": groups,
        "--time": time,
        "--weight": weight,
        "--event": event,
        "--exposure": exposure,
    }
    named = {tidy(name) for name in flags.values() if name}
    interpret = partial(_interpreted, flags=flags, drop=drop, keep=keep, by=by, options=options, notes=notes)
    unused = {*named, *map(tidy, as_texts(drop))}
    large = large_file(Path(path).expanduser(), tidy(target), {*named, tidy(by or "")}, unused, options, notes)
    if isinstance(large, LargeFile):
        interpret = partial(interpret, is_sample=True)
        loaded = interpret(large.roles, has_features=False)
        X, recipe = large.features(np.asarray(loaded.places), lambda grid: attrgetter("X", "recipe")(interpret(grid)))
        return replace(loaded, X=X, notes=notes.sentences(), recipe=recipe or loaded.recipe)
    grid = large or read_grid(path, tidy(target), options, notes)
    if options.labels is not None:
        labels = read_grid(options.labels, tidy(target), ReadOptions(), notes)
        positions([tidy(target)], labels.header, "--target")
        grid = with_labels(grid, labels, {*named, *map(tidy, keep), tidy(by or "")}, notes)
    return interpret(grid)


def _interpreted(
    grid: Grid,
    flags: dict[str, str | None],
    drop: Sequence[str],
    keep: Sequence[str],
    by: str | None,
    options: ReadOptions,
    notes: Notes,
    has_features: bool = True,
    is_sample: bool = False,
) -> Loaded:
    target, event = flags["--target"], flags["--event"]
    width = len(grid.header)
    grid, numeric_names = with_pairs_split(grid, options, notes)
    names = unique_names(grid.header, notes)
    roles = _roles(flags, names, grid.header)
    dropped = set(positions(map(tidy, as_texts(drop)), names, "--drop"))
    if roles["--target"] in dropped:
        raise ValueError(f"--drop names the target {target!r}. Remove it from --drop.")
    labelled = set(positions(map(tidy, options.categorical), names, "--categorical"))
    decimal = options.decimal or decimal_mark(sampled_cells(grid), grid.separator)
    numeric = set(positions(numeric_names, names, "--numeric"))
    kept = labelled | numeric | {at for at, name in enumerate(names) if name in keep}
    shared, own = markers_by_column(options.missing, names)
    context = Context(replace(options, missing=shared), notes, grid.lines, grid.separator, decimal)

    def read(position: int) -> Any:
        return read_column(
            names[position],
            grid.columns[position],
            replace(context, options=replace(options, missing=shared + own[position])) if position in own else context,
            as_labels=position in labelled,
            as_numbers=position in numeric or position in (roles.get("--weight"), roles.get("--exposure")),
            is_time=position == roles.get("--time"),
        )

    if event is not None:
        check_durations_are_known(pd.Series(read(roles["--event"])), np.asarray(pd.isna(read(roles["--target"]))))
    # A sample of a large file keeps its rows' numbers, by which a column that counts them is known.
    rows = grid.lines - 1 if is_sample else np.arange(len(grid))
    for flag, position in roles.items():
        known = ~pd.isna(read(position))
        if not known.any():
            raise ValueError(f"{flag} names {names[position]!r}, which has no values.")
        if n_unknown := int(np.count_nonzero(~known)):
            notes.add(f"Left out {counted(n_unknown, 'row')} with no value for {names[position]!r}.")
        grid, rows = grid.keep(known), rows[known]
        context = replace(context, lines=grid.lines)
    vectors = {flag: pd.Series(read(position), name=names[position], copy=True) for flag, position in roles.items()}

    subgroups = None if by is None else pd.Series(read(*positions([tidy(by)], names, "--by")), name=by, copy=True)
    features, faults, identifiers = {}, {}, []
    first_named = next(position for position, name in enumerate([*grid.header, "end"]) if not is_unnamed(name))
    # A date that orders the rows can still give its calendar.
    not_features = {at for flag, at in roles.items() if flag != "--time" or vectors[flag].dtype.kind != "M"}
    for position in sorted(set(range(len(names))) - dropped - not_features) if has_features else ():
        name = names[position]
        try:
            values = read(position)
        except ValueError as fault:
            faults[name] = fault
            if len(faults) > _MOST_FAULTS:
                break
            continue
        grid.columns[position] = None  # Frees the text while the numbers grow.
        reason = reason_to_leave_out(name, values, rows, is_unnamed_start=position < first_named)
        reason = None if position in kept else "row labels" if position in grid.index else reason
        identifiers += [name] * (reason not in (None, "empty"))
        if reason is None:
            features[name] = values
        elif grid.header[position] or (reason != "empty" and position not in grid.index):
            remedy = "" if reason == "empty" else " (--always keeps a column)"
            notes.add(f"Left out as {reason}: {{columns}}{remedy}.", name)
    raise_first(faults)
    _point_out_missing_codes({names[roles["--target"]]: vectors["--target"].values} | features, notes)
    if has_features and not features:
        raise ValueError(" ".join(["No columns are left to select from.", *notes.sentences()]))
    pa.default_memory_pool().release_unused()
    places = pd.Index(grid.lines, name="column" if options.transpose else "line" if grid.separator else "row")
    y, by_group, by_time, by_weight = vectors["--target"], *map(vectors.get, ("--groups", "--time", "--weight"))
    y = y if event is None else survival_frame(vectors["--event"], y)
    named = {flag.removeprefix("--"): names[position] for flag, position in roles.items()}
    stated = vars(replace(options, labels=None, usual_sep=grid.separator))
    value_labels = {name: coded.labels for name, coded in grid.coded.items()}
    recipe = Recipe(stated, decimal, context.date_orders, named, identifiers, context.units, width, value_labels)
    X, by_exposure = pd.DataFrame(features), vectors.get("--exposure")
    return Loaded(X, y, by_group, by_time, notes.sentences(), by_weight, places, by_exposure, recipe, subgroups)


def read_grid(
    path: str | os.PathLike[str], target: str, options: ReadOptions, notes: Notes, keeps_sparse: bool = False
) -> Grid:
    """Each format's library is imported only when that format is met."""
    check_readable(path := Path(path).expanduser())
    file_format = format_of(path)
    if options.sheet is not None and file_format != "workbook":
        raise ValueError(f"--sheet was given, but {path} is not a workbook.")
    module = import_module(f"optsel.data.files.formats.{file_format}")
    grid: Grid = module.read_grid(path, target, options, notes)
    if options.transpose and len(grid):
        grid = transposed(grid, notes)
    elif file_format in ("delimited", "workbook") and len(grid):
        grid = grid.keep(data_rows(grid, notes, keeps_sparse))
    if not len(grid):
        raise ValueError(f"{path} has column names but no rows of data.")
    return grid


def with_pairs_split(
    grid: Grid, options: ReadOptions, notes: Notes, needed: Container[str] = ()
) -> tuple[Grid, list[str]]:
    """A `numeric` column of cells such as 120/80 becomes two. Also returns the names that are then numeric."""
    header, columns, numeric = list(grid.header), list(grid.columns), []
    context = Context(options, notes, grid.lines, grid.separator, None)
    for name in map(tidy, options.numeric):
        was_split = f"{name} (first)" in needed or f"{name} (second)" in needed
        halves = (
            SpelledColumn(name, columns[at := header.index(name)], context).halves(was_split) if name in header else []
        )
        numeric += [f"{name} (first)", f"{name} (second)"] if halves else [name]
        if halves:
            header[at], columns[at] = numeric[-2], halves[0]
            header, columns = [*header, numeric[-1]], [*columns, halves[1]]
    return replace(grid, header=header, columns=columns), numeric


def _roles(wanted: dict[str, str | None], names: list[str], header: list[str]) -> dict[str, int]:
    """The position of the column that each flag names."""
    try:
        roles = {flag: positions([tidy(name)], names, flag)[0] for flag, name in wanted.items() if name is not None}
    except ValueError as error:
        if not any(is_number(name) or ";" in name or "\t" in name for name in names[:_MOST_FAULTS]):
            raise
        advice = "If the names were misread, pass --sep or --header-row (0 if the file has no names)."
        raise ValueError(f"{error} {advice}") from None
    for flag, position in roles.items():
        if header.count(names[position]) > 1:
            raise ValueError(
                f"{flag} names {names[position]!r}, but several columns have that name. Rename the others."
            )
        if flag != "--target" and position == roles["--target"]:
            raise ValueError(f"{flag} and --target both name {names[position]!r}; they must be different columns.")
    return roles


def sampled_cells(grid: Grid) -> Iterator[str]:
    columns = grid.columns[:: len(grid.columns) // _SAMPLED_COLUMNS + 1]
    n_rows = _SAMPLED_CELLS // len(columns)
    for column in filter(is_text, columns):
        yield from map(tidy, column.slice(0, n_rows).drop_null().to_pylist())


def _point_out_missing_codes(columns: dict[str, Any], notes: Notes) -> None:
    names_by_code = defaultdict(list)
    for name, values in columns.items():
        for code in likely_missing_codes(values):
            names_by_code[code].append(name)
    for code, names in names_by_code.items():
        where, option = listed(list(map(repr, names)), 6), missing_option(names[:_MOST_ADVISED], code)
        notes.add(f"{code} looks like a code for a missing value in {where}; if it is, pass {option}")


def raise_first(faults: dict[str, ValueError]) -> None:
    """Name the other columns too, so that one more run is enough."""
    if faults:
        first, *others = faults
        also = f" Other columns that need settling include {listed([repr(name) for name in others])}." if others else ""
        raise ValueError(f"{faults[first]}{also}")
