"""Judging a selection on rows that it never saw. Only totals are stored, never a row's prediction."""

import contextlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optsel.analysis.intervals import jackknife
from optsel.data.dataset import Dataset
from optsel.data.names import counted
from optsel.data.samples import automatic_rows, stratified_sample
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.models.families.lasso import Lasso
from optsel.models.objective import Objective, Outage, persistently
from optsel.models.scoring import Scoring
from optsel.search.curve import score_fold
from optsel.store.schema import HeldOut
from optsel.targets import Target
from optsel.targets.predictions import Predictions

_INNER_FOLDS, _JACKKNIFE_PARTS = 5, 20

type Base = tuple[Objective, list[int]]  # The `always` columns, with a model that is yet to be chosen.


@dataclass(frozen=True)
class Answers:
    """For one fold's rows, in memory only: what the user is shown, and what `Target.checks` takes."""

    shown: np.ndarray
    forecasts: np.ndarray | None

    @classmethod
    def of(cls, predictions: Predictions, target: Target) -> Answers:
        forecasts = target.forecasts(predictions)
        return cls(forecasts if target.HAS_CLASSES and forecasts is not None else predictions.point, forecasts)


def judged(predictions: Predictions, scoring: Scoring, data: Dataset, rows: np.ndarray) -> HeldOut:
    sheet = data.target.rows(rows).metric_sheet(predictions, data.weight_of(rows))
    return HeldOut(scoring(predictions, data, rows), sheet)


def score_error(
    predictions: Predictions, scoring: Scoring, data: Dataset, rows: np.ndarray, most: int
) -> dict[str, Any]:
    error, n_parts = jackknife(_scorer(predictions, scoring, data, rows), data, rows, most)
    return {"error": error if np.isfinite(error) else None, "n_parts": n_parts}


def answer(data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Answers:
    return Answers.of(objective.final_predictions(data, columns, params, fold), data.target)


def judge_held_out(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold, base: Base | None
) -> tuple[dict[str, Any], Answers]:
    """Fields of an `Outcome`: a model on the selected columns, on all, on none and on those of `base`; and a lasso."""
    test, scoring = fold[1], objective.scoring

    def yardstick(model: Objective, used: list[int], params: Mapping[str, Any]) -> tuple[HeldOut, Any]:
        try:
            predictions = persistently(lambda: model.final_predictions(data, used, params, fold))
            return judged(predictions, scoring, data, test), predictions
        except Outage:
            raise
        except Exception as error:  # The user's model may not take every column, nor their scorer a model with none.
            warnings.warn(f"A model on {counted(len(used), 'column')} has no held-out score: {error!r}", stacklevel=2)
            return HeldOut(np.nan, {}), None

    own = persistently(lambda: objective.final_predictions(data, columns, params, fold))
    every = list(range(len(data.table.names)))
    features = [j for j in every if j not in data.label_columns]
    lasso, its_answers = yardstick(Objective(Lasso(seed=objective.learner.seed), scoring), features, {})
    found: dict[str, Any] = {
        "selected": judged(own, scoring, data, test),
        "all": yardstick(objective, every, params)[0],
        "none": yardstick(objective, [], params)[0],
        "lasso": lasso,
        "lasso_size": its_answers and its_answers.model.n_columns_used_,
        **score_error(own, scoring, data, test, _JACKKNIFE_PARTS),
    }
    if base is not None and set(base[1]) == set(columns):
        found |= {"base": found["selected"], "gain_error": 0.0}
    elif base is not None:
        found["base"], theirs = yardstick(_suited(data, *base, fold[0]), base[1], params)
        if theirs is not None:
            ours, others = (_scorer(each, scoring, data, test) for each in (own, theirs))
            error = jackknife(lambda kept: ours(kept) - others(kept), data, test, _JACKKNIFE_PARTS)[0]
            found["gain_error"] = error if np.isfinite(error) else None
    return found, Answers.of(own, data.target)


def _scorer(
    predictions: Predictions, scoring: Scoring, data: Dataset, rows: np.ndarray
) -> Callable[[np.ndarray], float]:
    def score(kept: np.ndarray) -> float:
        try:
            return scoring(predictions.rows(kept), data, rows[kept])
        except ValueError:  # The metric needs a class that these rows lack.
            return np.nan

    return score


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
