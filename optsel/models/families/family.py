"""What the built-in learners share. Each has a quick form that scores subsets, and a thorough one for the user."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.data.table import column_names, take
from optsel.models.balance import corrected
from optsel.models.families.correction import Correction
from optsel.models.families.fold_view import FoldView, view_of
from optsel.models.families.mixtures import others
from optsel.models.learner import Learner
from optsel.models.table_model import Classifier, Regressor, TableModel
from optsel.targets import Target
from optsel.targets.predictions import ModelPredictions, Predictions

# The final model's settings are chosen on five folds of at most so many rows, or on as few folds as validate enough.
_FOLDS, MOST_SETTLING_ROWS, _ENOUGH_VALIDATED = 5, 100_000, 600
_FOR_A_TAIL = 5000

type Fitting = tuple[FoldView, list[int]]  # A fold, and the columns that it uses.


@dataclass(frozen=True)
class Settlement:
    """The final estimator, unfitted, with the corrections that held-out answers call for."""

    estimator: Any
    correction: Correction


@dataclass(frozen=True, kw_only=True)
class Family(Learner):
    """`slope` is the calibration's, from folds that chose their own columns. Fixed ones would flatter it."""

    slope: float | None = None
    settlement: Settlement | None = None

    KEY: ClassVar[str]  # Its name in a stored stack.

    @abstractmethod
    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        """For the validation rows: values, or rows by classes of probabilities."""

    @abstractmethod
    def settled(
        self, target: Target, n_columns: int, fittings: Sequence[Fitting], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        """The final estimator, unfitted, and each fold's answers at the settings that the others choose."""

    def stored(self) -> list[str]:
        return [self.KEY]

    def as_stored(
        self, keys: Sequence[str], weights: Sequence[float] | None = None, slope: float | None = None
    ) -> Learner:
        return replace(self, slope=slope)

    @property
    def calibration_slope(self) -> float | None:
        calibration = self.settlement and self.settlement.correction.calibration
        return calibration.slope if calibration else self.slope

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
            known = np.append(rows[0], np.zeros(len(values), int))  # The new rows' targets are never read.
            view = FoldView(
                replace(training, table=table, target=training.target.rows(known), weight=training.weight_of(known)),
                (rows[0], rows[1]),
                self.balance,
            )
            return self._corrected_answers(view, list(range(len(columns))), params)

        model = (_QuickClassifier if data.target.n_classes else _QuickRegressor)(training, answer)
        return ModelPredictions(model, take(data.table.source, fold[1], columns), data.target.classes)

    def _corrected_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        answers = self.answers(view, columns, params)
        return answers if view.shares is None else corrected(answers, view.shares)

    def cross_validated(
        self, data: Dataset, subsets: Sequence[list[int]], params: Mapping[str, Any], folds: Sequence[Fold]
    ) -> tuple[Learner, list[Predictions]]:
        fittings = [(view_of(data, fold, self.balance), columns) for fold, columns in zip(folds, subsets)]
        estimator, answers = self.settled(data.target, round(np.median(list(map(len, subsets)))), fittings, params)

        def correction(choosers: Sequence[int]) -> Correction:
            # Weights by class ask for probabilities that lean their way.
            if not choosers or {"class_weight", "scale_pos_weight"} & params.keys():
                return Correction()
            rows = np.concatenate([folds[at][1] for at in choosers])
            return Correction.learn(
                data, rows, np.concatenate([answers[at] for at in choosers]), self.balance, self.slope
            )

        by_fold = [
            correction(others(at, len(folds))).predictions(answers[at], view.shares, data.target)
            for at, (view, _) in enumerate(fittings)
        ]
        return replace(self, settlement=Settlement(estimator, correction(range(len(folds))))), by_fold

    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any:
        every = np.arange(data.n_rows) if rows is None else rows
        settlement = self.settlement or self._settlement(data, columns, params, every)
        model = self.fit_built_in(clone(settlement.estimator), data, columns, rows)
        correction, inner = settlement.correction, model.estimator_ if self.balance else model
        if data.time is not None and correction.calibration is not None:
            # The last periods show how sure the model may be, but not how common each class is over all of them.
            sample = stratified_sample(data, every, MOST_SETTLING_ROWS, self.seed)
            answers = ModelPredictions(
                inner, take(data.table.source, sample, columns), data.target.classes
            ).probabilities
            correction = Correction.learn(data, sample, answers, self.balance, correction.calibration.slope)
        correction.apply(inner)
        return model

    def _settlement(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray) -> Settlement:
        part = data.part(stratified_sample(data, rows, MOST_SETTLING_ROWS, self.seed), columns)
        folds, every = settling_folds(part, self.seed), list(range(len(columns)))
        if not folds:
            return Settlement(self.settled(part.target, len(columns), [], params)[0], Correction())
        hurried = replace(self, seconds=self.seconds and self.seconds * part.n_rows / len(rows))
        settled = hurried.cross_validated(part, [every] * len(folds), params, folds)[0]
        assert isinstance(settled, Family) and settled.settlement is not None
        return settled.settlement


@contextmanager
def side_by_side(n_threads: int) -> Iterator[Callable[..., list[Any]]]:
    """Yields `each(work, items)`, for the folds of one task."""
    with ThreadPoolExecutor(n_threads) as threads:
        yield lambda work, items: list((map if n_threads == 1 else threads.map)(work, items))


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
        answers = self.answer(self.encoded(X))
        return answers if answers.ndim == 1 else answers[:, self._order]


class _QuickRegressor(_QuickModel, Regressor):
    pass


class _QuickClassifier(_QuickModel, Classifier):
    pass
