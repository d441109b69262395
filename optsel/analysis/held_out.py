"""Judging a selection on rows that it never saw. Only totals are kept, never a row's prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.search.metrics import neg_log_loss, neg_mean_squared_error, r2, roc_auc
from optsel.search.objective import Objective
from optsel.search.predictions import ModelPredictions, Predictions


def judge_held_out(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> dict[str, Any]:
    """The results of a model on the selected columns, on all of them and on none."""

    def result(used: list[int]) -> dict[str, Any]:
        predictions = objective.predictions(data, used, params, fold)
        return {"score": objective.scoring(predictions, data, fold[1]), **_metrics(predictions, data, fold[1])}

    results = {"selected": result(columns)}
    for name, used in (("all", list(range(len(data.table.names)))), ("none", [])):
        try:
            results[name] = result(used)
        except Exception:  # The user's model may not take every column, nor their scorer a model with none.
            results[name] = {"score": np.nan}
    return results


def _metrics(predictions: Predictions, data: Dataset, rows: np.ndarray) -> dict[str, Any]:
    y, weight = data.y[rows], None if data.weight is None else data.weight[rows]
    if data.classes is None:
        return {
            "r2": r2(y, predictions, weight),
            "rmse": float(np.sqrt(-neg_mean_squared_error(y, predictions, weight))),
            "mae": float(np.average(np.abs(y - predictions.point), weights=weight)),
        }
    n = data.n_classes
    found: dict[str, Any] = {"confusion": np.bincount(y * n + predictions.point, weight, n * n).reshape(n, n).tolist()}
    has_probabilities = not isinstance(predictions, ModelPredictions) or hasattr(predictions.model, "predict_proba")
    if has_probabilities or hasattr(getattr(predictions, "model", None), "decision_function"):
        found["roc_auc"] = roc_auc(y, predictions, weight)
        if n == 2 and y.any():
            found["pr_auc"] = float(average_precision_score(y, predictions.confidences[:, 1], sample_weight=weight))
    if has_probabilities:
        found["log_loss"] = -neg_log_loss(y, predictions, weight)
    return found


def from_confusion(confusion: np.ndarray) -> dict[str, float]:
    """Rows are true classes, columns predicted ones. A class that is never predicted has a precision of 0."""
    hits, actual, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    recall, precision, f1 = (hits / np.where(total > 0, total, 1) for total in (actual, called, (actual + called) / 2))
    found = {"accuracy": hits.sum() / actual.sum(), "balanced_accuracy": recall[actual > 0].mean()}
    if len(hits) > 2:
        return found | {"f1_macro": f1[actual > 0].mean()}
    return found | {
        "f1": f1[1],
        "precision_positive": precision[1],
        "recall_positive": recall[1],
        "precision_negative": precision[0],
        "recall_negative": recall[0],
    }
