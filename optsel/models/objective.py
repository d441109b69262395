"""Fitting a model on some columns and rows, and scoring it on others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.learner import Learner
from optsel.models.scoring import Scoring, no_column_predictions
from optsel.models.tuning import Tuning
from optsel.targets.predictions import Predictions

_LONGEST_MESSAGE = 1000
_FIXED_COLUMNS_HINT = (
    " A pipeline gets only each trial's columns, so it cannot name a fixed list of them: "
    "choose columns by dtype, with sklearn.compose.make_column_selector."
)


@dataclass(frozen=True)
class Failure:
    message: str


@dataclass(frozen=True)
class Objective:
    """`params` are hyperparameters as a trial stores them."""

    learner: Learner
    scoring: Scoring
    tuning: Tuning = field(default_factory=Tuning)

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        if self.scoring.needs_model:
            return self.learner.model_predictions(data, columns, self.tuning.values(params), fold)
        if not columns:
            return no_column_predictions(data, fold)
        return self.learner.predictions(data, columns, self.tuning.values(params), fold)

    def final_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        if not columns:
            return self.predictions(data, columns, params, fold)
        return self.learner.final_predictions(data, columns, self.tuning.values(params), fold)

    def score(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> float:
        return self.scoring(self.predictions(data, columns, params, fold), data, fold[1])


def evaluate(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> float | Failure:
    """One fold's score. A failure is an answer too, so that it cannot be mistaken for a lost worker."""
    try:
        score = objective.score(data, columns, params, fold)
    except Exception as error:
        hint = _FIXED_COLUMNS_HINT if "of the dataframe" in str(error) else ""
        return Failure(f"{type(error).__name__}: {str(error)[:_LONGEST_MESSAGE]}{hint}")
    return score if np.isfinite(score) else Failure(f"{objective.scoring.name} is {score} on a validation fold.")
