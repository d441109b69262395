"""Judging a selection on rows that it never saw. Only totals are stored, never a row's prediction."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from optsel.analysis.intervals import jackknife
from optsel.data.dataset import Dataset
from optsel.data.names import counted, positions
from optsel.data.splits import Fold
from optsel.data.table import take
from optsel.models.families.lasso import Lasso
from optsel.models.objective import Objective, Outage, persistently
from optsel.models.scoring import Scoring
from optsel.relevance.association import correlations
from optsel.saved.competing import competing_model, incidence
from optsel.store.schema import HeldOut, Outcome
from optsel.targets import Target
from optsel.targets.predictions import Predictions
from optsel.targets.survival import Survival

_JACKKNIFE_PARTS = 20
_SIMILAR = 0.9  # The usual threshold of Zucknick's measure.
_MOST_COMPARED = 5000

# The `always` columns, with the whole stack. Under a family that does not suit them, any echo would seem to add.
type Base = tuple[Objective, list[int]]


@dataclass(frozen=True)
class Answers:
    """For one fold's rows, in memory only: what the user is shown, and what `Target.checks` takes."""

    shown: np.ndarray
    forecasts: np.ndarray | None

    @classmethod
    def of(cls, predictions: Predictions, target: Target, competing: Any = None, X: Any = None) -> Answers:
        """With a model of `competing` events, which takes these rows as X, a forecast is the cumulative incidence."""
        forecasts = target.forecasts(predictions)
        if competing is not None and isinstance(target, Survival) and forecasts is not None:
            forecasts = np.asarray(incidence(predictions, competing, X, np.array([target.midway])))[:, 0]
        return cls(forecasts if target.HAS_CLASSES and forecasts is not None else predictions.point, forecasts)

    @classmethod
    def on_fold(cls, predictions: Predictions, data: Dataset, columns: list[int], fold: Fold) -> Answers:
        competing = competing_model(data, columns, fold[0])
        return cls.of(predictions, data.target, competing, competing and take(data.table.source, fold[1], columns))


def judged(predictions: Predictions, scoring: Scoring, data: Dataset, rows: np.ndarray) -> HeldOut:
    sheet = data.target.rows(rows).metric_sheet(predictions, data.weight_of(rows))
    return HeldOut(scoring(predictions, data, rows), sheet)


def score_error(
    predictions: Predictions, scoring: Scoring, data: Dataset, rows: np.ndarray, most: int
) -> dict[str, Any]:
    error, n_parts = jackknife(scoring.on_parts(predictions, data, rows), data, rows, most)
    return {"error": error if np.isfinite(error) else None, "n_parts": n_parts}


def answer(data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Answers:
    return Answers.on_fold(objective.final_predictions(data, columns, params, fold), data, columns, fold)


def usable(data: Dataset, objective: Objective) -> list[int]:
    """What "all columns" means."""
    return sorted(set(range(len(data.table.names))) - {*data.label_columns, *objective.learner.unread(data)})


def judged_fold(
    data: Dataset,
    objective: Objective,
    own: Predictions,
    columns: list[int],
    params: Mapping[str, Any],
    fold: Fold,
    base: Base | None,
    has_yardsticks: bool,
    on_all: Predictions | None = None,
) -> dict[str, Any]:
    """Fields of an `Outcome`: `own` predictions on these columns, beside a model on none and on the `always` ones.

    The yardsticks are a model on all columns, whose predictions may be known as `on_all`, and a lasso.
    """
    test, scoring, unknown = fold[1], objective.scoring, (HeldOut(np.nan, {}), None)

    def beside(model: Objective, used: list[int], params: Mapping[str, Any]) -> tuple[HeldOut, Any]:
        try:
            predictions = persistently(lambda: model.final_predictions(data, used, params, fold))
            return judged(predictions, scoring, data, test), predictions
        except Outage:
            raise
        except Exception as error:  # The user's model may not take every column, nor their scorer a model with none.
            if has_yardsticks:
                warnings.warn(
                    f"A model on {counted(len(used), 'column')} has no held-out score: {error!r}", stacklevel=2
                )
            return unknown

    found: dict[str, Any] = {
        "selected": judged(own, scoring, data, test),
        "all": unknown[0],
        "none": beside(objective, [], params)[0],
        "n_train": len(fold[0]),
        "n_test": len(test),
        **score_error(own, scoring, data, test, _JACKKNIFE_PARTS),
    }
    if has_yardsticks:
        features = usable(data, objective)
        found["all"] = beside(objective, features, params)[0] if on_all is None else judged(on_all, scoring, data, test)
        found["lasso"], lasso = beside(Objective(Lasso(seed=objective.learner.seed), scoring), features, {})
        found["lasso_size"] = lasso and len(lasso.model.columns_used_)
    if base is not None and set(base[1]) == set(columns):
        found |= {"base": found["selected"], "gain_error": 0.0}
    elif base is not None:
        found["base"], alone = beside(*base, params)
        if alone is not None:
            ours, theirs = (scoring.on_parts(each, data, test) for each in (own, alone))
            error = jackknife(lambda kept: ours(kept) - theirs(kept), data, test, _JACKKNIFE_PARTS)[0]
            found["gain_error"] = error if np.isfinite(error) else None
    return found


def similar_pairs(data: Dataset, outcomes: list[Outcome], seed: int) -> list[tuple[int, int, float]]:
    """Among the columns that any fold took."""
    names = {name for outcome in outcomes for name in outcome.columns}
    columns = sorted(positions(names, data.table.names, "The selector"))[:_MOST_COMPARED]
    if not columns:
        return []
    closeness = np.triu(correlations(data, np.arange(data.n_rows), columns, seed))
    return [(columns[i], columns[j], float(min(closeness[i, j], 1))) for i, j in np.argwhere(closeness >= _SIMILAR)]
