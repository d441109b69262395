"""What every kind of target provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from optsel.targets.aims import MEAN, Aim
from optsel.targets.checks import checks_of_means
from optsel.targets.metrics import Weight
from optsel.targets.predictions import Predictions


@dataclass(frozen=True)
class TargetColumn:
    """The user's y. `numbers` is None for text and categories, and seconds for dates."""

    labels: pd.Series
    numbers: np.ndarray | None
    is_date: bool
    name: str | None
    events: pd.Series | None = None  # Where `labels` are durations.
    exposure: np.ndarray | None = None
    is_pair_unclear: bool = False  # Whether `events` and `labels` might be two targets.


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """`values` holds one number for each row. Methods read every row: take `rows` first for a part."""

    values: np.ndarray
    name: str | None = None
    classes: np.ndarray | None = None
    aim: Aim = MEAN
    is_guessed: bool = False  # Whether only the values of y gave its kind.

    TASK: ClassVar[str]  # What users pass as `task`.
    STORED_TASKS: ClassVar[tuple[str, ...]]  # What `task` below can be.
    ESTIMATOR_TYPE: ClassVar[str]  # As in scikit-learn's tags.
    SCARCE_ROWS_KEPT: ClassVar[int]  # How many of those that `n_scarce` counts a sample should hold.
    IS_CONTINUOUS: ClassVar[bool]  # Whether `outcome` has ranks and a spread that are worth testing.
    HAS_CLASSES: ClassVar[bool] = False
    LOSS_HELPS_SIZE: ClassVar[bool] = True  # Whether `row_losses` has a say in the size, beside the default metric.
    COLUMN_PRICE: ClassVar[float] = 1.0  # As a share of the usual price of more columns.

    @classmethod
    def suits(cls, column: TargetColumn) -> bool:
        """Whether to read the column as this kind when nothing states the task."""
        return False

    @classmethod
    @abstractmethod
    def read(cls, column: TargetColumn, positive: Any, aim: Aim) -> Self:
        """Check and encode the column."""

    @classmethod
    def is_required_by(cls, column: TargetColumn) -> bool:
        """Whether no other kind could read the column."""
        return False

    @classmethod
    def is_implied_by(cls, metric: str) -> bool:
        return False

    @property
    @abstractmethod
    def task(self) -> str:
        """The name under which a study stores this target."""

    def rows(self, index: np.ndarray) -> Self:
        return replace(self, values=self.values[index])

    def identity(self) -> list[Any]:
        """What tells it from another with the same `values`, `task` and `classes`."""
        return []

    def facts(self) -> dict[str, Any]:
        """Fields of a saved `Model` that only this kind of target sets."""
        return {}

    @property
    def split_labels(self) -> np.ndarray:
        """What a splitter gets as y."""
        return self.labels

    def reading(self) -> str:
        """A sentence for the user, where y could have been meant otherwise."""
        return ""

    @property
    def n_events(self) -> int | None:
        return None

    def of_competing_events(self) -> Target | None:
        """The same rows, with the events that compete taken for those of interest; None if there are none."""
        return None

    @property
    def response(self) -> np.ndarray:
        """What trees are fitted to. Each row then also weighs as much as its `exposure`, if there is one."""
        return self.values

    @property
    def exposure(self) -> np.ndarray | None:
        return None

    def exposed(self, weight: Weight) -> Weight:
        return weight if self.exposure is None else self.exposure * (1 if weight is None else weight)

    def scanned(self) -> Target:
        """What the filter tests the columns against, with the weights of `exposed`."""
        return self

    def slopes(self, linear: np.ndarray, weight: Weight) -> tuple[np.ndarray, np.ndarray]:
        """As `Aim.slopes`, for an aim that is not plain."""
        gradient, curvature = self.aim.slopes(self.values, linear)
        return (gradient, curvature) if weight is None else (gradient * weight, curvature * weight)

    def own_metrics(self) -> tuple[str, ...]:
        """The names under which `own_score` goes."""
        return ()

    def own_score(self, predictions: Predictions, weight: Weight) -> float:
        return -float(np.average(self.row_losses(predictions), weights=weight))

    @classmethod
    def pooled_curves(cls, sheets: Sequence[dict[str, Any]], repeats: int) -> pd.DataFrame | None:
        return None

    @property
    def labels(self) -> np.ndarray:
        """The target as the user wrote it."""
        return self.values

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def class_names(self) -> list[str] | None:
        return None if self.classes is None else list(map(str, self.classes))

    @property
    def class_rows(self) -> list[int] | None:
        return None if self.classes is None else np.bincount(self.values, minlength=self.n_classes).tolist()

    @property
    def strata(self) -> np.ndarray | None:
        """Codes from 0 whose shares folds and samples keep."""
        return None

    @abstractmethod
    def n_scarce(self) -> int:
        """How many rows the rarest outcome has that a model must tell apart; all rows if there is none."""

    def most_folds(self) -> int:
        return len(self.values)

    @abstractmethod
    def default_metric(self, varies_in_each_fold: bool, has_probabilities: bool, has_margins: bool) -> str: ...

    @abstractmethod
    def takes_metric(self, metric: str) -> bool: ...

    @abstractmethod
    def metric_sheet(self, predictions: Predictions, weight: Weight) -> dict[str, Any]:
        """Totals that describe these predictions, as JSON can hold them."""

    def forecasts(self, predictions: Predictions) -> np.ndarray | None:
        """By row, what should come true on average; None if the model says no such thing."""
        return None if self.aim.quantile is not None else predictions.point

    def checks(self, forecasts: np.ndarray, weight: Weight) -> dict[str, Any]:
        """Calibration and binned curves of many folds' `forecasts` together, as JSON can hold them."""
        return checks_of_means(self.values, forecasts, weight, self.aim.is_positive)

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of a linear model's coefficient is called, if the model adds logarithms."""
        return "ratio of means" if self.aim.is_positive else None

    def as_in_training(self, classes: np.ndarray | None, aim: Aim) -> Self:
        """Another cohort's target, coded like that of a model with these classes and this aim."""
        aim.check(self.values)
        return replace(self, aim=aim)

    @classmethod
    def pooled_sheet(cls, sheets: Sequence[dict[str, Any]]) -> dict[str, float]:
        """One figure for each metric, from the sheets of several folds."""
        return dict(pd.DataFrame(sheets).mean())

    @abstractmethod
    def constant_prediction(self, weight: Weight) -> np.ndarray:
        """What a model with no columns says for any row."""

    def score_of_flag(self, flag: np.ndarray) -> float:
        """The default metric of a yes or no for each row, where that needs no model; else 0."""
        return 0.0

    @abstractmethod
    def encoded(self) -> np.ndarray:
        """Rows by outputs: what least squares would be fitted to."""

    @staticmethod
    @abstractmethod
    def from_least_squares(fitted: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Answers, as `Predictions` takes them, from a fit to `encoded`, whose mean is `mean`."""

    @abstractmethod
    def row_losses(self, predictions: Predictions) -> np.ndarray:
        """A smooth loss for each row, far less noisy than a metric that counts or ranks."""

    @abstractmethod
    def simplified(self, rows: np.ndarray) -> tuple[Self, float]:
        """These rows as the filter's small model learns them, and the unit of that model's output."""

    @abstractmethod
    def outcome(self) -> np.ndarray:
        """Rows by parts: what the filter scans the columns against."""

    def whole_outcome(self) -> np.ndarray:
        """As `outcome`, with nothing merged to save time. For the first scan alone."""
        return self.outcome()
