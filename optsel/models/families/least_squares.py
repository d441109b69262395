"""Ridge and logistic regression on the principal axes of the terms, which one decomposition gives for any penalty."""

import numpy as np
from scipy.linalg.lapack import dsyevd
from scipy.optimize import minimize
from scipy.special import log_softmax

# For each row. The smallest serve spectra, whose signal lies in tiny differences between columns.
_PENALTIES = np.geomspace(1e-7, 10, 25)[:, None]
# Generalised cross-validation undersmooths with nearly as many terms as rows, unless each counts a little more.
_COST_OF_FREEDOM = 1.2
_ROUNDING = 1e-11
_MOST_STEPS = 200


class Axes:
    """Of terms by rows, centred and scaled by `weight`, whose mean must be 1."""

    def __init__(self, terms: np.ndarray, weight: np.ndarray | None) -> None:
        self.weight, self.terms = weight, terms
        self.centre = np.zeros(len(terms)) if weight is None else terms @ weight / len(weight)
        if weight is not None:
            self.terms = terms = terms - self.centre[:, None]
            terms = terms * np.sqrt(weight)
        is_wide = len(terms) > terms.shape[1]
        sizes, axes, _ = dsyevd(terms.T @ terms if is_wide else terms @ terms.T)
        first = np.searchsorted(sizes, _ROUNDING * max(sizes[-1], 1) if len(sizes) else 0)
        self.sizes, self.axes = sizes[first:], axes[:, first:]
        if is_wide:
            self.axes = terms @ (self.axes / np.sqrt(self.sizes))

    def ridge(self, outputs: np.ndarray, alpha: float | None = None) -> tuple[np.ndarray, float, float]:
        """Terms by outputs of coefficients for centred outputs, the penalty, and the estimated squared error.

        Without `alpha`, generalised cross-validation chooses it.
        """
        n_rows, weighted = len(outputs), outputs if self.weight is None else outputs * self.weight[:, None]
        along = self.axes.T @ (self.terms @ weighted)
        alphas = n_rows * _PENALTIES if alpha is None else np.array([[alpha]])
        inverse = 1 / (self.sizes + alphas)
        kept = inverse * self.sizes
        left = np.maximum(np.vdot(weighted, outputs) - (inverse * (2 - kept)) @ (along * along).sum(axis=1), 0)
        errors = left / np.maximum(n_rows - 1 - _COST_OF_FREEDOM * kept.sum(axis=1), _ROUNDING) ** 2
        best = errors.argmin()
        return self.axes @ (inverse[best, :, None] * along), float(alphas[best, 0]), float(n_rows * errors[best])

    def logistic(self, y: np.ndarray, n_classes: int, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """Terms by classes of coefficients, and the intercepts, under a penalty of `alpha` / 2 on their squares."""
        n_rows, truth = len(y), np.eye(n_classes)[y]
        weight = np.ones((n_rows, 1)) if self.weight is None else self.weight[:, None]
        # On axes of equal curvature the optimiser needs few steps, however collinear the columns.
        steps = 1 / np.sqrt(
            np.append(self.sizes, n_rows) / (2 * n_classes) + np.append(np.full(len(self.sizes), alpha), 0)
        )
        design = np.column_stack([self.terms.T @ self.axes, np.ones(n_rows)]) * steps
        penalty = np.append(alpha * steps[:-1] ** 2, _ROUNDING)[:, None]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            point = flat.reshape(-1, n_classes)
            fitted = log_softmax(design @ point, axis=1)
            value = np.vdot(penalty * point, point) / 2 - np.vdot(weight * truth, fitted)
            return value, (penalty * point + design.T @ (weight * (np.exp(fitted) - truth))).ravel()

        start, options = np.zeros(len(steps) * n_classes), {"maxiter": _MOST_STEPS, "gtol": 1e-3}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x.reshape(-1, n_classes)
        coefficients = self.axes @ (found[:-1] * steps[:-1, None])
        return coefficients, found[-1] * steps[-1] - self.centre @ coefficients
