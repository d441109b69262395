"""Judging a selection on rows that it never saw. Only totals are kept, never a row's prediction."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import automatic_rows, stratified_sample
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.models.objective import Objective
from optsel.search.curve import score_fold
from optsel.store.schema import HeldOut

_INNER_FOLDS = 5


def judge_held_out(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> tuple[HeldOut, HeldOut, HeldOut]:
    """The results of a model on the selected columns, on all of them and on none."""
    result = partial(_result, data, objective, params, fold)

    def yardstick(used: list[int]) -> HeldOut:
        try:
            return result(used)
        except Exception:  # The user's model may not take every column, nor their scorer a model with none.
            return HeldOut(np.nan, {})

    return result(columns), yardstick(list(range(len(data.table.names)))), yardstick([])


def judge_base(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> HeldOut:
    """The `always` columns alone, under the model that suits them. Under another, any echo of them would gain."""
    seed = objective.learner.seed
    rows = stratified_sample(data, fold[0], automatic_rows(len(fold[0])), seed)
    learners = {id(learner): learner for _, learner in objective.learner.contenders(len(rows))}
    rivals = [replace(objective, learner=learner) for learner in learners.values()]
    part = data.part(rows, columns)
    if len(rivals) > 1:
        with contextlib.suppress(ValueError):  # Too few rows or groups for folds inside this one.
            tasks = [(rival, list(range(len(columns)))) for rival in rivals]
            inner = make_folds(as_many_as_fit(_INNER_FOLDS, part), part, seed)
            objective = rivals[np.nanargmin(np.mean([score_fold(part, tasks, one)[:, 1] for one in inner], axis=0))]
    try:
        return _result(data, objective, params, fold, columns)
    except Exception:  # The user's model may need other columns too.
        return HeldOut(np.nan, {})


def _result(data: Dataset, objective: Objective, params: Mapping[str, Any], fold: Fold, columns: list[int]) -> HeldOut:
    predictions, test = objective.final_predictions(data, columns, params, fold), fold[1]
    sheet = data.target.rows(test).metric_sheet(predictions, data.weight_of(test))
    return HeldOut(objective.scoring(predictions, data, test), sheet)
