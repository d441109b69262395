"""Columns whose effect depends on one or two confirmed columns, or on a given one."""

from itertools import combinations

import numpy as np

from optsel.data.table import blocks
from optsel.relevance.responses import Response
from optsel.relevance.terms import Terms, best_by_owner

_MOST_SINGLES = 12
_MOST_IN_PAIRS = 6
_MOST_PARTS = 3


class ContextScan:
    """A column's statistic is its largest |z| against the residual times a context: a confirmed term, or two."""

    def __init__(self, terms: Terms, tested: np.ndarray, confirmed: np.ndarray, residual: Response) -> None:
        """`confirmed` runs from the strongest column down."""
        singles = [int(term) for column in confirmed[:_MOST_SINGLES] for term in terms.of(column)][: 2 * _MOST_SINGLES]
        contexts = [[term] for term in singles] + [list(pair) for pair in combinations(confirmed[:_MOST_IN_PAIRS], 2)]
        factors = [terms.values[:, context].prod(axis=1) for context in contexts]
        owners = [terms.owner[context] for context in contexts]
        if residual.given is not None:  # They are numbered after the tested columns.
            factors += list(residual.given.terms.values.T[:_MOST_SINGLES])
            owners += list(terms.n_columns + residual.given.terms.owner[:_MOST_SINGLES, None])
        self.responses = residual.times(np.array(factors).T, _MOST_PARTS)
        self.contexts = [owner for owner in owners for _ in residual.source.T[:_MOST_PARTS]]
        chosen = terms.of(tested)
        self.values, self.owner = terms.values.take(chosen, axis=1), terms.owner[chosen]
        self.n_columns = terms.n_columns
        self.work = self.values.size + self.responses.size

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        best = np.array([self._z_scores(rows).max(axis=1) for rows in copies])
        return best_by_owner(best.T, self.owner, self.n_columns).T

    def partners(self) -> dict[int, np.ndarray]:
        """For each tested column, the confirmed columns of its strongest context."""
        z = self._z_scores(np.arange(len(self.values)))
        return {int(self.owner[term]): self.contexts[z[term].argmax()] for term in np.argsort(z.max(axis=1))}

    def _z_scores(self, rows: np.ndarray) -> np.ndarray:
        sums, variance = np.zeros((2, len(self.owner), self.responses.shape[1]), np.float32)
        for block in blocks(len(rows), len(self.owner) // 4):
            moved, responses = self.values.take(rows[block], axis=0), self.responses[block]
            sums += moved.T @ responses
            # Self-normalising tames rare terms, and weights that depend on a column.
            variance += np.square(moved, out=moved).T @ (responses * responses)
        return np.abs(sums) / np.sqrt(np.maximum(variance, len(rows)))
