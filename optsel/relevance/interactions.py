"""Joint effects of the given columns, found by forward selection of products, as in MARS."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from optsel.relevance.terms import Terms, standardised

_MOST_COLUMNS, _MOST_ROWS, _MOST_ROUNDS, _PRODUCTS_EACH_ROUND = 12, 5000, 12, 2  # These bound the work.
_KNOTS = ndtri(np.arange(1, 16) / 16)  # The normal scores that cut a column into sixteenths.
# A term that is missed lets echoes through, and a needless one costs a single degree of freedom. So the bar is low.
_LEAST_Z = 3.0


def factors_of(terms: Terms, lines: np.ndarray, steps: list[np.ndarray]) -> np.ndarray:
    """Rows by simple functions of one column: its terms, its own scale, and a step and a hinge at each knot."""
    parts = [terms.values[:, terms.owner < _MOST_COLUMNS], lines, *(step[:, None] for step in steps)]
    for j in np.flatnonzero(~terms.categorical)[:_MOST_COLUMNS]:
        past = terms.scores[:, [j]] - _KNOTS
        if np.unique(terms.scores[:, j]).size > 2:
            parts += [past > 0, np.abs(past[:, 3::4])]
    return standardised(np.hstack(parts).astype(np.float32))


def with_products[Basis](
    basis: Basis,
    factors: np.ndarray,
    pairs: np.ndarray,
    outputs: np.ndarray,
    remainder: Callable[[Basis, np.ndarray], np.ndarray],
    extended: Callable[[Basis, np.ndarray], Basis],
) -> Basis:
    """Adds the products that explain what is left of `outputs`.

    One of their two factors may be an earlier product or one of `pairs`, so that they reach any order.
    """
    rows, parents = slice(None, None, 1 + len(factors) // _MOST_ROWS), np.hstack([factors, standardised(pairs)])
    for _ in range(_MOST_ROUNDS):
        added = []
        for left in standardised(remainder(basis, outputs))[rows].T:
            scaled = parents[rows] * left[:, None]
            z = np.abs(scaled.T @ factors[rows]) / np.sqrt(np.square(scaled).T @ np.square(factors[rows]) + 1)
            best = np.argsort(-z, axis=None)[:_PRODUCTS_EACH_ROUND]
            added += [divmod(at, factors.shape[1]) for at in best.tolist() if z.flat[at] > _LEAST_Z]
        if not added:
            break
        first, second = (np.array(each) for each in zip(*added))
        products = standardised(parents[:, first] * factors[:, second])
        basis = extended(basis, np.hstack([parents[:, first], factors[:, second], products]))
        parents = np.hstack([parents, products])
    return basis
