"""The mean of several families' predictions, and the default learner, which leaves the choice to the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from optsel.data.dataset import Dataset
from optsel.models.calibration import Calibration
from optsel.models.families.family import Family
from optsel.models.families.fold_view import FoldView
from optsel.models.families.kernel import NarrowKernel, WideKernel
from optsel.models.families.linear import Linear
from optsel.models.families.trees import Trees
from optsel.models.fitting import fit_weighted
from optsel.models.learner import Learner
from optsel.models.table_model import Classifier, Regressor, TableModel
from optsel.targets import Target

FAMILIES: dict[str, type[Family]] = {family.KEY: family for family in (Linear, WideKernel, NarrowKernel, Trees)}
_LINEAR, _WIDE, _NARROW, _TREES = FAMILIES
# With more training rows than this, trees learn whatever a kernel would, in less time.
_MOST_KERNEL_ROWS = 2000
# From here on, the rankings for linear models agree so well that one of them serves.
_AMPLE_ROWS = 1000


@dataclass(frozen=True, kw_only=True)
class Blend(Family):
    keys: tuple[str, ...]

    @cached_property
    def _members(self) -> list[Family]:
        return [_of_keys((key,), self) for key in self.keys]

    @property
    def name(self) -> str:
        return " + ".join(member.name for member in self._members)

    @property
    def final_cost(self) -> float:
        return max(member.final_cost for member in self._members)

    @property
    def finds_interactions(self) -> bool:
        return any(member.finds_interactions for member in self._members)

    def stored(self) -> list[str]:
        return list(self.keys)

    def answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        return self.quick_answers(view, columns, params)  # Its members keep theirs, so it need not.

    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        return np.add.reduce([member.answers(view, columns, {}) for member in self._members]) / len(self.keys)

    def settled(
        self, data: Dataset, views: Sequence[FoldView], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        estimators, answers = zip(*(member.settled(data, views, {}) for member in self._members))
        model = BlendClassifier if data.target.n_classes else BlendRegressor
        return model(list(estimators)), [np.mean(in_view, axis=0) for in_view in zip(*answers)]


class Automatic(Trees):
    """Stands for whichever family or blend suits the table. Until that is known, it is trees."""

    name = "auto"

    def contenders(self, n_rows: int, target: Target) -> list[tuple[str, Learner]]:
        smooth: list[tuple[str, ...]] = [(_LINEAR,)]
        with_trees: list[tuple[str, ...]] = [(_TREES,), (_LINEAR, _TREES)]
        if target.aim.quantile is not None:  # The mean of two quantiles is none.
            with_trees = [(_TREES,)]
        if n_rows <= _MOST_KERNEL_ROWS and target.aim.is_plain:
            smooth += [(_WIDE,), (_NARROW,), (_LINEAR, _NARROW)]
            with_trees += [(_NARROW, _TREES), (_LINEAR, _NARROW, _TREES)]
        # Trees cost the most to fit, so they get only their own ranking.
        pairs = [(ranking, keys) for ranking in Linear.RANKINGS[: 3 if n_rows < _AMPLE_ROWS else 1] for keys in smooth]
        pairs += [(ranking, keys) for ranking in Trees.RANKINGS for keys in smooth + with_trees]
        learners = {keys: _of_keys(keys, self) for keys in smooth + with_trees}
        return [(ranking, learners[keys]) for ranking, keys in pairs]

    def probes(self) -> list[Learner]:
        return [_of_keys((key,), self) for key in (_LINEAR, _TREES)]

    def as_stored(self, keys: Sequence[str], shrink: float) -> Learner:
        return _of_keys(tuple(keys), self).as_stored(keys, shrink)


def _of_keys(keys: tuple[str, ...], like: Family) -> Family:
    settings = {field.name: getattr(like, field.name) for field in fields(Family)}
    return FAMILIES[keys[0]](**settings) if len(keys) == 1 else Blend(keys=keys, **settings)


class _BlendModel(TableModel):
    SAVED = (*TableModel.SAVED, "estimators_", "calibration_")

    def __init__(self, estimators: Sequence[Any]) -> None:
        self.estimators = estimators

    def _learn(self, data: Dataset) -> None:
        X, y = data.table.source, data.target.labels
        self.estimators_ = [fit_weighted(clone(estimator), X, y, data.weight) for estimator in self.estimators]
        self.calibration_: Calibration | None = None


class BlendRegressor(_BlendModel, Regressor):
    """The mean prediction of `estimators_`."""

    def _answers(self, X: Any) -> np.ndarray:
        return np.asarray(np.mean([estimator.predict(X) for estimator in self.estimators_], axis=0))


class BlendClassifier(_BlendModel, Classifier):
    """The mean probabilities of `estimators_`, calibrated."""

    def calibrate(self, calibration: Calibration) -> None:
        self.calibration_ = calibration

    def _answers(self, X: Any) -> np.ndarray:
        answers = np.mean([estimator.predict_proba(X) for estimator in self.estimators_], axis=0)
        return np.asarray(answers if self.calibration_ is None else self.calibration_.apply(answers, self.classes_))
