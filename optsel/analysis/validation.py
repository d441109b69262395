"""A frozen model on another cohort."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from optsel.analysis.assessment import Assessment
from optsel.analysis.held_out import Answers, judged, score_error
from optsel.analysis.out_of_fold import OutOfFold
from optsel.data.dataset import Dataset, prepare
from optsel.data.large.scanned import opened
from optsel.data.names import listed, number
from optsel.data.table import as_pandas, as_tabular, column_names, take
from optsel.models import learner_for
from optsel.models.scoring import Scoring
from optsel.saved.distributions import shifts
from optsel.saved.frozen_model import Model
from optsel.store.schema import AssessmentSettings, HeldOut, Outcome, Resamples
from optsel.targets import kind_stored_as
from optsel.targets.predictions import ModelPredictions, Predictions

_PARTS = 60


class Validation(Assessment):
    """The result of `validate`: an `Assessment` with one fold, the cohort.

    Attributes:
        shift: By column, what has `moved` since training, and by how much; None if the model does not know.
        moved: The columns whose values or gaps have moved.
    """

    def __init__(self, record: Resamples, answers: OutOfFold, shift: pd.DataFrame | None) -> None:
        super().__init__("", record, answers)
        self.shift = shift
        self.moved: list[str] = [] if shift is None else shift.index[shift["moved"] != ""].tolist()

    def summary(self) -> str:
        interval, n_rows = self.interval_in_words(), self.record.outer[0].n_test
        none = "" if np.isnan(self.score_none) else f", against {number(self.score_none)} with no columns"
        sentences = [f"On these {n_rows:,} rows, {self.metric} is {number(self.score)}{interval}{none}."]
        if self.shift is not None:
            moved = listed([f"{name} ({self.shift['moved'][name]})" for name in self.moved])
            sentences.append(f"Moved since training: {moved}." if moved else "No column has moved since training.")
        return " ".join(filter(None, [sentences[0], self.calibration_in_words(), *sentences[1:]]))


def validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    scoring: Any = None,
) -> Validation:
    """Score a model on rows from elsewhere, without fitting anything.

    Args:
        model: What `optsel.load` returned, or a fitted `SubsetSearch`.
        groups, time: They tell which rows err together, which widens the interval. If a column named the subjects
            in training, and X has it, that is the groups.
        scoring: By default the metric that the model was chosen by, or the task's if that was a scorer of your own.
    """
    scoring = getattr(model, "scoring", None) if scoring is None else scoring
    model = getattr(model, "model_", model)
    if not isinstance(model, Model):
        raise TypeError(f"validate needs a loaded model or a fitted SubsetSearch, not a {type(model).__name__}.")
    by_row = {"groups": groups, "time": time, "sample_weight": sample_weight, "exposure": exposure}
    X, y, by_row = opened(X, y, by_row, only=[*model.columns, model.subjects])
    X = as_tabular(X)
    if groups is None and model.subjects in (column_names(X) or ()):
        by_row["groups"] = X[model.subjects]
    if exposure is None and model.has_exposure:
        raise ValueError("The model predicts a rate, so its validation needs each row's exposure: pass exposure.")
    own = model.selected(X)
    data = _cohort(model, own, y, **by_row)
    rows = np.arange(data.n_rows) if data.weight is None else np.flatnonzero(data.weight)
    metric, predictions = (
        _scoring(scoring, model, data, rows),
        ModelPredictions(model.estimator, own, data.target.classes),
    )
    predictions = predictions if len(rows) == data.n_rows else predictions.rows(rows)  # type: ignore[assignment]
    unknown = none = HeldOut(np.nan, {})
    if model.constant is not None and not metric.needs_model:
        none = judged(Predictions(np.full((len(rows), *model.constant.shape), model.constant)), metric, data, rows)
    scores = {"selected": judged(predictions, metric, data, rows), "all": unknown, "none": none}
    error = score_error(predictions, metric, data, rows, _PARTS)
    outcome = Outcome(model.columns, {}, **scores, **error, n_train=len(rows), n_test=len(rows))  # type: ignore[arg-type]
    answers = OutOfFold(data, [rows], lambda _: Answers.of(predictions, data.target, model.competing, take(own, rows)))
    settings = AssessmentSettings(model.task, data.target.class_names, metric.name, metric.top, "", None, True)
    record = Resamples(settings, model.columns, [outcome], np.nan, [], [], [], checks=answers.checks())
    if model.distributions is None or model.encoding is None:
        return Validation(record, answers, None)
    return Validation(record, answers, shifts(model.distributions, model.encoding, as_pandas(own), model.columns))


def _cohort(model: Model, X: Any, y: Any, **by_row: Any) -> Dataset:
    kind = kind_stored_as(model.task)
    positive = None if kind.HAS_CLASSES else model.positive
    if np.ndim(y) == 1 and not getattr(getattr(y, "dtype", None), "names", None) and pd.Series(y).nunique() < 2:
        raise ValueError("A validation needs rows whose outcomes differ, but these have at most one outcome.")
    data = prepare(X, y, **by_row, task=kind.TASK, positive=positive)
    classes = model.classes_ if kind.HAS_CLASSES and model.classes is None else model.classes
    return replace(data, target=data.target.as_in_training(classes, model.aim))


def _scoring(stated: Any, model: Model, data: Dataset, rows: np.ndarray) -> Scoring:
    learner, folds = learner_for(None if model.is_built_in else model.estimator), [(rows, rows)]
    try:
        return Scoring.of(model.metric if stated is None else stated, data, learner, folds)
    except ValueError:
        if stated is not None:
            raise
        return Scoring.of(None, data, learner, folds)
