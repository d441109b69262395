"""Linear models under a deviance, a pinball loss or Cox's likelihood, by reweighted least squares."""

import numpy as np

from optsel.models.families.least_squares import Axes
from optsel.targets import Target

QUICK_STEPS, THOROUGH_STEPS = 12, 300
_LONGEST_STEP = 3.0  # In logarithms. A longer one can overshoot.
_SETTLED = {QUICK_STEPS: 0.02, THOROUGH_STEPS: 1e-6}
_FIRST_PENALTY, _LEAST_PENALTY, _MOST_PENALTY = 0.05, 1e-7, 10.0  # As shares of the rows' total curvature.
_LARGEST_LOG = 50


def fit_linear(
    axes: Axes, target: Target, weight: np.ndarray | None, alpha: float | None, n_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Terms by one output of coefficients, and the intercept. `weight` is the user's.

    Without `alpha`, the penalty is the one that the evidence favours (MacKay's), with the dispersion estimated too.
    """
    design = np.column_stack([axes.terms.T @ axes.axes, np.ones(axes.terms.shape[1])])
    point, is_penalised = np.zeros(design.shape[1]), np.arange(design.shape[1]) < design.shape[1] - 1
    start = float(target.constant_prediction(weight))
    point[-1], penalty = np.log(max(start, 1e-12)) if target.aim.is_positive else start, alpha
    unit = 1.0 if target.aim.is_positive else float(np.abs(target.values - start).mean()) or 1.0
    for _ in range(n_steps):
        gradient, curvature = target.slopes(np.clip(design @ point, *_bounds(target)), weight)
        total = max(curvature.sum(), 1e-300)
        penalty = _FIRST_PENALTY * total if penalty is None else penalty
        inverse = np.linalg.inv((design.T * curvature) @ design + np.diag(penalty * is_penalised + 1e-12 * total))
        step = inverse @ (design.T @ gradient - penalty * is_penalised * point)
        moved = np.abs(design @ step)
        point += step * (min(1, _LONGEST_STEP / max(moved.max(), 1e-300)) if target.aim.is_positive else 1)
        if alpha is None:
            freedom, dispersion = (1 - penalty * inverse.diagonal()[:-1]).sum(), gradient @ gradient / total
            wanted = dispersion * freedom / max(point[:-1] @ point[:-1], 1e-300)
            penalty = float(np.clip(wanted, _LEAST_PENALTY * total, _MOST_PENALTY * total))
        if moved.mean() < _SETTLED[n_steps] * unit:
            break
    coefficients = (axes.axes @ point[:-1])[:, None]
    return coefficients, point[-1] - axes.centre @ coefficients


def on_own_scale(linear: np.ndarray, is_positive: bool) -> np.ndarray:
    return np.exp(np.clip(linear, -_LARGEST_LOG, _LARGEST_LOG)) if is_positive else linear


def _bounds(target: Target) -> tuple[float, float]:
    return (-_LARGEST_LOG, _LARGEST_LOG) if target.aim.is_positive else (-np.inf, np.inf)
