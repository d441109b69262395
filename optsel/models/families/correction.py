"""What held-out answers say is off in a model: its calibration, the level of its quantile, or its baseline hazard."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.models.balance import balancing, corrected
from optsel.models.calibration import Calibration
from optsel.targets import Target
from optsel.targets.predictions import HazardPredictions, Predictions
from optsel.targets.survival import Survival


@dataclass(frozen=True)
class Correction:
    calibration: Calibration | None = None
    shift: float = 0.0
    baseline: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def learn(
        cls, data: Dataset, rows: np.ndarray, answers: np.ndarray, balance: bool, slope: float | None
    ) -> Correction:
        target, weight = data.target.rows(rows), data.weight_of(rows)
        if target.n_classes:
            weight = balancing(target.values, weight, target.n_classes)[0] if balance else weight
            return cls(Calibration.learn(answers, target.values, weight, target.classes, slope))
        if isinstance(target, Survival):
            return cls(baseline=target.baseline(answers, weight))
        if target.aim.quantile is not None:  # A model covers fewer new rows than known ones.
            return cls(shift=float(np.quantile(target.values - answers, target.aim.quantile)))
        return cls()

    def predictions(self, answers: np.ndarray, shares: np.ndarray | None, target: Target) -> Predictions:
        """`shares` are the classes' real ones, if the model was trained on balanced classes."""
        if self.baseline is not None:
            return HazardPredictions(answers, *self.baseline)
        answers = answers + self.shift if self.calibration is None else self.calibration.apply(answers, target.classes)
        return Predictions(answers if shares is None else corrected(answers, shares))

    def apply(self, model: Any) -> None:
        """A model of hazards has a baseline of its own."""
        if self.calibration is not None:
            model.calibrate(self.calibration)
        if self.shift:
            model.shift(self.shift)
