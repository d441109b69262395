"""What a study keeps of the final model, so that its report needs no data: effects, coefficients and versions.

A study holds no cell of the table, so it numbers a category's levels. The model has their names.
"""

import platform
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from optuna import Study

from optsel.data.dataset import Dataset
from optsel.data.table import Table, gathered
from optsel.saved.carriers import strongest_words, term_shares
from optsel.saved.distributions import rounded
from optsel.saved.frozen_model import Model
from optsel.store.records import DESCRIPTION, Records, Snapshot
from optsel.store.schema import Description
from optsel.targets.predictions import ModelPredictions
from optsel.version import __version__

_LIBRARIES = ("optuna", "scikit-learn", "lightgbm", "pandas", "numpy")
_QUANTILES, _BACKGROUND_ROWS, _MOST_ROWS = np.linspace(0.05, 0.95, 7), 24, 5000
_MOST_COLUMNS, _MOST_LEVELS, _MOST_CLASSES = 40, 8, 8


@cache
def versions() -> dict[str, str]:
    return {"optsel": __version__, **{name: version(name) for name in _LIBRARIES}, "Python": platform.python_version()}


def describe(model: Model, data: Dataset, trial: int, order: list[str]) -> Description:
    """`data` holds the model's columns alone, and `order` names them from the most important."""
    sample = data.rows(np.sort(np.random.default_rng(0).permutation(data.n_rows)[:_MOST_ROWS]))
    try:
        effects = _effects(model, sample, [model.columns.index(name) for name in order[:_MOST_COLUMNS]])
    except Exception:  # The user's model may refuse a mix of values that no row has.
        if model.is_built_in:
            raise
        effects = {}
    is_linear = model.is_built_in and hasattr(model.estimator, "coefficients")
    return Description(
        trial,
        effects,
        coefficients=_coefficients(model) if is_linear else None,
        ratio=data.target.ratio_name,
        baseline=_baseline(model.estimator) if is_linear and hasattr(model.estimator, "baseline_") else None,
        versions=versions(),
        terms=term_shares(model) or None,
    )


def with_levels(study: Study | Snapshot, model: Model) -> Snapshot:
    """The study with the levels' names in its description, in memory only."""
    snapshot, levels = Snapshot.of(study), _levels(model)
    stored = Records(snapshot)
    if (found := stored.get(DESCRIPTION)) is None:
        return snapshot
    effects = {
        column: effect | {"at": [levels.get(column, {}).get(at, at) for at in effect["at"]]}
        for column, effect in found.effects.items()
    }
    named = {
        f"{column}={number}": f"{column}={label}" for column, own in levels.items() for number, label in own.items()
    }
    terms = found.coefficients and found.coefficients | {"term": [named.get(t, t) for t in found.coefficients["term"]]}
    stored.put(DESCRIPTION, replace(found, effects=effects, coefficients=terms, words=strongest_words(model) or None))
    return snapshot


def _levels(model: Model) -> dict[str, dict[str, str]]:
    levels = {} if model.encoding is None else model.encoding.categories
    return {
        model.columns[j]: {_numbered(code): str(label) for code, label in enumerate(own)} for j, own in levels.items()
    }


def _numbered(code: int) -> str:
    return f"level {code + 1}"


def _effects(model: Model, data: Dataset, columns: list[int]) -> dict[str, dict[str, Any]]:
    """Partial dependence: the mean prediction for some rows, with one column set to each of a few values."""
    columns = [j for j in columns if data.table.kinds[j] != "text"]
    marks = {j: _marks(data.table, j) for j in columns}
    donors = [(j, row) for j in columns for row in marks[j][1]]
    if not donors:
        return {}
    background = np.linspace(0, data.n_rows - 1, _BACKGROUND_ROWS).astype(int)
    rows = np.tile(background[None, :, None], (len(donors), 1, len(model.columns)))
    for block, (j, row) in zip(rows, donors):
        block[:, j] = row
    X = gathered(data.table.source, rows.reshape(-1, len(model.columns)))
    predictions, names = ModelPredictions(model.estimator, X, data.target.classes), data.target.class_names
    answers = predictions.point[:, None] if names is None else predictions.confidences
    means = answers.reshape(len(donors), len(background), -1).mean(axis=1)
    lines = {"": 0} if names is None else {names[1]: 1} if len(names) == 2 else dict(zip(names, range(_MOST_CLASSES)))
    owner = np.array([j for j, _ in donors])
    return {
        model.columns[j]: {
            "at": marks[j][0],
            **({"n_levels": len(data.table.encoding.levels[j])} if j in data.table.encoding.levels else {}),
            "predictions": {
                name: [float(f"{mean:.6g}") for mean in means[owner == j, at]] for name, at in lines.items()
            },
        }
        for j in columns
        if marks[j][0]
    }


def _marks(table: Table, j: int) -> tuple[list[Any], list[int]]:
    """A few values of the column, as numbers or as text, and a row that holds each."""
    values = table.values[:, j].astype(float)
    known = np.flatnonzero(np.isfinite(values))
    distinct, first, counts = np.unique(values[known], return_index=True, return_counts=True)
    if j in table.encoding.levels:
        common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
        return [_numbered(int(code)) for code in distinct[common]], known[first[common]].tolist()
    if len(distinct) > len(_QUANTILES):
        picked = np.unique(np.searchsorted(counts.cumsum(), _QUANTILES * len(known)))
        picked = picked if len(picked) > 1 else np.array([0, len(distinct) - 1])
        distinct, first = distinct[picked], first[picked]
    shown = rounded(distinct, values[known]).tolist() if len(known) else []
    if table.kinds[j] == "date":
        shown = [str(np.datetime64(int(second), "s").astype("datetime64[D]")) for second in shown]
    return shown, known[first].tolist()


def _coefficients(model: Model) -> dict[str, list[Any]]:
    terms = model.coefficients()
    numbered = {
        f"{column}={label}": f"{column}={number}"
        for column, own in _levels(model).items()
        for number, label in own.items()
    }
    return {"term": [numbered.get(term, term) for term in terms.index]} | {
        str(heading): terms[heading].tolist() for heading in terms
    }


def _baseline(estimator: Any) -> list[list[float]]:
    """A few round times, each with the cumulative hazard of a row whose risk is 1."""
    times = np.unique([float(f"{time:.2g}") for time in np.quantile(estimator.times_, [0.1, 0.25, 0.5, 0.75, 0.9])])
    hazards = np.append(0, estimator.baseline_)[np.searchsorted(estimator.times_, times, side="right")]
    return [[float(time), float(hazard)] for time, hazard in zip(times, hazards)]
