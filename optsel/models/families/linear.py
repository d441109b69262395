"""Penalised linear and logistic regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from optsel.data.dataset import Dataset
from optsel.models.calibration import Calibration
from optsel.models.families.designed import DesignedModel
from optsel.models.families.family import Family, Fitting
from optsel.models.families.fold_view import FoldView
from optsel.models.families.least_squares import Axes
from optsel.models.families.mixtures import best_variant
from optsel.models.families.reweighting import QUICK_STEPS, THOROUGH_STEPS, fit_linear, on_own_scale
from optsel.models.learner import Voter
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.table_model import Classifier, Regressor
from optsel.targets import Target
from optsel.targets.aims import Aim
from optsel.targets.metrics import neg_log_loss
from optsel.targets.predictions import Predictions

# Least squares suggests a penalty for the logistic model. Nearly separable classes need a multiple of it.
_MULTIPLES = (1, 8)
_LEAST_ALPHA, _TINY = 1e-4, 1e-9


class Linear(Family):
    """In the search, classes are fitted by least squares too: it ranks subsets alike, many times faster."""

    KEY = name = "linear"

    def parameter_names(self) -> list[str]:
        return ["alpha"]

    def quick_answers(self, view: FoldView, columns: list[int], params: Mapping[str, Any]) -> np.ndarray:
        (train, test), (outputs, mean) = view.terms(columns), view.outputs
        axes = Axes(train, view.weight)
        if not (aim := view.target.aim).is_plain:
            coefficients, intercept = fit_linear(axes, view.target, view.own_weight, params.get("alpha"), QUICK_STEPS)
            return on_own_scale((test.T @ coefficients + intercept)[:, 0], aim.is_positive)
        coefficients, _, error = axes.ridge(outputs, params.get("alpha"))
        if view.target.n_classes > 2:
            fitted, tested = ((terms.T - axes.centre) @ coefficients for terms in (train, test))
            return _discriminant(view, fitted, tested, error)
        return view.target.from_least_squares(test.T @ coefficients + (mean - axes.centre @ coefficients), mean)

    def voters(self) -> Sequence[Voter]:
        return [self, Marginal(seed=self.seed)]

    def importance(self, view: FoldView, columns: list[int]) -> np.ndarray:
        by_column = view.terms_by_column(columns, compress=True)
        terms = np.concatenate(by_column)[:, : len(view.train)]
        if not len(terms):
            return np.zeros(len(columns))
        axes = Axes(terms, view.weight)
        if view.target.aim.is_plain:
            coefficients = axes.ridge(view.outputs[0] / (np.abs(view.outputs[0]).max() or 1))[0]
        else:
            coefficients = fit_linear(axes, view.target, view.own_weight, None, QUICK_STEPS)[0]
        owner = np.repeat(np.arange(len(columns)), list(map(len, by_column)))
        return np.sqrt(np.bincount(owner, np.square(coefficients).sum(axis=1) * terms.var(axis=1), len(columns)))

    def settled(
        self, target: Target, n_columns: int, fittings: Sequence[Fitting], params: Mapping[str, Any]
    ) -> tuple[Any, list[np.ndarray]]:
        alpha, aim = params.get("alpha"), target.aim
        if not target.n_classes:
            estimator = (
                LinearRegressor(alpha) if aim.is_plain else GeneralisedLinearModel(alpha, aim.power, aim.quantile)
            )
            return estimator, [self.answers(view, columns, params) for view, columns in fittings]
        if not fittings:
            return LinearClassifier(alpha), []
        alphas, answers, losses = zip(*(_logistic_fits(view, columns, alpha) for view, columns in fittings))
        best, by_fold = best_variant(np.array(losses), answers)
        return LinearClassifier(float(np.exp(np.log(alphas).mean(axis=0))[best])), by_fold


class Marginal(Linear):
    """A voter that looks at each column by itself. On few rows that is steadier than any joint fit."""

    def importance(self, view: FoldView, columns: list[int]) -> np.ndarray:
        by_column, outputs = view.terms_by_column(columns, compress=True), view.outputs[0]
        outputs = outputs / (np.abs(outputs).max() or 1) * (1 if view.weight is None else view.weight[:, None])
        explained = np.square(np.concatenate(by_column)[:, : len(view.train)] @ outputs).sum(axis=1)
        return np.bincount(np.repeat(np.arange(len(columns)), list(map(len, by_column))), explained, len(columns))


def _discriminant(view: FoldView, fitted: np.ndarray, tested: np.ndarray, error: float) -> np.ndarray:
    """Fisher's, on the least-squares fit, whose `error` on new rows is given.

    Read as probabilities, that fit is far too unsure of many classes, and hides a class that lies between two others.
    """
    (outputs, shares), weight = view.outputs, np.ones(len(fitted)) if view.weight is None else view.weight
    means = ((outputs + shares).T * weight) @ fitted / (len(fitted) * shares[:, None] + _TINY)
    within = fitted - means[view.target.values]
    # New rows stray further from their class's mean than those that were fitted.
    optimism = max(error - np.average(np.square(outputs - fitted).sum(axis=1), weights=weight), 0)
    spread = (within.T * weight) @ within / len(fitted) + np.diag(2 * optimism * shares + _TINY)
    slopes = np.linalg.solve(spread, means.T)
    return np.asarray(
        softmax(np.log(shares + _TINY) + tested @ slopes - np.einsum("ij,ji->i", means, slopes) / 2, axis=1)
    )


def _logistic_fits(
    view: FoldView, columns: list[int], alpha: float | None
) -> tuple[list[float], list[np.ndarray], list[float]]:
    """A few penalties, with the answers and the log loss under each."""
    train, test = view.terms(columns)
    axes, n_classes = Axes(train, view.weight), view.target.n_classes
    _, penalty, error = axes.ridge(view.outputs[0])
    alphas = (
        [max(_LEAST_ALPHA, penalty * error / n_classes) * multiple for multiple in _MULTIPLES]
        if alpha is None
        else [max(alpha, 1e-300)]
    )
    fits = [axes.logistic(view.target.values, n_classes, each) for each in alphas]
    answers = [softmax(test.T @ coefficients + intercepts, axis=1) for coefficients, intercepts in fits]
    return (
        alphas,
        answers,
        [-neg_log_loss(view.validated.values, Predictions(each), view.test_weight) for each in answers],
    )


class _LinearModel(DesignedModel):
    _coefficients: np.ndarray
    _intercepts: np.ndarray

    FAMILY = Linear.KEY
    SAVED = (*DesignedModel.SAVED, "alpha", "_names", "_coefficients", "_intercepts")

    def __init__(self, alpha: float | None = None) -> None:
        self.alpha = alpha

    def _axes(self, data: Dataset) -> Axes:
        self._names = data.table.names
        return Axes(self._learn_terms(data), unit_mean(data.weight))

    def _linear(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._terms(values).T @ self._coefficients + self._intercepts)

    @property
    def terms_(self) -> list[str]:
        """A name for each coefficient: a column, `column=level`, or `column missing`."""
        names = []
        for column, is_mark, level in zip(self.design_.owner, self.design_.is_mark, self.design_.levels[:, 0]):
            suffix = " missing" if np.isnan(level) else f"={self.encoding_.levels[column][int(level)]}"
            names.append(self._names[column] + (suffix if is_mark else ""))
            if column in self.level_effects_.effects:  # Its one term stands for a coefficient for each level.
                levels = self.encoding_.levels[column][: len(self.level_effects_.effects[column]) - 1]
                names[-1:] = [f"{self._names[column]}={level}" for level in levels]
        return names

    def _by_level(self, by_term: np.ndarray) -> np.ndarray:
        effects = self.level_effects_.effects
        factors = (effects[column][:-1] if column in effects else [1] for column in self.design_.owner)
        return np.concatenate([by_term[:0], *map(np.outer, factors, by_term)])

    def _in_own_units(self) -> tuple[np.ndarray, np.ndarray]:
        coefficients = self._coefficients / self.design_.scale
        return self._by_level(coefficients).T, self._intercepts - self.design_.centre[:, 0] @ coefficients

    @property
    def coef_(self) -> np.ndarray:
        """In the columns' own units, shaped as in scikit-learn."""
        return self._in_own_units()[0]

    @property
    def intercept_(self) -> np.ndarray:
        return self._in_own_units()[1]

    def coefficients(self) -> pd.DataFrame:
        """The whole model as a table. `if_missing` is the value that stands in for a gap among numbers."""
        rows = np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)]).T
        headings = ["coefficient"] if rows.shape[1] == 1 else list(self.classes_)
        table = pd.DataFrame(rows, pd.Index(["(intercept)", *self.terms_], name="term"), headings)
        is_level = self.design_.is_mark | np.isin(self.design_.owner, list(self.level_effects_.effects))
        fillers = self._by_level(np.where(is_level[:, None], np.nan, self.design_.median))
        return table.assign(if_missing=[np.nan, *fillers[:, 0]])


class LinearRegressor(_LinearModel, Regressor):
    """Ridge regression on standardised columns. Without `alpha`, generalised cross-validation chooses the penalty."""

    def _learn(self, data: Dataset) -> None:
        axes, mean = self._axes(data), np.average(data.y, weights=data.weight)
        coefficients, *_ = axes.ridge(data.y[:, None] - mean, self.alpha)
        self._coefficients, self._intercepts = coefficients, mean - axes.centre @ coefficients

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return self._linear(values)[:, 0]

    def _in_own_units(self) -> tuple[np.ndarray, np.ndarray]:
        coefficients, intercepts = super()._in_own_units()
        return coefficients[0], intercepts[0]


class GeneralisedLinearModel(LinearRegressor):
    """Cox's model for a survival target; else a quantile, or a mean under the Tweedie deviance of this power.

    But for a quantile, the coefficients are logarithms of hazard or rate ratios.
    """

    SAVED = (*LinearRegressor.SAVED, "power", "quantile")

    def __init__(self, alpha: float | None = None, power: float = 1.0, quantile: float | None = None) -> None:
        self.alpha, self.power, self.quantile = alpha, power, quantile

    def _learn(self, data: Dataset) -> None:
        target, exposed = replace(data.target, aim=Aim(self.power, self.quantile)), data.target.exposed(data.weight)
        axes = self._axes(replace(data, weight=exposed))
        self._coefficients, self._intercepts = fit_linear(
            axes, target, unit_mean(data.weight), self.alpha, THOROUGH_STEPS
        )

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return on_own_scale(super()._answer(values), self.power > 0)

    def shift(self, amount: float) -> None:
        self._intercepts = self._intercepts + amount


class LinearClassifier(_LinearModel, Classifier):
    """Logistic regression with a ridge penalty on standardised columns."""

    def _learn(self, data: Dataset) -> None:
        alpha = 1.0 if self.alpha is None else self.alpha
        self._coefficients, self._intercepts = self._axes(data).logistic(data.y, data.target.n_classes, alpha)

    def calibrate(self, calibration: Calibration) -> None:
        """It goes into the coefficients, so the model stays a plain one."""
        self._coefficients = calibration.slope * self._coefficients
        self._intercepts = calibration.slope * self._intercepts + calibration.intercepts_of(self.classes_)

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(self._linear(values), axis=1))

    def _in_own_units(self) -> tuple[np.ndarray, np.ndarray]:
        coefficients, intercepts = super()._in_own_units()
        if len(intercepts) > 2:
            return coefficients, intercepts
        return np.diff(coefficients, axis=0), np.diff(intercepts)  # The log-odds of the second class.
