"""Calling `fit` on any estimator: with weights, and with the validation rows that early stopping needs."""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.pipeline import Pipeline

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.data.table import take

_STOPPING_PARAMS = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change", "od_wait")
_PARTS = 5  # One of them is held back.


class NumberedClasses(ClassifierMixin, BaseEstimator):
    """For a classifier that takes only the labels 0, 1, 2 and so on, with none left out."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, stopping: Fold | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator_ = fit_weighted(fresh(self.estimator), X, codes, sample_weight, stopping)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_[self.estimator_.predict(X)])


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Its annotations may name what is imported only for a type checker, so they are not evaluated."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


def weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that carries row weights to the model itself."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return None if (inner := weight_keyword(last)) is None else f"{name}__{inner}"
    # An ensemble or wrapper passes on whatever keywords it is given.
    parameters = parameters_of(estimator.fit).values()
    return "sample_weight" if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters) else None


def require_weights(estimator: Any) -> None:
    if weight_keyword(estimator) is None:
        raise ValueError(f"sample_weight was given, but {type(estimator).__name__}.fit takes none.")


def library_of(estimator: Any) -> str:
    """That of its nearest base class from a boosting library; else of its own class."""
    libraries = [kind.__module__.partition(".")[0] for kind in type(estimator).__mro__]
    return next((name for name in libraries if name in ("lightgbm", "xgboost", "catboost")), libraries[0])


def fresh(estimator: Any, safe: bool = True) -> Any:
    """As `clone`, which fails on CatBoost's lists of columns."""
    is_catboost = hasattr(estimator, "get_params") and any(
        key.endswith("cat_features") for key in _all_params(estimator)
    )
    if not is_catboost:
        return clone(estimator, safe=safe)
    if library_of(estimator) == "catboost":
        return type(estimator)(**copy.deepcopy(estimator.get_params()))
    return copy.deepcopy(estimator)


def _all_params(estimator: Any) -> dict[str, Any]:
    return {} if isinstance(estimator, type) else estimator.get_params()


def stopping_fold(estimator: Any, data: Dataset, rows: np.ndarray, seed: int) -> Fold | None:
    """Positions in `rows` to train and to stop on, with groups whole and the later rows last; None if it needs none."""
    last = estimator.estimator if isinstance(estimator, NumberedClasses) else estimator
    last = last[-1] if isinstance(last, Pipeline) else last
    params = last.get_params() if hasattr(last, "get_params") else {}
    if library_of(last) in ("lightgbm", "xgboost", "catboost"):
        needs_rows = any(params.get(name) for name in _STOPPING_PARAMS)
    else:  # scikit-learn draws its own at random, which would part a group.
        is_tied = data.groups is not None or data.time is not None
        stops = params.get("early_stopping") is True or (params.get("early_stopping") == "auto" and len(rows) > 10_000)
        needs_rows = is_tied and stops and "X_val" in parameters_of(last.fit)
    if not needs_rows:
        return None
    part = data.part(rows, [])
    train, stop = make_folds(as_many_as_fit(_PARTS, part), part, seed)[-1]
    if data.target.strata is not None:  # A class with one row must be among those that it learns.
        is_unseen = ~np.isin(part.y[stop], part.y[train])
        train, stop = np.sort(np.append(train, stop[is_unseen])), stop[~is_unseen]
    return train, stop


def fit_weighted(estimator: Any, X: Any, y: np.ndarray, weight: np.ndarray | None, stopping: Fold | None = None) -> Any:
    if stopping is not None and "stopping" not in parameters_of(estimator.fit):
        return _fit_until_it_stops(estimator, X, np.asarray(y), weight, stopping)
    extras: dict[str, Any] = {} if stopping is None else {"stopping": stopping}
    if weight is None:
        estimator.fit(X, y, **extras)
    else:
        require_weights(estimator)
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, y, **extras, **{str(weight_keyword(estimator)): weight})
    return estimator


def _fit_until_it_stops(estimator: Any, X: Any, y: np.ndarray, weight: np.ndarray | None, stopping: Fold) -> Any:
    (train, stop), last = stopping, estimator
    fitted, held = take(X, rows=train), take(X, rows=stop)
    if isinstance(estimator, Pipeline):
        last = estimator[-1]
        if len(estimator) > 1:
            before = estimator[:-1]
            fitted, held = before.fit_transform(fitted, y[train]), before.transform(held)
            estimator.steps[:-1] = before.steps
    own, theirs = (None, None) if weight is None else (weight[train], weight[stop])
    last.fit(fitted, y[train], sample_weight=own, **_validation(last, held, y[stop], theirs, y[train]))
    return estimator


def _validation(model: Any, X: Any, y: np.ndarray, weight: np.ndarray | None, trained: np.ndarray) -> dict[str, Any]:
    library, weights = library_of(model), None if weight is None else [weight]
    if library == "lightgbm":
        # It numbers the classes of the training rows, but takes these as they come.
        codes = np.searchsorted(np.unique(trained), y) if is_classifier(model) else y
        return {"eval_X": X, "eval_y": codes, "eval_sample_weight": weights}
    if library == "xgboost":
        return {"eval_set": [(X, y)], "sample_weight_eval_set": weights, "verbose": False}
    if library == "catboost":
        from catboost import Pool

        return {"eval_set": Pool(X, y, weight=weight, cat_features=model.get_params().get("cat_features"))}
    return {"X_val": X, "y_val": y, "sample_weight_val": weight}
