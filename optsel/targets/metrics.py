"""The commonest metrics, without the input checks that cost scikit-learn's more than a small fit does."""

import math
from collections.abc import Callable

import numpy as np

from optsel.targets.predictions import Predictions

Weight = np.ndarray | None


def _area(positive: np.ndarray, confidence: np.ndarray, weight: Weight) -> float:
    """The chance that a positive row is ranked above another one, a tie counting half."""
    hits, misses = confidence[positive], confidence[~positive]
    order = misses.argsort()
    misses = misses[order]
    below, not_above = misses.searchsorted(hits, "left"), misses.searchsorted(hits, "right")
    if weight is None:
        wins, pairs = (below + not_above).sum(), len(hits) * len(misses)
    else:
        passed = np.append(0, weight[~positive][order].cumsum())
        wins, pairs = weight[positive] @ (passed[below] + passed[not_above]), weight[positive].sum() * passed[-1]
    return float(wins / (2 * pairs)) if pairs and not math.isnan(confidence.sum()) else np.nan


def roc_auc(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    """With several classes, the mean of one against the rest over those that these rows hold."""
    confidences = predictions.confidences
    if confidences.shape[1] == 2:
        return _area(y == 1, confidences[:, 1], weight)
    classes = np.unique(y if weight is None else y[weight > 0]).tolist()
    return float(np.mean([_area(y == c, confidences[:, c], weight) for c in classes]))


def accuracy(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    return float(np.average(predictions.point == y, weights=weight))


def neg_log_loss(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    likelihood = predictions.probabilities[np.arange(len(y)), y]
    return float(np.average(np.log(np.maximum(likelihood, np.finfo(float).eps)), weights=weight))


def neg_mean_squared_error(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    return -float(np.average((y - predictions.point) ** 2, weights=weight))


def r2(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return 1 + neg_mean_squared_error(y, predictions, weight) / float(variance) if np.ptp(y) else np.nan


def is_for_numbers(metric: str) -> bool:
    return metric.endswith(("r2", "error", "deviance", "explained_variance", "absolute_error_score", "pinball_score"))


FAST: dict[str, Callable[[np.ndarray, Predictions, Weight], float]] = {
    "roc_auc": roc_auc,
    "roc_auc_ovr": roc_auc,
    "accuracy": accuracy,
    "neg_log_loss": neg_log_loss,
    "neg_mean_squared_error": neg_mean_squared_error,
    "r2": r2,
}
