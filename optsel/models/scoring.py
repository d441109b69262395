"""The user's `scoring`, as a sum of named metrics and scorers. Higher is always better."""

import inspect
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.metrics import get_scorer, get_scorer_names

from optsel.data.dataset import Dataset
from optsel.data.names import nearest_hint
from optsel.data.splits import Fold
from optsel.models.fitting import parameters_of
from optsel.models.learner import Learner
from optsel.targets.metrics import FAST, TOLERANT
from optsel.targets.predictions import ModelPredictions, Predictions

_NEED_VARIED_ROWS = frozenset({"roc_auc", "roc_auc_ovr", "r2"})
_NOT_A_MEAN_OF_ROWS = re.compile(
    r"^(neg_)?(f1|fbeta|precision|recall|jaccard|balanced_accuracy|average_precision|matthews|cohen|roc_auc|r2|d2_|"
    r"explained_variance|root_mean|median_|max_error)"
)
_LEAST_SPAN, _MOST_UNIFORM_FOLDS = 0.25, 0.5


@dataclass(frozen=True)
class Scoring:
    terms: tuple[Any, ...]

    @classmethod
    def of(cls, scoring: Any, data: Dataset, learner: Learner, folds: Sequence[Fold]) -> Scoring:
        if scoring is None:
            varies = _first_uniform_fold(data, folds) is None
            return cls(
                (data.target.default_metric(varies, learner.has("predict_proba"), learner.has("decision_function")),)
            )
        if isinstance(scoring, str):
            scoring = [name.strip() for name in scoring.split("+")]
        terms = scoring if isinstance(scoring, list | tuple) and scoring else [scoring]
        found = cls(tuple(_term(term, data) for term in terms))
        for name in _NEED_VARIED_ROWS.intersection(term for term in found.terms if isinstance(term, str)):
            if (number := _first_uniform_fold(data, folds)) is not None:
                raise ValueError(
                    f"{name} is undefined on fold {number}, whose validation rows all have the same target. "
                    "Pass other folds, or a metric such as neg_log_loss or neg_mean_squared_error."
                )
        found._check_folds_are_large(data, folds)
        return found

    def _check_folds_are_large(self, data: Dataset, folds: Sequence[Fold]) -> None:
        """The mean of F1 over folds of one row, or of one class, is far from the F1 of all those rows."""
        names = [term if isinstance(term, str) else _label(term) for term in self.terms]
        pooled = [name for name in names if _NOT_A_MEAN_OF_ROWS.search(name) and "micro" not in name]
        if pooled and np.mean([not np.ptp(data.y[test]) for _, test in folds]) >= _MOST_UNIFORM_FOLDS:
            raise ValueError(
                f"{pooled[0]} means little on folds whose validation rows all have the same target, as with "
                "leave-one-out. Pass a number of folds, or a metric that averages rows, such as accuracy, "
                "neg_log_loss or neg_mean_squared_error."
            )

    def check_knows_positive(self) -> None:
        for term in self.terms:
            metric = None if isinstance(term, str) else getattr(metrics, _label(term).removeprefix("neg_"), None)
            if callable(metric) and "pos_label" in parameters_of(metric) and "pos_label=" not in repr(term):
                raise ValueError(
                    "positive_class does not reach a scorer object. Name the metric, or give it pos_label."
                )

    @property
    def name(self) -> str:
        return " + ".join(term if isinstance(term, str) else _label(term) for term in self.terms)

    @property
    def needs_model(self) -> bool:
        return not all(isinstance(term, str) for term in self.terms)

    @property
    def needs_varied_rows(self) -> bool:
        return any(term in (*_NEED_VARIED_ROWS, "concordance") for term in self.terms)

    @property
    def is_bounded(self) -> bool:
        """Whether each term tops out at 1."""
        return self.top == len(self.terms)

    @property
    def top(self) -> int | None:
        """The best possible score, where that is known."""
        return None if self.needs_model else top_score(self.name)

    def __call__(self, predictions: Predictions, data: Dataset, rows: np.ndarray) -> float:
        y, weight = data.y[rows], data.weight_of(rows)
        weighted = {} if weight is None else {"sample_weight": weight}
        total = 0.0
        for term in self.terms:
            if not isinstance(term, str):
                assert isinstance(predictions, ModelPredictions)
                total += term(predictions.model, predictions.X, data.target.rows(rows).labels, **weighted)
            elif term in data.target.own_metrics():
                total += data.target.rows(rows).own_score(predictions, weight)
            elif term in TOLERANT:
                total += TOLERANT[term](y, predictions, weight)
            elif term in FAST:
                total += FAST[term](y, predictions, weight)
            else:
                total += get_scorer(term)(predictions.as_estimator(data.target.n_classes), rows, y, **weighted)
        return float(total)

    def on_parts(self, predictions: Predictions, data: Dataset, rows: np.ndarray) -> Callable[[np.ndarray], float]:
        """The score as a function of positions in `rows`, for a jackknife."""

        def score(kept: np.ndarray) -> float:
            try:
                return self(predictions.rows(kept), data, rows[kept])
            except ValueError:  # The metric needs a class that these rows lack.
                return np.nan

        return score

    def span(self, data: Dataset) -> float | None:
        """From a model with no columns to a perfect one, where that is known.

        Accuracy with a rare class has next to no room, which would make its noise look like a gain.
        """
        if self.top is None or (scale := self.scale(data)) is None:
            return None
        rows = np.arange(data.n_rows)
        with warnings.catch_warnings(action="ignore"):  # Precision, for one, is undefined with no columns.
            chance = self(no_column_predictions(data, (rows, rows)), data, rows)
        return float(np.fmax(self.top - chance, _LEAST_SPAN * scale))

    def scale(self, data: Dataset) -> float | None:
        """The range that a difference is measured against: 1 for a score, and a loss's size with no columns."""
        if self.needs_model:
            return None
        if self.is_bounded:
            return float(len(self.terms))
        rows = np.arange(data.n_rows)
        chance = no_column_predictions(data, (rows, rows))
        alone = [Scoring((term,)) for term in self.terms]
        return sum(1.0 if term.is_bounded else abs(term(chance, data, rows)) for term in alone)


def top_score(name: str) -> int | None:
    """The best possible value of scikit-learn's metrics, named as `Scoring.name` does."""
    return None if "ratio" in name else sum(not term.startswith("neg_") for term in name.split(" + "))


def no_column_predictions(data: Dataset, fold: Fold) -> Predictions:
    train, test = fold
    answer = data.target.rows(train).constant_prediction(data.weight_of(train))
    return Predictions(np.full((len(test), *answer.shape), answer))


def _first_uniform_fold(data: Dataset, folds: Sequence[Fold]) -> int | None:
    return next((number for number, (_, test) in enumerate(folds, 1) if not np.ptp(data.y[test])), None)


def _term(term: Any, data: Dataset) -> Any:
    if callable(term):
        parameters = parameters_of(term)
        if getattr(term, "__module__", "").startswith("sklearn.metrics") and inspect.isfunction(term):
            return _term(term.__name__, data)
        if next(iter(parameters), "") == "y_true":
            raise ValueError("scoring takes a scorer(estimator, X, y). Wrap a metric in sklearn.metrics.make_scorer.")
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if data.weight is not None and not (takes_any or "sample_weight" in parameters):
            raise ValueError("sample_weight was given, but the scoring callable takes no sample_weight.")
        return term
    if not isinstance(term, str):
        raise ValueError(f"scoring must be a metric's name, a scorer or a list of them to add up, not {term!r}.")
    known = [*get_scorer_names(), *data.target.own_metrics()]
    spellings = (term, f"neg_{term}", term.removesuffix("_score"), f"neg_{term.removesuffix('_loss')}")
    if (name := next((spelling for spelling in spellings if spelling in known), None)) is None:
        raise ValueError(f"scoring={term!r} is not a scikit-learn metric. {nearest_hint(term, known)}")
    if name not in data.target.own_metrics() and not data.target.takes_metric(name):
        raise ValueError(
            f"scoring={term!r} does not fit a {data.target.task} target. Pass another metric, or set the task."
        )
    return name


def _label(scorer: Any) -> str:
    """Never the repr of an arbitrary object, which could hold an address or data."""
    text = repr(scorer) if type(scorer).__module__.startswith("sklearn.metrics") else ""
    if text.startswith("make_scorer("):
        metric = text.removeprefix("make_scorer(").split(",")[0].rstrip(")")
        return f"neg_{metric}" if "greater_is_better=False" in text else metric
    return str(getattr(scorer, "__name__", type(scorer).__name__))


def loss_shares(data: Dataset, predictions: Predictions, fold: Fold) -> np.ndarray:
    """By validation row, so that their mean is the loss as a share of that with no columns."""
    target, weight = data.target.rows(fold[1]), data.weight_of(fold[1])
    losses, chance = (
        target.row_losses(each) * (1 if weight is None else weight)
        for each in (predictions, no_column_predictions(data, fold))
    )
    return np.asarray(losses / (chance.mean() or np.nan))
