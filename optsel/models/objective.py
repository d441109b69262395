"""Fitting a model on some columns and rows, and scoring it on others."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.learner import Learner
from optsel.models.scoring import Scoring, no_column_predictions
from optsel.models.tuning import Tuning
from optsel.targets.predictions import Predictions

_PAUSES = (0.05, 0.3)  # In seconds, before each further try.
_LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Failure:
    """A model's `message` may quote a cell, so a study keeps only the `summary`."""

    summary: str
    message: str


class Outage(ValueError):
    """A fit keeps failing for a cause outside the data, so the search stops rather than learn from it."""


def persistently[Result](fit: Callable[[], Result]) -> Result:
    """Trying again where the cause may pass, such as a busy disk or a moment without memory."""
    for pause in _PAUSES:
        try:
            return fit()
        except OSError, MemoryError:
            time.sleep(pause)
    try:
        return fit()
    except (OSError, MemoryError) as error:
        raise Outage(
            f"A fit keeps failing with {type(error).__name__}: {error}. Mend the cause and run again: "
            "a stored search goes on where it stopped."
        ) from error


@dataclass(frozen=True)
class Objective:
    """`params` are hyperparameters as a trial stores them."""

    learner: Learner
    scoring: Scoring
    tuning: Tuning = field(default_factory=Tuning)

    @property
    def runs_users_code(self) -> bool:
        return self.scoring.needs_model or not self.learner.IS_BUILT_IN

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        if self.scoring.needs_model:
            return self.learner.model_predictions(data, columns, self.tuning.values(params), fold)
        if not columns:
            return no_column_predictions(data, fold)
        return self.learner.predictions(data, columns, self.tuning.values(params), fold)

    def final_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        if not columns and data.target.n_events is None:  # A model with no columns still has a survival curve.
            return self.predictions(data, columns, params, fold)
        return self.learner.final_predictions(data, columns, self.tuning.values(params), fold)

    @property
    def shares_folds(self) -> bool:
        """Whether `cross_validated` needs all folds at once."""
        return not self.runs_users_code

    def cross_validated(
        self, data: Dataset, subsets: Sequence[list[int]], params: Mapping[str, Any], folds: Sequence[Fold]
    ) -> tuple[Learner, list[Predictions]]:
        if self.shares_folds and all(subsets):
            return self.learner.cross_validated(data, subsets, self.tuning.values(params), folds)
        return self.learner, [
            self.final_predictions(data, columns, params, fold) for columns, fold in zip(subsets, folds)
        ]

    def score(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> float:
        return self.scoring(self.predictions(data, columns, params, fold), data, fold[1])


def evaluate(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> float | Failure:
    """One fold's score. A failure is an answer too, so that it cannot be mistaken for a lost worker."""
    outcome = attempt(lambda: (objective.score(data, columns, params, fold), None), objective)
    return outcome if isinstance(outcome, Failure) else outcome[0]


def attempt[Result](fit: Callable[[], tuple[float, Result]], objective: Objective) -> tuple[float, Result] | Failure:
    """`fit` gives a score, and whatever else its caller needs."""
    try:
        outcome = persistently(fit)
    except Outage:
        raise
    except Exception as error:
        kind = type(error).__name__
        return Failure(f"{kind}.", f"{kind}: {str(error)[:_LONGEST_MESSAGE]}")
    undefined = f"{objective.scoring.name} is {outcome[0]} on a validation fold."
    return outcome if np.isfinite(outcome[0]) else Failure(undefined, undefined)
