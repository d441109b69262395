"""SHAP importances from the user's own estimator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from optsel.data.dataset import Dataset
from optsel.data.table import take
from optsel.models.fitting import NumberedClasses, fit_weighted, library_of, stopping_fold
from optsel.models.lightgbm_tables import booster_importance, visible
from optsel.models.own import adapted, for_labels
from optsel.models.polars_input import reading_polars
from optsel.models.shapley import shapley_values, typical_rows

# Without a fast explainer every SHAP value costs predictions, so fewer rows are explained.
_ROWS_EXPLAINED_BLIND = 24
_BACKGROUND_ROWS, _POOLED_ROWS = 3, 48


def estimator_importance(
    estimator: Any,
    data: Dataset,
    rows: np.ndarray,
    columns: np.ndarray,
    source_rows: np.ndarray,
    explained: np.ndarray,
    seed: int,
) -> np.ndarray:
    """Mean |SHAP| of each of `columns`. `source_rows` is `rows` by `columns`: where each cell is read from."""
    weight, target = data.weight_of(rows), data.target.rows(rows)
    explained_weight, is_pipeline = None if weight is None else weight[explained], isinstance(estimator, Pipeline)
    seen = list(range(len(data.table.names))) if is_pipeline else columns.tolist()
    model = for_labels(reading_polars(adapted(estimator, data.table.names, seen, seed, single_thread=False)), target)
    fit = partial(fit_weighted, model, y=target.labels, weight=weight, stopping=stopping_fold(model, data, rows, seed))
    if is_pipeline:
        # A pipeline may name its columns and expect their dtypes, so it gets all of them, as the user gave them.
        cells = np.repeat(rows[:, None], len(data.table.names), axis=1)
        cells[:, columns] = source_rows
        fit(X=_as_given(data, cells))
        return _blind_importance(model, lambda part: _as_given(data, part), cells, explained, weight, seed)[columns]

    values = data.table.values[source_rows, columns].astype(float)
    if isinstance(model, lgb.LGBMModel):
        frame = _with_categories(visible(values), np.flatnonzero(data.table.categorical[columns]), "category")
        return booster_importance(fit(X=frame).booster_, frame.iloc[explained], explained_weight)
    if library_of(model) == "catboost":
        from catboost import Pool

        categories = model.get_params().get("cat_features") or []
        frame = _with_categories(values, np.array(categories, int), str)
        found = fit(X=frame).get_feature_importance(
            Pool(frame.iloc[explained], cat_features=categories), type="ShapValues"
        )
        return _mean_sizes(
            found.reshape(len(explained), -1, len(columns) + 1)[:, :, :-1].swapaxes(1, 2), explained_weight
        )

    inner = model.estimator if isinstance(model, NumberedClasses) else model
    values = _filled(values, keep_missing=hasattr(inner, "__sklearn_tags__") and get_tags(inner).input_tags.allow_nan)
    fitted = fit(X=values).estimator_ if isinstance(model, NumberedClasses) else fit(X=values)
    # Histogram boosting moves its categories to the front, and shap reads them as numbers.
    is_readable = getattr(fitted, "is_categorical_", None) is None and target.n_events is None
    if is_readable and (shap_values := _fast_shap(fitted, values, explained)) is not None:
        return _mean_sizes(shap_values.reshape(len(explained), len(columns), -1), explained_weight)
    return _blind_importance(model, lambda part: part, values, explained, weight, seed)


def _with_categories(values: np.ndarray, categories: np.ndarray, dtype: Any) -> pd.DataFrame:
    frame = pd.DataFrame(values)
    for j in categories.tolist():
        frame[j] = (frame[j].fillna(-1) if dtype is str else frame[j]).astype(dtype)
    return frame


def _mean_sizes(shap_values: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Each column's mean |SHAP value|, summed over classes, from rows by columns by classes."""
    return np.average(np.abs(shap_values).sum(axis=2), axis=0, weights=weight)


def _filled(values: np.ndarray, *, keep_missing: bool) -> np.ndarray:
    """Infinities become the column's extremes, and missing values its median."""
    for column in (values[:, j] for j in np.flatnonzero(~np.isfinite(values).all(axis=0))):
        finite = column[np.isfinite(column)]
        low, middle, high = np.quantile(finite, [0, 0.5, 1]) if finite.size else (0, 0, 0)
        np.nan_to_num(column, copy=False, nan=np.nan if keep_missing else middle, neginf=low, posinf=high)
    return values


def _as_given(data: Dataset, cells: np.ndarray) -> Any:
    source, cells = data.table.source, cells.astype(int)
    if not hasattr(source, "columns"):
        dense = source if isinstance(source, np.ndarray) else data.table.values
        return dense[cells, np.arange(cells.shape[1])]
    parts = [take(source, rows, [j]) for j, rows in enumerate(cells.T)]
    if isinstance(source, pd.DataFrame):
        return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    return type(source)([part.to_series() for part in parts])


def _fast_shap(model: Any, values: np.ndarray, explained: np.ndarray) -> np.ndarray | None:
    """Exact SHAP values, where shap has a method for this kind of model."""
    import shap

    if shap.LinearExplainer.supports_model_with_masker(model, shap.maskers.Independent(values[:1])):
        return shap.LinearExplainer(model, (values.mean(axis=0), None)).shap_values(values[explained])
    try:
        explainer = shap.TreeExplainer(model)
    except ValueError:  # How shap says that it does not know the model.
        return None
    return explainer.shap_values(values[explained], check_additivity=False)


def _blind_importance(
    model: Any,
    as_input: Callable[[np.ndarray], Any],
    cells: np.ndarray,
    explained: np.ndarray,
    weight: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """shap's PermutationExplainer would seed NumPy's global generator."""
    method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))

    def predict(part: np.ndarray) -> np.ndarray:
        return np.asarray(getattr(model, method)(as_input(part))).reshape(len(part), -1)

    explained = explained[:_ROWS_EXPLAINED_BLIND]
    pool, owner = np.random.default_rng(seed).permutation(cells)[:_POOLED_ROWS], np.arange(cells.shape[1])
    background = typical_rows(predict, pool, owner, _BACKGROUND_ROWS)
    values = shapley_values(predict, cells[explained], background, owner, seed)[0]
    return _mean_sizes(values, None if weight is None else weight[explained])
