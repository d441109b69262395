"""The lasso on all columns, as the yardstick that a reviewer asks for. Its penalty is chosen by cross-validation."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.models.families.designed import DesignedModel
from optsel.models.families.family import settling_folds
from optsel.models.families.fold_view import FoldView
from optsel.models.families.reweighting import on_own_scale
from optsel.models.learner import Learner, Voter
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.table_model import Classifier, Regressor
from optsel.targets import Target
from optsel.targets.aims import Aim
from optsel.targets.predictions import Predictions

# Each penalty is this share of the last. The path ends so many steps after its best, or at a ten-thousandth.
_STEP, _PATIENCE, _MOST_STEPS = 0.7, 3, 26
_REWEIGHTINGS, _SETTLED, _LONGEST_STEP, _LARGEST_SUM = 4, 0.03, 4.0, 30
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 10_000_000, 1000

type Slopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Lasso(Learner):
    name = "lasso"

    def voters(self) -> list[Voter]:
        return []

    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any:
        most = int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS))
        rows = stratified_sample(data, np.arange(data.n_rows) if rows is None else rows, most, self.seed)
        n_steps, target = _best_step(data.part(rows, columns), self.seed), data.target
        model = LassoClassifier(n_steps) if target.n_classes else LassoRegressor(n_steps, target.aim)
        return self.fit_built_in(model, data, columns, rows)


def _best_step(data: Dataset, seed: int) -> int:
    def losses(view: FoldView) -> Iterator[float]:
        (train, test), target = view.terms(range(len(data.table.names))), data.target.rows(view.test)
        for point in _path(train, view.target, view.own_weight):
            answers = Predictions(_answers(test, point, bool(target.n_classes), target.aim))
            yield float(np.average(target.row_losses(answers), weights=data.weight_of(view.test)))

    curve: list[float] = []
    for by_fold in zip(*(losses(FoldView(data, fold)) for fold in settling_folds(data, seed))):
        curve.append(float(np.nan_to_num(sum(by_fold), nan=np.inf)))
        if len(curve) > np.argmin(curve) + _PATIENCE:
            break
    return int(np.argmin(curve)) if curve else _MOST_STEPS // 4


def _answers(terms: np.ndarray, point: np.ndarray, has_classes: bool, aim: Aim) -> np.ndarray:
    sums = terms.T @ point[:-1] + point[-1]
    if not has_classes:
        return on_own_scale(sums[:, 0], aim.is_positive)
    chances = expit(np.clip(np.hstack([-sums, sums]) if sums.shape[1] == 1 else sums, -_LARGEST_SUM, _LARGEST_SUM))
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))


def _path(terms: np.ndarray, target: Target, weight: np.ndarray | None) -> Iterator[np.ndarray]:
    """Coefficients by output under ever lighter penalties, the intercept last. Each class stands against the rest."""
    starts, outputs = zip(*_outputs(target, np.ones(terms.shape[1]) if weight is None else weight))
    point = np.vstack([np.zeros((len(terms), len(starts))), starts])
    pulls = (np.abs(terms @ slopes(np.full(terms.shape[1], start))[0]) for start, slopes in zip(starts, outputs))
    penalty, is_exact = max(pull.max(initial=0) for pull in pulls), not target.n_classes and target.aim.is_plain
    for _ in range(_MOST_STEPS):
        yield point.copy()
        penalty *= _STEP
        for own, slopes in zip(point.T, outputs) if penalty > 0 else ():
            for _ in range(_REWEIGHTINGS):
                if _descend(terms, own, slopes, penalty, is_exact or target.aim.quantile is not None) < _SETTLED:
                    break


def _outputs(target: Target, weight: np.ndarray) -> list[tuple[float, Slopes]]:
    """For each output, its sum with no columns and the slopes of its loss."""

    def logistic(truth: np.ndarray) -> tuple[float, Slopes]:
        def slopes(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            chances = expit(sums)
            return weight * (truth - chances), weight * np.maximum(chances * (1 - chances), 1e-5)

        return float(np.log((weight @ truth + 1e-9) / (weight @ (1 - truth) + 1e-9))), slopes

    if target.n_classes:
        return list(map(logistic, target.encoded().T[int(target.n_classes == 2) :]))
    start = float(target.constant_prediction(weight))
    if target.aim.is_plain:
        return [(start, lambda sums: (weight * (target.values - sums), weight))]
    if target.aim.is_positive:
        return [
            (np.log(max(start, 1e-12)), lambda sums: target.slopes(np.clip(sums, -_LARGEST_SUM, _LARGEST_SUM), weight))
        ]
    return [(start, lambda sums: target.slopes(sums, weight))]


def _descend(terms: np.ndarray, point: np.ndarray, slopes: Slopes, penalty: float, is_unbounded: bool) -> float:
    """One reweighted step in place, on the terms that are in or would come in. Returns how far it moved the sums."""
    used = np.flatnonzero(point[:-1])
    sums = point[used] @ terms[used] + point[-1]
    gradient, curvature = slopes(sums)
    used = np.flatnonzero((point[:-1] != 0) | (np.abs(terms @ gradient) > penalty))
    if not len(used):
        return 0.0
    total, root = curvature.sum(), np.sqrt(np.maximum(curvature, 1e-300))
    centre, working = terms[used] @ curvature / total, sums + gradient / root**2
    level, scaled = curvature @ working / total, (terms[used] - centre[:, None]) * root
    y = (working - level) * root
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        options = {"precompute": scaled @ scaled.T, "Xy": scaled @ y, "coef_init": point[used], "check_input": False}
        found = lasso_path(scaled.T, y, alphas=[penalty / len(y)], random_state=0, **options)[1][:, 0]
    step = np.append(found, level - centre @ found) - point[[*used, -1]]
    moved = np.abs(step[:-1] @ terms[used] + step[-1])
    point[[*used, -1]] += step if is_unbounded else step / max(1, moved.max() / _LONGEST_STEP)
    return float(moved.mean() / (np.abs(y / root).mean() or 1))


class _LassoModel(DesignedModel):
    def __init__(self, n_steps: int = 0, aim: Aim | None = None) -> None:
        self.n_steps, self.aim = n_steps, aim

    def _learn(self, data: Dataset) -> None:
        target = replace(data.target, aim=self.aim or Aim())
        path = _path(self._learn_terms(data), target, unit_mean(data.weight))
        self.point_ = next(islice(path, self.n_steps, None))
        self.columns_used_ = np.unique(self.design_.owner[self.point_[:-1].any(axis=1)])

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return _answers(self._terms(values), self.point_, hasattr(self, "classes_"), self.aim or Aim())


class LassoRegressor(_LassoModel, Regressor):
    pass


class LassoClassifier(_LassoModel, Classifier):
    pass
