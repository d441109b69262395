"""The subcommands that apply a saved model. They import no search, so that they start sooner."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from optsel.data.disk import whole_writer
from optsel.data.files.grid import is_text
from optsel.data.files.reading import ReadOptions, Recipe
from optsel.data.files.rereading import Reread, Wanted, reread
from optsel.data.names import counted
from optsel.data.table import as_numbers
from optsel.report.text import FORMULA, as_cell, say
from optsel.saved.frozen_model import MODEL_NAME, Model, load
from optsel.store.secrets import check_is_path
from optsel.targets.follow_up import check_durations_are_known, survival_frame

_OUTCOMES = ("target", "event", "exposure")
_ARGUMENTS = {"groups": "groups", "time": "time", "weight": "sample_weight", "exposure": "exposure"}


def predict(args: Namespace) -> None:
    model, recipe = _loaded(args)
    _check_wishes(args, model)
    output = None if args.output is None else _checked_output(args)
    exposure, n_rows, unseen = recipe.roles.get("exposure"), 0, Counter[str]()
    others = {} if exposure is None else {exposure: Wanted("numeric", is_needed=False)}
    with nullcontext(sys.stdout.buffer.write) if output is None else whole_writer(output, "The predictions") as write:
        for found in _read(args, model, recipe, others, in_parts=True):
            unseen += _unseen_categories(model, found.table)
            answers = _answers(model, found.table, exposure, args.threshold)
            answers |= _risks(model, found.table, args.times)
            answers |= _main_reasons(model, found.table, args.explain) if args.explain else {}
            labels = {name: column for name, column in found.identifiers.items() if name not in answers}
            columns = (labels or {"row": pa.array(np.arange(len(found.table)) + n_rows + 1)}) | answers
            table = pa.table({as_cell(name): _as_cells(column) for name, column in columns.items()})
            content = pa.BufferOutputStream()
            pyarrow.csv.write_csv(table, content, pyarrow.csv.WriteOptions(include_header=not n_rows))
            write(content.getvalue())
            n_rows += len(table)
    notes = [
        f"{counted(count, 'row')} with a new or rare category in {name!r}: it counts as missing."
        for name, count in unseen.items()
    ]
    say([*notes, *([] if output is None else [f"Wrote {counted(n_rows, 'prediction')} to {output}."])], sys.stderr)


def validate(args: Namespace) -> None:
    from optsel.analysis.validation import validate as validated
    from optsel.report.terminal import validation_as_json, validation_lines

    model, recipe = _loaded(args)
    given = {role: name for role in ("target", "event", "exposure", "groups") if (name := getattr(args, role))}
    roles = {"target": model.target, "groups": model.subjects} | recipe.roles | given
    if roles["target"] is None:
        raise ValueError("The model's target has no name. Give the outcome's column with --target.")
    wanted = {
        name: Wanted("numeric" if role in ("exposure", "weight") else None, is_needed=role in (*given, *_OUTCOMES))
        for role, name in roles.items()
        if name
    }
    (table,) = (found.table for found in _read(args, model, recipe, wanted, in_parts=False))
    roles = {role: name for role, name in roles.items() if name in table}
    if "event" in roles:
        check_durations_are_known(table[roles["event"]], table[roles["target"]].isna().to_numpy())
    known = table[list(roles.values())].notna().all(axis=1)
    if n_unknown := int((~known).sum()):
        say(
            [f"Left out {counted(n_unknown, 'row')} that lack one of {', '.join(map(str, roles.values()))}."],
            sys.stderr,
        )
    table = table[known]
    by_row = {_ARGUMENTS[role]: table[name] for role, name in roles.items() if role in _ARGUMENTS}
    y = survival_frame(table[roles["event"]], table[roles["target"]]) if "event" in roles else table[roles["target"]]
    result = validated(model, table, y, **by_row)
    say(validation_lines(result), sys.stderr if args.json else sys.stdout)
    if args.json:
        print(json.dumps(validation_as_json(result), allow_nan=False))


def _loaded(args: Namespace) -> tuple[Model, Recipe]:
    check_is_path(args.model, "The model")
    model = load(args.model)  # It need not read a second time what this command has read for it.
    return replace(model, reading=None), Recipe(**(model.reading or {}))


def _checked_output(args: Namespace) -> Path:
    check_is_path(args.output, "-o")
    output, inputs = Path(args.output).expanduser(), (args.data, args.labels, args.model, Path(args.model) / MODEL_NAME)
    if output.resolve() in [Path(path).expanduser().resolve() for path in inputs if path]:
        raise ValueError(f"-o names {output}, which this command reads. Choose another file.")
    if output.resolve().is_relative_to(folder := Path(args.data).expanduser().resolve()):
        raise ValueError(f"-o names a file in {folder}, where it would pass for part of the table. Choose another.")
    return output


def _read(args: Namespace, model: Model, recipe: Recipe, others: dict[str, Wanted], in_parts: bool) -> Iterator[Reread]:
    options = {field.name: vars(args).get(field.name) for field in fields(ReadOptions)}
    stated = {name: value for name, value in options.items() if value is not None and value is not False}
    said: list[str] = []
    for found in reread(args.data, recipe, stated, others | model.wanted(), vars(args).get("id", ()), in_parts):
        say([note for note in found.notes if note not in said], sys.stderr)
        said = found.notes
        yield found


def _unseen_categories(model: Model, table: pd.DataFrame) -> Counter[str]:
    counts = Counter[str]()
    for at, levels in ({} if model.encoding is None else model.encoding.categories).items():
        column = table[model.columns[at]]
        counts[model.columns[at]] = int((np.isnan(as_numbers(column, "categorical", levels)) & column.notna()).sum())
    return counts


def _answers(model: Model, table: pd.DataFrame, exposure: str | None, threshold: float | None) -> dict[str, Any]:
    if model.classes is None:
        prediction = model.predict(table)
        expected = {"expected_count": prediction * table[exposure].to_numpy(float)} if exposure in table else {}
        return {
            name: pa.array(values, from_pandas=True) for name, values in ({"prediction": prediction} | expected).items()
        }
    chances, labels = model.predict_proba(table), pa.array(list(map(str, model.classes_)))
    by_class = {f"probability_{label}": pa.array(own) for label, own in zip(model.classes_, chances.T)}
    best = chances.argmax(axis=1)
    if threshold is not None:
        positive = model.positive_place % 2
        best = np.where(chances[:, positive] >= threshold, positive, 1 - positive)
    return {"prediction": _as_cells(labels).take(best)} | by_class


def _risks(model: Model, table: pd.DataFrame, times: list[float] | None) -> dict[str, Any]:
    """With competing events, a hazard alone would mislead, so there are a few round times by default."""
    if times is None and model.competing is not None:
        times = sorted({float(f"{time:.2g}") for time in np.quantile(model.estimator.times_, [0.25, 0.5, 0.75])})
    risks = () if times is None else zip(times, model.predict_incidence(table, times).T)
    return {f"incidence_{time:g}": pa.array(own) for time, own in risks}


def _main_reasons(model: Model, table: pd.DataFrame, count: int) -> dict[str, Any]:
    """The columns that move each row's prediction most. Of several classes, the predicted one's probability."""
    found = model.reasons(model.selected(table))
    outputs = np.full(len(table), model.positive_place)
    if len(found.base) > 2:
        outputs = (found.values.sum(axis=1) + found.base).argmax(axis=1)
    values, columns = found.values[np.arange(len(table)), :, outputs], {}
    for place, column in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[:count], 1):
        columns[f"reason_{place}"] = pa.array(model.columns).take(column)
        columns[f"effect_{place}"] = pa.array(values[np.arange(len(table)), column])
    return columns


def _check_wishes(args: Namespace, model: Model) -> None:
    if args.explain < 0:
        raise ValueError(f"--explain takes a number of reasons, not {args.explain}.")
    if args.times is not None and not hasattr(model.estimator, "predict_survival"):
        raise ValueError(f"--times needs a survival model, but this one's task is {model.task}.")
    if args.threshold is not None and (model.classes is None or len(model.classes) != 2):
        raise ValueError(f"--threshold needs a model of two classes, but this one's task is {model.task}.")
    if args.threshold is not None and not 0 <= args.threshold <= 1:
        raise ValueError(f"--threshold takes a probability from 0 to 1, not {args.threshold:g}.")


def _as_cells(column: Any) -> Any:
    """As `as_cell`, for a whole column. A number such as -1 is no formula."""
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_nested(column.type) or "binary" in str(column.type):
        cells = column.to_pylist()
        column = pa.array(
            [cell.hex() if isinstance(cell, bytes) else cell and str(cell) for cell in cells], pa.string()
        )
    column = column.cast(pa.string()) if pa.types.is_dictionary(column.type) else column
    if not is_text(column) or not pc.any(is_risky := pc.match_substring_regex(column, f"^({FORMULA.pattern})")).as_py():
        return column
    is_risky = pc.and_not(is_risky, pc.match_substring_regex(column, r"^[-+]?\d+(\.\d+)?$"))
    return pc.if_else(is_risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)
