"""The stack: a weighted mean of the families' predictions. It is the default learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import clone

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import Encoded
from optsel.models.calibration import Calibration
from optsel.models.families.family import Family, Fitting
from optsel.models.families.fold_view import FoldView, view_of
from optsel.models.families.kernel import Kernel
from optsel.models.families.linear import Linear
from optsel.models.families.mixtures import best_mixture, mixed, mixtures, others
from optsel.models.families.trees import Trees
from optsel.models.fitting import fit_weighted
from optsel.models.learner import Learner, Voter
from optsel.models.table_model import Classifier, Regressor, TableModel
from optsel.targets import Target

FAMILIES: dict[str, type[Family]] = {family.KEY: family for family in (Linear, Kernel, Trees)}
# With more training rows than this, trees learn whatever a kernel would, in less time.
_MOST_KERNEL_ROWS = 2000
_FINAL_WEIGHT_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class Stack(Family):
    """Without `weights`, they are equal."""

    keys: tuple[str, ...] = tuple(FAMILIES)
    weights: tuple[float, ...] | None = None

    name = "auto"

    @property
    def final_cost(self) -> float:
        return max(member.final_cost for member in self.members())

    def suited(self, target: Target, n_rows: int) -> Learner:
        has_kernel = n_rows <= _MOST_KERNEL_ROWS and target.aim.is_plain
        return replace(self, keys=tuple(key for key in self.keys if has_kernel or key != Kernel.KEY))

    def members(self) -> list[Family]:
        return [self._family(key) for key in self.keys]

    def _family(self, key: str) -> Family:
        return FAMILIES[key](**{field.name: getattr(self, field.name) for field in fields(Family)})

    def weighted(self, weights: np.ndarray) -> Learner:
        kept = np.flatnonzero(weights)
        return self.as_stored([self.keys[at] for at in kept], weights[kept].tolist(), self.slope)

    def stored(self) -> list[str]:
        return list(self.keys)

    def as_stored(
        self, keys: Sequence[str], weights: Sequence[float] | None = None, slope: float | None = None
    ) -> Learner:
        stack = replace(self, keys=tuple(keys), weights=tuple(weights) if weights else None, slope=slope)
        return stack if len(keys) > 1 else stack._family(keys[0])

    def voters(self) -> Sequence[Voter]:
        return Trees(seed=self.seed).voters()

    def answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        return self.quick_answers(view, columns, params)  # Its members keep theirs, so it need not.

    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        return np.average(self._members_answers(view, columns), axis=0, weights=self.weights)

    def _members_answers(self, view: FoldView, columns: list[int]) -> np.ndarray:
        return np.array([member.answers(view, columns, {}) for member in self.members()])

    def mixture_losses(self, data: Dataset, grid: np.ndarray, columns: list[int], fold: Fold) -> np.ndarray:
        view = view_of(data, fold, self.balance)
        return view.losses(grid, self._members_answers(view, columns))

    def settled(
        self, target: Target, n_columns: int, fittings: Sequence[Fitting], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        """Trained to the end, trees gain on the others, so the weights are chosen anew."""
        estimators, by_member = zip(*(member.settled(target, n_columns, fittings, {}) for member in self.members()))
        grid, answers = mixtures(len(self.keys), _FINAL_WEIGHT_STEPS), list(map(np.array, zip(*by_member)))
        losses = np.array([view.losses(grid, own) for own, (view, _) in zip(answers, fittings)])

        def chosen_by(folds: Sequence[int]) -> np.ndarray:
            n_rows = sum(len(fittings[at][0].test) for at in folds)
            return grid[best_mixture(grid, losses[list(folds)].sum(axis=0), n_rows)]

        weights = chosen_by(range(len(fittings))) if fittings else np.ones(len(estimators))
        kept, blend = list(compress(estimators, weights)), BlendClassifier if target.n_classes else BlendRegressor
        model = blend(kept, weights[weights > 0].tolist()) if len(kept) > 1 else kept[0]
        return model, [mixed(chosen_by(others(at, len(answers))), own) for at, own in enumerate(answers)]


def families_of(model: Any) -> list[str]:
    """Of a fitted built-in model."""
    while hasattr(model, "estimator_"):
        model = model.estimator_
    return [member.FAMILY for member in getattr(model, "estimators_", [model]) if hasattr(member, "FAMILY")]


class _BlendModel(TableModel):
    SAVED = (*TableModel.SAVED, "estimators_", "calibration_", "weights", "shift_")

    # For models that an earlier release fitted.
    weights: Sequence[float] | None = None
    shift_ = 0.0

    def __init__(self, estimators: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        self.estimators = estimators
        self.weights = weights

    def _learn(self, data: Dataset) -> None:
        X, y = data.table.source, data.target.labels
        self.estimators_ = [fit_weighted(clone(estimator), X, y, data.weight) for estimator in self.estimators]
        self.calibration_: Calibration | None = None
        self.shift_ = 0.0

    def _mean(self, method: str, X: Any) -> np.ndarray:
        cells = self.encoded(X).view(Encoded)  # Once, for all of them.
        answers = [getattr(estimator, method)(cells) for estimator in self.estimators_]
        return np.asarray(np.average(answers, axis=0, weights=self.weights))


class BlendRegressor(_BlendModel, Regressor):
    """The weighted mean prediction of `estimators_`."""

    def _answers(self, X: Any) -> np.ndarray:
        return self._mean("predict", X) + self.shift_

    def shift(self, amount: float) -> None:
        self.shift_ += amount


class BlendClassifier(_BlendModel, Classifier):
    """The weighted mean probabilities of `estimators_`, calibrated."""

    def calibrate(self, calibration: Calibration) -> None:
        self.calibration_ = calibration

    def _answers(self, X: Any) -> np.ndarray:
        answers = self._mean("predict_proba", X)
        return answers if self.calibration_ is None else self.calibration_.apply(answers, self.classes_)
