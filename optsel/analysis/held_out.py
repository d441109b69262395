"""Judging a selection on rows that it never saw. Only totals are kept, never a row's prediction."""

import contextlib
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.names import counted
from optsel.data.samples import automatic_rows, stratified_sample
from optsel.data.splits import Fold, as_many_as_fit, independent_parts, make_folds
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.search.curve import score_fold
from optsel.store.schema import HeldOut
from optsel.targets.predictions import Predictions

_INNER_FOLDS, _JACKKNIFE_PARTS = 5, 20

Base = tuple[Objective, list[int]]  # The `always` columns, with a model that is yet to be chosen.


def judge_held_out(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold, base: Base | None
) -> dict[str, Any]:
    """The fields of an `Outcome`: how a model does on the selected columns, on all, on none, and on those of `base`."""
    test = fold[1]

    def result(predictions: Predictions) -> HeldOut:
        sheet = data.target.rows(test).metric_sheet(predictions, data.weight_of(test))
        return HeldOut(objective.scoring(predictions, data, test), sheet)

    def yardstick(model: Objective, used: list[int]) -> tuple[HeldOut, Predictions | None]:
        try:
            return result(predictions := model.final_predictions(data, used, params, fold)), predictions
        except Exception as error:  # The user's model may not take every column, nor their scorer a model with none.
            warnings.warn(f"A model on {counted(len(used), 'column')} has no held-out score: {error!r}", stacklevel=2)
            return HeldOut(np.nan, {}), None

    own, every = objective.final_predictions(data, columns, params, fold), list(range(len(data.table.names)))
    found: dict[str, Any] = {
        "selected": result(own),
        "all": yardstick(objective, every)[0],
        "none": yardstick(objective, [])[0],
    }
    if base is not None and set(base[1]) == set(columns):
        return found | {"base": found["selected"], "gain_error": 0.0}
    if base is not None:
        found["base"], theirs = yardstick(_suited(data, *base, fold[0]), base[1])
        found["gain_error"] = None if theirs is None else _gain_error(data, objective.scoring, own, theirs, test)
    return found


def _suited(data: Dataset, objective: Objective, columns: list[int], rows: np.ndarray) -> Objective:
    """The model that suits these columns best. Under another, any echo of them would seem to add."""
    seed = objective.learner.seed
    part = data.part(stratified_sample(data, rows, automatic_rows(len(rows)), seed), columns)
    learners = {id(learner): learner for _, learner in objective.learner.contenders(part.n_rows, data.target)}
    tasks = [(replace(objective, learner=learner), list(range(len(columns)))) for learner in learners.values()]
    if len(tasks) > 1:
        with contextlib.suppress(ValueError):  # Too few rows or groups for folds inside this one.
            inner = make_folds(as_many_as_fit(_INNER_FOLDS, part), part, seed)
            return tasks[np.nanargmin(np.mean([score_fold(part, tasks, fold)[:, 1] for fold in inner], axis=0))][0]
    return objective


def _gain_error(
    data: Dataset, scoring: Scoring, own: Predictions, other: Predictions, rows: np.ndarray
) -> float | None:
    """By the jackknife over parts of the rows. None where the metric needs more than the plain answers."""
    parts = independent_parts(data, rows) % _JACKKNIFE_PARTS
    if scoring.needs_model or not parts.any() or (data.target.HAS_CLASSES and not own.has_probabilities):
        return None
    ours, theirs = (each.probabilities if data.target.HAS_CLASSES else each.point for each in (own, other))
    with warnings.catch_warnings(action="ignore"):  # A part may hold every row of a class.
        gains = [
            scoring(Predictions(ours[kept]), data, rows[kept]) - scoring(Predictions(theirs[kept]), data, rows[kept])
            for kept in (parts != part for part in range(parts.max() + 1))
        ]
    return float(np.sqrt((len(gains) - 1) * np.var(gains))) if np.isfinite(gains).all() else None
