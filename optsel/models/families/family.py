"""What the built-in learners share. Each has a quick form that scores subsets, and a thorough one for the user."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.data.table import column_names, take
from optsel.models.balance import balancing, corrected
from optsel.models.calibration import Calibration
from optsel.models.families.fold_view import FoldView, view_of
from optsel.models.hazards import HazardModel
from optsel.models.learner import Learner
from optsel.models.table_model import Classifier, Regressor, TableModel
from optsel.targets.predictions import ModelPredictions, Predictions

# The final model's settings are chosen on five folds of at most so many rows, or on as few folds as validate enough.
_FOLDS, _MOST_ROWS, _ENOUGH_VALIDATED = 5, 100_000, 600
_FOR_A_TAIL = 5000


@dataclass(frozen=True, kw_only=True)
class Family(Learner):
    """`shrink` scales the calibration slope, for the confidence that choosing columns on the same rows adds."""

    shrink: float = 1.0

    KEY: ClassVar[str]  # Its name in a stored blend.

    @abstractmethod
    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        """For the validation rows: values, or rows by classes of probabilities."""

    @abstractmethod
    def settled(
        self, data: Dataset, views: Sequence[FoldView], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        """The final estimator for all columns of `data`, unfitted, and the answers that it would give in each view."""

    def stored(self) -> list[str]:
        return [self.KEY]

    def as_stored(self, keys: Sequence[str], shrink: float) -> Learner:
        return replace(self, shrink=shrink)

    def answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        if params:
            return self.quick_answers(view, columns, params)
        return view.kept((self.KEY, self.seed, *columns), partial(self.quick_answers, view, columns, params))

    def predictions(self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold) -> Predictions:
        return Predictions(self._corrected_answers(view_of(data, fold, self.balance), columns, params))

    def model_predictions(
        self, data: Dataset, columns: list[int], params: Mapping[str, Any], fold: Fold
    ) -> Predictions:
        if not columns:
            return self.final_predictions(data, columns, params, fold)
        training = data.part(fold[0], columns)

        def answer(values: np.ndarray) -> np.ndarray:
            table = replace(training.table, values=np.vstack([training.table.values, values]))
            rows = np.split(np.arange(len(table.values)), [training.n_rows])
            view = FoldView(replace(training, table=table), (rows[0], rows[1]), self.balance)
            return self._corrected_answers(view, list(range(len(columns))), params)

        model = (_QuickClassifier if data.target.n_classes else _QuickRegressor)(training, answer)
        return ModelPredictions(model, take(data.table.source, fold[1], columns), data.target.classes)

    def _corrected_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        answers = self.answers(view, columns, params)
        return answers if view.shares is None else corrected(answers, view.shares)

    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any:
        every = np.arange(data.n_rows) if rows is None else rows
        part = data.part(stratified_sample(data, every, _MOST_ROWS, self.seed), columns)
        views = [FoldView(part, fold, self.balance) for fold in settling_folds(part, self.seed)]
        seconds = None if self.seconds is None else self.seconds * part.n_rows / len(every)
        unfitted, answers = replace(self, seconds=seconds).settled(part, views, params)
        model = self.fit_estimator(
            unfitted if data.target.n_events is None else HazardModel(unfitted), data, columns, rows
        )
        if (
            quantile := data.target.aim.quantile
        ) is not None and answers:  # A model covers fewer new rows than known ones.
            errors = part.y[np.concatenate([view.test for view in views])] - np.concatenate(answers)
            model.shift(float(np.quantile(errors, quantile)))
        # Weights by class ask for probabilities that lean their way.
        if part.target.n_classes and answers and not {"class_weight", "scale_pos_weight"} & params.keys():
            validated = np.concatenate([view.test for view in views])
            calibration = self._calibration(part, validated, np.concatenate(answers))
            (model.estimator_ if self.balance else model).calibrate(calibration)
        return model

    def _calibration(self, data: Dataset, rows: np.ndarray, probabilities: np.ndarray) -> Calibration:
        y, weight, target = data.y[rows], data.weight_of(rows), data.target
        if self.balance:
            weight = balancing(y, weight, target.n_classes)[0]
        learn = partial(Calibration.learn, probabilities, y, weight, target.classes)
        return learn() if self.shrink == 1 else learn(learn().slope * self.shrink)


def settling_folds(data: Dataset, seed: int) -> list[Fold]:
    try:
        folds = make_folds(as_many_as_fit(_FOLDS, data), data, seed)[::-1]  # In time, the last is most like the whole.
    except ValueError:  # The user's own folds may fit a table that ours do not. The defaults then stand.
        return []
    validated = np.cumsum([len(test) for _, test in folds])
    return folds[
        : np.searchsorted(validated, _ENOUGH_VALIDATED if data.target.aim.quantile is None else _FOR_A_TAIL) + 1
    ]


class _QuickModel(TableModel):
    """What a user's scorer gets as the estimator during the search."""

    def __init__(self, training: Dataset, answer: Callable[[np.ndarray], np.ndarray]) -> None:
        self.training, self.answer = training, answer
        self.columns_, self.encoding_ = column_names(training.table.source), training.table.encoding
        self.n_features_in_ = len(training.table.names)
        if training.target.classes is not None:
            self.classes_, self._order = np.unique(training.target.classes, return_index=True)

    def _answers(self, X: Any) -> np.ndarray:
        answers = self.answer(self._encoded(X))
        return answers if answers.ndim == 1 else answers[:, self._order]


class _QuickRegressor(_QuickModel, Regressor):
    pass


class _QuickClassifier(_QuickModel, Classifier):
    pass
