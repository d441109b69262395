"""Smooth models: ridge regression with a Gaussian kernel.

The user's model takes random features in place of the kernel, which would have to keep the training rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.linalg.lapack import sposv

from optsel.data.dataset import Dataset
from optsel.models.calibration import Calibration
from optsel.models.families.designed import DesignedModel
from optsel.models.families.family import Family, Fitting
from optsel.models.families.fold_view import FoldView
from optsel.models.families.mixtures import best_variant
from optsel.models.learner import Voter
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.table_model import Classifier, Regressor
from optsel.targets import Classes, Quantity, Target


class _Shape(NamedTuple):
    """`decay` is how far the kernel's logarithm falls over a squared distance of the terms' total variance."""

    decay: float
    penalty: float


# The search uses the first, which sees interactions. The final model may prefer one that follows less noise, or one
# that follows small clusters.
_NARROW = _Shape(1.2, 0.3)
_SHAPES = (_NARROW, _Shape(0.3, 1.0), _Shape(3.0, 0.3))
# Past this many rows, a few random frequencies cost less than the kernel itself.
_MOST_EXACT_ROWS, _QUICK_FREQUENCIES = 400, 96
_FREQUENCIES = 1024


class Kernel(Family):
    """Follows neighbourhoods, and so interactions of any order."""

    KEY = name = "kernel"

    def voters(self) -> Sequence[Voter]:
        return []

    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        if len(view.train) <= _MOST_EXACT_ROWS:
            return _exact_answers(view, columns, _NARROW)
        # Each column keeps its own draws in every subset, so that two subsets differ by their columns alone.
        draws = [self._draws(view, *each) for each in zip(columns, view.terms_by_column(columns, True))]
        return _answers_by_features(view, columns, _NARROW, np.concatenate(draws))

    def _draws(self, view: FoldView, column: int, terms: np.ndarray) -> np.ndarray:
        shape, seed = (len(terms), _QUICK_FREQUENCIES), [self.seed, column]
        return view.kept(("draws", self.seed, column), lambda: np.random.default_rng(seed).normal(size=shape))

    def settled(
        self, target: Target, n_columns: int, fittings: Sequence[Fitting], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        model = KernelClassifier if target.n_classes else KernelRegressor
        if not fittings:
            return model(_NARROW.decay, self.seed, _NARROW.penalty), []
        answers = [[self._thorough_answers(view, columns, shape) for shape in _SHAPES] for view, columns in fittings]
        losses = [view.losses(np.eye(len(_SHAPES)), np.array(own)) for (view, _), own in zip(fittings, answers)]
        best, by_fold = best_variant(np.array(losses), answers)
        return model(_SHAPES[best].decay, self.seed, _SHAPES[best].penalty), by_fold

    def _thorough_answers(self, view: FoldView, columns: list[int], shape: _Shape) -> np.ndarray:
        if len(view.train) <= _MOST_EXACT_ROWS:
            return self.answers(view, columns, {}) if shape == _NARROW else _exact_answers(view, columns, shape)
        n_terms = sum(map(len, view.terms_by_column(columns, True)))
        draws = np.random.default_rng(self.seed).standard_normal((n_terms, _FREQUENCIES // 4), np.float32)
        return _answers_by_features(view, columns, shape, draws)


def _exact_answers(view: FoldView, columns: list[int], shape: _Shape) -> np.ndarray:
    train, test = view.terms(columns, compress=True)
    outputs, mean = view.outputs
    points = (np.hstack([train, test]) * _reach(train, shape.decay)).astype(np.float32)
    halved, n_train = (points * points).sum(axis=0) / 2, len(view.train)
    kernel = points.T @ points[:, :n_train]
    kernel -= halved[:, None]
    kernel -= halved[:n_train]
    np.exp(kernel, out=kernel)
    kernel += 1
    fitted = kernel[n_train:] @ _solve_dual(kernel[:n_train], outputs, view.weight, shape.penalty)
    return view.target.from_least_squares(fitted + mean, mean)


def _answers_by_features(view: FoldView, columns: list[int], shape: _Shape, draws: np.ndarray) -> np.ndarray:
    train, test = view.terms(columns, compress=True)
    outputs, mean = view.outputs
    frequencies = draws * _reach(train, shape.decay)
    weights = _solve(_features(train, frequencies), outputs, view.weight, shape.penalty)
    return view.target.from_least_squares(_features(test, frequencies) @ weights + mean, mean)


class _KernelModel(DesignedModel):
    FAMILY = Kernel.KEY
    SAVED = (
        *DesignedModel.SAVED,
        "decay",
        "random_state",
        "penalty",
        "frequencies_",
        "mean_",
        "weights_",
        "calibration_",
        "is_single_",
    )
    TARGET: ClassVar[type[Target]]

    # For models that an earlier release fitted.
    penalty = _NARROW.penalty
    is_single_ = False

    def __init__(self, decay: float = 0.5, random_state: int = 0, penalty: float = _NARROW.penalty) -> None:
        self.decay = decay
        self.random_state = random_state
        self.penalty = penalty

    def _learn(self, data: Dataset) -> None:
        terms, encoded = self._learn_terms(data, compress=True), data.target.encoded()
        # The cost is cubic in the rows or in the features, whichever are fewer.
        shape = (len(terms), _FREQUENCIES if data.n_rows < _FREQUENCIES else _FREQUENCIES // 2)
        draws = np.random.default_rng(self.random_state).standard_normal(shape, np.float32)
        self.frequencies_, self.mean_ = draws * _reach(terms, self.decay), np.average(encoded, 0, data.weight)
        features = _features(terms, self.frequencies_)
        self.weights_ = _solve(features, encoded - self.mean_, unit_mean(data.weight), self.penalty)
        self.calibration_: Calibration | None = None
        self.is_single_ = True  # Sines in single precision take a tenth of the time.

    def _answer(self, values: np.ndarray) -> np.ndarray:
        # Sums are in double precision, so that a row's answer does not depend on the rows that come with it.
        angles = self._terms(values).T @ self.frequencies_.astype(float)
        fitted = _waves(angles.astype(np.float32) if self.is_single_ else angles) @ self.weights_.astype(float)
        return self.TARGET.from_least_squares(fitted + self.mean_, self.mean_)


class KernelRegressor(_KernelModel, Regressor):
    """Ridge regression on random Fourier features."""

    TARGET = Quantity


class KernelClassifier(_KernelModel, Classifier):
    """Ridge regression of the classes' indicators on random Fourier features."""

    TARGET = Classes

    def calibrate(self, calibration: Calibration) -> None:
        self.calibration_ = calibration

    def _answer(self, values: np.ndarray) -> np.ndarray:
        answers = super()._answer(values)
        return answers if self.calibration_ is None else self.calibration_.apply(answers, self.classes_)


def _reach(terms: np.ndarray, decay: float) -> float:
    """The factor under which the kernel is exp(-distance² / 2)."""
    variance = np.vdot(terms, terms) / terms.shape[1]
    return float(np.sqrt(2 * decay / variance)) if variance else 0.0


def _features(terms: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Rows by features, whose products approximate the kernel plus 1."""
    return _waves(terms.T.astype(np.float32) @ frequencies.astype(np.float32))


def _waves(angles: np.ndarray) -> np.ndarray:
    count = angles.shape[1]
    features = np.empty((len(angles), 2 * count + 1), angles.dtype)
    np.cos(angles, out=features[:, :count])
    np.sin(angles, out=features[:, count:-1])
    features[:, -1] = np.sqrt(count)
    features *= count**-0.5
    return features


def _solve(features: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None, penalty: float) -> np.ndarray:
    if len(features) < features.shape[1]:
        return np.asarray(features.T @ _solve_dual(features @ features.T, outputs, weight, penalty))
    if weight is not None:
        root = np.sqrt(weight)[:, None]
        features, outputs = features * root.astype(np.float32), outputs * root
    unit = np.abs(outputs).max() or 1.0
    return unit * _solve_dual(features.T @ features, features.T @ (outputs / unit).astype(np.float32), None, penalty)


def _solve_dual(kernel: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None, penalty: float) -> np.ndarray:
    """In single precision, which the penalty makes safe. Overwrites `kernel`."""
    kernel.flat[:: len(kernel) + 1] += penalty if weight is None else penalty / np.maximum(weight, 1e-12)
    unit = float(np.abs(outputs).max()) or 1.0
    return np.asarray(unit * sposv(kernel.T, outputs / unit, overwrite_a=True)[1].astype(float))
