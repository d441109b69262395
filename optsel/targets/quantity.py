"""A number to predict: regression."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from optsel.targets.aims import Aim
from optsel.targets.base import Target, TargetColumn
from optsel.targets.metrics import Weight, is_for_numbers, neg_mean_squared_error, r2
from optsel.targets.predictions import Predictions

# Whole numbers with more distinct values than this are a quantity, unless the table shows them to be labels.
MOST_NUMBERED_CLASSES = 10
# Values further beyond these quantiles than the two are apart count as outliers.
_TAILS = (0.01, 0.99)
_FAR, _FEWEST_FAR, _MUCH = 8, 6, 0.2  # In deviations; in rows; as a share of the variance.


class Quantity(Target):
    TASK = task = "regression"
    STORED_TASKS: ClassVar[tuple[str, ...]] = (TASK,)
    ESTIMATOR_TYPE = "regressor"
    IS_CONTINUOUS, SCARCE_ROWS_KEPT = True, 60

    @classmethod
    def suits(cls, column: TargetColumn) -> bool:
        if column.numbers is None or column.is_date:
            return column.is_date
        distinct = np.unique(column.numbers)
        most_classes = max(2, min(MOST_NUMBERED_CLASSES, len(column.numbers) // 2))
        return len(distinct) > most_classes or bool((distinct % 1).any())

    @classmethod
    def read(cls, column: TargetColumn, positive: Any, aim: Aim) -> Self:
        if column.numbers is None:
            raise ValueError(f"Regression needs a numeric y, but it holds labels such as {column.labels.iloc[0]!r}.")
        if positive is not None:
            raise ValueError("A positive class was named, but y is a regression target.")
        aim.check(column.numbers)
        return cls(column.numbers, column.name, aim=aim)

    @classmethod
    def is_implied_by(cls, metric: str) -> bool:
        return is_for_numbers(metric)

    def n_scarce(self) -> int:
        """Far values, if they hold much of the variance and are more than a few."""
        deviations = self.values - self.values.mean()
        squares = np.square(deviations / (np.abs(deviations).max() or 1))
        far = squares[squares > _FAR**2 * squares.mean()]
        return len(far) if len(far) >= _FEWEST_FAR and far.sum() > _MUCH * squares.sum() else len(squares)

    def default_metric(self, varies_in_each_fold: bool, has_probabilities: bool, has_margins: bool) -> str:
        if not self.aim.is_plain:
            return self.loss_name
        return "r2" if varies_in_each_fold else "neg_mean_squared_error"

    @property
    def loss_name(self) -> str:
        deviance = {1.0: "poisson", 2.0: "gamma"}.get(self.aim.power, "tweedie")
        return "neg_mean_pinball_loss" if self.aim.quantile is not None else f"neg_mean_{deviance}_deviance"

    def own_metrics(self) -> tuple[str, ...]:
        return () if self.aim.is_plain else (self.loss_name,)

    def identity(self) -> list[Any]:
        return [] if self.aim.is_plain else [self.aim]

    def takes_metric(self, metric: str) -> bool:
        return is_for_numbers(metric)

    def metric_sheet(self, predictions: Predictions, weight: Weight) -> dict[str, Any]:
        covered = np.average(self.values <= predictions.point, weights=weight)
        return ({} if self.aim.quantile is None else {"coverage": float(covered)}) | {
            "r2": r2(self.values, predictions, weight),
            "rmse": float(np.sqrt(-neg_mean_squared_error(self.values, predictions, weight))),
            "mae": float(np.average(np.abs(self.values - predictions.point), weights=weight)),
        }

    def constant_prediction(self, weight: Weight) -> np.ndarray:
        if self.aim.quantile is not None:
            return np.asarray(np.quantile(self.values, self.aim.quantile, weights=weight, method="inverted_cdf"))
        return np.asarray(np.average(self.values, weights=weight))

    def encoded(self) -> np.ndarray:
        return self.values[:, None]

    @staticmethod
    def from_least_squares(fitted: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return fitted[:, 0]

    def row_losses(self, predictions: Predictions) -> np.ndarray:
        return self.aim.losses(self.values, predictions.point)

    def simplified(self, rows: np.ndarray) -> tuple[Self, float]:
        values, unit = _tamed(self.values[rows])
        return replace(self, values=values, aim=Aim()), unit

    def outcome(self) -> np.ndarray:
        return _tamed(self.values)[0][:, None]


def _tamed(y: np.ndarray) -> tuple[np.ndarray, float]:
    """Between -1 and 1, with far outliers drawn in, and the size of the new unit."""
    low, high, middle = np.quantile(y, [*_TAILS, 0.5])
    if high > low:
        y = np.clip(y, 2 * low - high, 2 * high - low)
    unit = float(np.abs(y - middle).max()) or 1.0
    return (y - middle) / unit, unit
