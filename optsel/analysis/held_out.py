"""Judging a selection on rows that it never saw. Only totals are kept, never a row's prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.objective import Objective
from optsel.store.schema import HeldOut


def judge_held_out(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> tuple[HeldOut, HeldOut, HeldOut]:
    """The results of a model on the selected columns, on all of them and on none."""
    test = fold[1]

    def result(used: list[int]) -> HeldOut:
        predictions = objective.final_predictions(data, used, params, fold)
        sheet = data.target.rows(test).metric_sheet(predictions, data.weight_of(test))
        return HeldOut(objective.scoring(predictions, data, test), sheet)

    def yardstick(used: list[int]) -> HeldOut:
        try:
            return result(used)
        except Exception:  # The user's model may not take every column, nor their scorer a model with none.
            return HeldOut(np.nan, {})

    return result(columns), yardstick(list(range(len(data.table.names)))), yardstick([])
