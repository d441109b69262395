"""Counts of events. `values` holds the rate per unit of exposure, and the exposure is part of each row's weight."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from optsel.targets.aims import RATE, Aim
from optsel.targets.base import Target, TargetColumn
from optsel.targets.metrics import Weight
from optsel.targets.predictions import Predictions
from optsel.targets.quantity import Quantity


@dataclass(frozen=True, eq=False)
class Counts(Quantity):
    aim: Aim = RATE
    has_exposure: bool = False

    TASK = task = "count"
    STORED_TASKS = (TASK,)
    IS_CONTINUOUS, SCARCE_ROWS_KEPT = False, 1000

    @classmethod
    def suits(cls, column: TargetColumn) -> bool:
        return False

    @classmethod
    def is_required_by(cls, column: TargetColumn) -> bool:
        return column.exposure is not None

    @classmethod
    def is_implied_by(cls, metric: str) -> bool:
        return False

    @classmethod
    def read(cls, column: TargetColumn, positive: Any, aim: Aim) -> Self:
        counts = Quantity.read(column, positive, RATE).values
        if column.exposure is None:
            return cls(counts, column.name, aim=RATE if aim.is_plain else aim)
        if (wrong := np.flatnonzero((column.exposure == 0) & (counts > 0))).size:
            raise ValueError(f"Row {wrong[0]} has a count but an exposure of 0. Mend or drop such rows.")
        rates = counts / np.where(column.exposure > 0, column.exposure, 1)
        return cls(rates, column.name, aim=aim if aim.is_positive else RATE, has_exposure=True)

    def facts(self) -> dict[str, Any]:
        return {"has_exposure": self.has_exposure}

    @property
    def strata(self) -> np.ndarray | None:
        """Rare events must be in every fold: a rate of 0 has no logarithm."""
        return None if self.values.all() else (self.values > 0).astype(int)

    def n_scarce(self) -> int:
        return max(1, int(np.count_nonzero(self.values)))

    @property
    def ratio_name(self) -> str | None:
        return "rate ratio" if self.aim.is_positive else None

    def metric_sheet(self, predictions: Predictions, weight: Weight) -> dict[str, Any]:
        deviance = np.average(RATE.losses(self.values, predictions.point), weights=weight)
        ratio = np.average(self.values, weights=weight) / np.average(predictions.point, weights=weight)
        return {"poisson_deviance": float(deviance), "observed_over_predicted": float(ratio)}

    def scanned(self) -> Target:
        """Ranks tame overdispersion. But the ranks and spread of a rate tell of the exposure, so it goes as it is."""
        return self if self.has_exposure else Quantity(self.values, self.name)

    def simplified(self, rows: np.ndarray) -> tuple[Self, float]:
        return self.rows(rows), 1.0

    def outcome(self) -> np.ndarray:
        return self.values[:, None] / (self.values.max() or 1)
