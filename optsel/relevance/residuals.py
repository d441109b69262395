"""What the confirmed columns leave unexplained. A weak effect stands out once the strong ones are gone."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from optsel.data.dataset import Dataset
from optsel.models.families.least_squares import Axes
from optsel.models.families.reweighting import QUICK_STEPS, fit_linear
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.shadow_trees import ShadowTrees
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.covariates import Covariates
from optsel.relevance.terms import Terms, standardised

_MOST_IN_RIDGE = 200
_MOST_PRODUCTS = 20
_LEAST_PRODUCT_Z = 5
_MOST_IN_TREES = 20
_PENALTIES = np.geomspace(1e-4, 10, 11)


def residuals(
    data: Dataset,
    stated: Dataset,
    values: np.ndarray,
    terms: Terms,
    confirmed: np.ndarray,
    given: Covariates | None,
    executor: TimedExecutor,
) -> np.ndarray:
    """The outcome less a ridge fit and then trees, on the given and confirmed columns alone, strongest first.

    `data` holds the target as it is scanned, and `stated` as the user gave it.
    Noise columns take no part in the fit, so they are as independent of the result as their shadows are.
    """
    target, weight, columns = data.target.outcome(), data.weight, confirmed[:_MOST_IN_TREES]
    design = terms.values.take(terms.of(confirmed[:_MOST_IN_RIDGE]), axis=1)
    cells, categorical = values[:, columns], terms.categorical[columns]
    if given is not None:
        design = np.hstack([design, standardised(target - given.remainder(target))])
        cells = np.hstack([cells, given.values[:, :_MOST_IN_TREES]])
        categorical = np.append(categorical, given.terms.categorical[:_MOST_IN_TREES])
    left = _ridge_residuals(design, target, weight)
    weighted = left if weight is None else left * weight[:, None]
    products = [_clear_products(terms.values.take(columns, axis=1), weighted)] if len(columns) else []
    if products and products[0].size:
        left = _ridge_residuals(np.hstack([design, *products]), target, weight)
    if not (data.target.IS_CONTINUOUS or data.target.HAS_CLASSES):
        known = [] if given is None else [given.terms.values, given.basis * np.sqrt(len(design), dtype=np.float32) / 4]
        left = _rate_residuals(
            stated, weight, np.hstack([design, *products, *known]), terms.values.take(columns, axis=1)
        )
    if data.target.HAS_CLASSES:
        left = np.column_stack([_logistic_residuals(y, y - error, weight) for y, error in zip(target.T, left.T)])
    # Three or more classes would need a model each, and labels have little noise left to remove.
    if left.shape[1] == 1:
        trees = ShadowTrees(categorical, weight, executor.check)
        left = trees.residuals(cells, left[:, 0], executor.n_threads)[:, None]
    return left


def _clear_products(scores: np.ndarray, left: np.ndarray) -> np.ndarray:
    """The products of two columns that plainly explain some of what is left. Small trees fit them badly."""
    sums = np.array([(scores * part[:, None]).T @ scores for part in standardised(left).T])
    z = np.triu(np.abs(sums).max(axis=0)).ravel() / np.sqrt(len(scores))
    best = np.argsort(-z, kind="stable")[:_MOST_PRODUCTS]
    first, second = np.divmod(best[z[best] > _LEAST_PRODUCT_Z], scores.shape[1])
    return standardised(scores[:, first] * scores[:, second])


def _ridge_residuals(design: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """With the penalty that generalised cross-validation prefers."""
    n_rows = len(design)
    centred = (y - np.average(y, axis=0, weights=weight)).astype(np.float32)
    root = np.float32(1) if weight is None else np.sqrt(weight, dtype=np.float32)[:, None]
    if weight is not None:
        design = design - np.average(design, axis=0, weights=weight).astype(np.float32)
    scaled, target = design * root, centred * root
    sizes, axes = np.linalg.eigh((scaled.T @ scaled).astype(float))
    sizes, projected = np.maximum(sizes, 0), axes.T @ (scaled.T @ target)
    inverse = 1 / (sizes + n_rows * _PENALTIES[:, None])
    explained = (inverse * (2 - sizes * inverse)) @ np.square(projected).sum(axis=1)
    error = (np.square(target, dtype=float).sum() - explained) / np.maximum(1, n_rows - 1 - inverse @ sizes) ** 2
    return (centred - design @ (axes @ (inverse[error.argmin(), :, None] * projected)).astype(np.float32)).astype(float)


def _rate_residuals(stated: Dataset, exposed: np.ndarray | None, design: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Effects on a rate multiply. What a sum missed would pass for an interaction with the exposure's causes."""
    terms = np.hstack([design, standardised(scores * scores), standardised(np.abs(scores))]).T.astype(float)
    target, weight = stated.target, unit_mean(stated.weight)
    coefficients, intercept = fit_linear(Axes(terms, exposed), target, weight, None, QUICK_STEPS)
    left = target.slopes((terms.T @ coefficients + intercept)[:, 0], weight)[0]
    return (left if exposed is None else left / exposed)[:, None]


def _logistic_residuals(y: np.ndarray, score: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """A straight line overshoots the rows that are already certain, which would add noise."""
    column = standardised(score[:, None]).astype(float)
    return y - LogisticRegression().fit(column, y, sample_weight=weight).predict_proba(column)[:, 1]
