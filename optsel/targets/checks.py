"""Whether forecasts come true: calibration, the ROC curve and net benefit, in bins that show no single row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit

from optsel.targets.metrics import Weight

_MOST_BINS, _LEAST_ROWS_IN_A_BIN = 10, 20
FALSE_ALARMS, THRESHOLDS = np.linspace(0, 1, 51), np.linspace(0.01, 0.99, 99)
_FLAGGED = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_SUREST, _NEWTON_STEPS, _LONGEST_STEP = 1e-12, 60, 2.0

type Link = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # From sums, the means and their slopes.


def checks_of_chances(came: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> dict[str, Any]:
    log_odds = logit(np.clip(chances, _SUREST, 1 - _SUREST))
    found = _calibration(came.astype(float), chances, weight, log_odds, _logistic)
    order, total = np.argsort(-chances, kind="stable"), weight.sum()
    n_treated = np.searchsorted(-chances[order], -THRESHOLDS, side="right")
    helped, harmed = (np.append(0, (weight * rows)[order].cumsum())[n_treated] / total for rows in (came, ~came))
    benefit = helped - harmed * THRESHOLDS / (1 - THRESHOLDS)
    curves = {"roc": {"": roc_curve(came, chances, weight)}, "net_benefit": benefit.round(5).tolist()}
    return found | curves | {"prevalence": float(weight @ came / total)}


def cuts(came: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> list[list[float]]:
    """Cut, precision, recall and the share flagged: at a half, and at round cuts that flag some usual shares."""
    found = []
    for cut in sorted({0.5, *(float(f"{cut:.2g}") for cut in np.quantile(chances, 1 - _FLAGGED))}):
        flagged = weight * (chances >= cut)
        if 0 < cut < 1 and flagged.any() and weight @ came:
            shares = (flagged @ came / flagged.sum(), flagged @ came / (weight @ came), flagged.sum() / weight.sum())
            found.append([cut, *(round(float(share), 3) for share in shares)])
    return found


def checks_of_means(y: np.ndarray, means: np.ndarray, weight: Weight, is_positive: bool) -> dict[str, Any]:
    weight = np.ones(len(y)) if weight is None else weight
    if is_positive:
        return _calibration(y, means, weight, np.log(np.maximum(means, _SUREST)), lambda sums: (np.exp(sums),) * 2)
    level, unit = means.mean(), float(np.abs(y - y.mean()).mean()) or 1.0
    scaled = (means - level) / unit
    slope, intercept = _line((y - level) / unit, weight, scaled, lambda sums: (sums, np.ones(len(sums))))
    return {"slope": slope, "intercept": intercept * unit, "calibration": _bins(y, means, weight)}


def roc_curve(came: np.ndarray, chances: np.ndarray, weight: np.ndarray) -> list[float]:
    """The share of cases that are found, at each share of `FALSE_ALARMS`."""
    ranks = np.unique(-chances, return_inverse=True)[1]
    found, alarms = (np.append(0, np.bincount(ranks, weight * rows).cumsum()) for rows in (came, ~came))
    shares = np.interp(FALSE_ALARMS, alarms / (alarms[-1] or np.nan), found / (found[-1] or np.nan))
    return list(map(float, shares.round(3)))


def _logistic(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chances = expit(sums)
    return chances, chances * (1 - chances)


def _calibration(y: np.ndarray, means: np.ndarray, weight: np.ndarray, sums: np.ndarray, link: Link) -> dict[str, Any]:
    slope, intercept = _line(y, weight, sums, link)
    return {"slope": slope, "intercept": intercept, "calibration": _bins(y, means, weight)}


def _line(y: np.ndarray, weight: np.ndarray, sums: np.ndarray, link: Link) -> tuple[float, float]:
    """The slope of the outcome on the model's sums; and the intercept with that slope held at 1, as is usual."""
    ones = np.ones((len(y), 1))
    slope = _regression(y, weight, np.column_stack([sums - sums.mean(), ones]), sums.mean(), link)[0]
    return float(slope), float(_regression(y, weight, ones, sums, link)[0])


def _regression(y: np.ndarray, weight: np.ndarray, terms: np.ndarray, offset: Any, link: Link) -> np.ndarray:
    """By Newton's method. NaN where there is no finite answer, as when the forecasts are all alike or all right."""
    point = np.zeros(terms.shape[1])
    for _ in range(_NEWTON_STEPS):
        means, slopes = link(terms @ point + offset)
        curvature = (terms.T * (weight * slopes)) @ terms
        if not np.isfinite(curvature).all() or np.linalg.cond(curvature) > 1 / _SUREST:
            break
        step = np.linalg.solve(curvature, terms.T @ (weight * (y - means)))
        point += step / max(1, np.abs(step).max() / max(_LONGEST_STEP, np.abs(point).max()))
        if np.abs(step).max() < 1e-8:
            return point
    return point * np.nan


def _bins(y: np.ndarray, means: np.ndarray, weight: np.ndarray) -> list[list[float]]:
    """Mean forecast and mean outcome, in bins of equally many rows."""
    order = np.argsort(means, kind="stable")
    order = order[weight[order] > 0]
    bins = np.array_split(order, int(np.clip(len(order) // _LEAST_ROWS_IN_A_BIN, 1, _MOST_BINS)))
    return [[float(np.average(each[rows], weights=weight[rows])) for each in (means, y)] for rows in bins if len(rows)]
