"""The commonest metrics, without the input checks that cost scikit-learn's more than a small fit does."""

import math
from collections.abc import Callable
from itertools import permutations

import numpy as np
from sklearn.metrics import average_precision_score

from optsel.targets.predictions import Predictions

type Weight = np.ndarray | None


def area(positive: np.ndarray, confidence: np.ndarray, weight: Weight) -> float:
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
        return area(y == 1, confidences[:, 1], weight)
    classes = np.unique(y if weight is None else y[weight > 0]).tolist()
    return float(np.mean([area(y == c, confidences[:, c], weight) for c in classes]))


def roc_auc_ovo(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    """The mean over ordered pairs of the classes that these rows hold."""

    def one_against(own: int, other: int) -> float:
        rows = (y == own) | (y == other)
        return area(y[rows] == own, predictions.confidences[rows, own], None if weight is None else weight[rows])

    return float(np.mean([one_against(*pair) for pair in permutations(np.unique(y).tolist(), 2)] or np.nan))


def average_precision(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    """With several classes, the mean over those that these rows hold."""
    margins = predictions.margins
    classes = [1] if margins.shape[1] == 2 else np.unique(y).tolist()
    return float(np.mean([average_precision_score(y == c, margins[:, c], sample_weight=weight) for c in classes]))


def neg_brier_score(y: np.ndarray, predictions: Predictions, weight: Weight) -> float:
    probabilities = predictions.probabilities
    errors = np.square(probabilities - (y[:, None] == np.arange(probabilities.shape[1]))).sum(axis=1)
    return -float(np.average(errors, weights=weight)) / (2 if probabilities.shape[1] == 2 else 1)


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
    return metric.endswith(
        ("r2", "error", "deviance", "explained_variance", "absolute_error_score", "pinball_score", "pinball_loss")
    )


FAST: dict[str, Callable[[np.ndarray, Predictions, Weight], float]] = {
    "roc_auc": roc_auc,
    "roc_auc_ovr": roc_auc,
    "accuracy": accuracy,
    "neg_log_loss": neg_log_loss,
    "neg_mean_squared_error": neg_mean_squared_error,
    "r2": r2,
}
# scikit-learn's versions of these fail on a fold that lacks a class.
TOLERANT = {metric.__name__: metric for metric in (roc_auc_ovo, average_precision, neg_brier_score)}
