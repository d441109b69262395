"""Products of two columns against a target: interactions that neither column shows alone."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np

from optsel.data.table import blocks
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.responses import Response
from optsel.relevance.terms import Terms, best_by_owner

# The scan is quadratic in the columns. Past this many multiplications a copy, it samples rows, then columns.
_MOST_WORK = 1e10
_MOST_TERMS = 3200
_FEWEST_ROWS = 1000
# A matrix product does about this many multiplications in the time that other scans take over one cell.
_PRODUCTS_PER_CELL = 50
_NEGLIGIBLE_DAMPING = 0.999  # Applying it takes two passes over every pair.


class PairScan:
    """A column's statistic is the largest |z| of its product with any other column."""

    def __init__(
        self,
        terms: Terms,
        tested: np.ndarray,
        responses: Sequence[Response],
        seed: int,
        executor: TimedExecutor,
        share: float = 1.0,
    ) -> None:
        """Reads `share` of the rows that it could afford."""
        rng = np.random.default_rng(seed)
        n_rows, n_terms = terms.values.shape
        work = _MOST_WORK / max(1, sum(response.values.shape[1] for response in responses) / 2)
        affordable = min(n_rows, max(_FEWEST_ROWS, int(work / n_terms**2)))
        n_read, shuffled = max(2, int(share * affordable)), rng.permutation(n_rows)
        self.rows = np.sort(shuffled[:n_read]) if n_read < n_rows else slice(None)
        chosen = np.sort(rng.permutation(n_terms)[: min(_MOST_TERMS, int(np.sqrt(work / affordable)) + 1)])
        is_tested = np.isin(terms.owner[chosen], tested)
        # A confirmed column's effect waxes and wanes over time, which any drifting partner would pick up.
        is_partner = ~is_tested & (not responses[0].shadows.timed)
        chosen = np.concatenate([chosen[is_tested], chosen[is_partner]])
        self.responses, self.n_columns, self.executor = responses, terms.n_columns, executor
        self.owner, self.n_tested = terms.owner[chosen], int(is_tested.sum())
        self.values = terms.values[self.rows].take(chosen, axis=1)
        self.squares = self.values * self.values
        # Products are symmetric, so each block of terms meets only itself and the later ones.
        self.blocks = blocks(self.n_tested, len(chosen))
        self.scales = list(executor.map(self._scale, self.blocks))
        self.overlaps = list(executor.map(self._overlap, self.blocks)) if terms.has_gaps else []
        self.work = (
            n_read * len(chosen) * (1 + self.n_tested // _PRODUCTS_PER_CELL) * sum(t.values.shape[1] for t in responses)
        )
        self.work += self.n_tested * len(chosen)

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        best = np.zeros((len(self.owner), len(copies)), np.float32)
        for response in self.responses:
            moved = response.moved(copies)[self.rows]
            for part, copy in np.ndindex(moved.shape[1:]):
                for block, z in self._z_scores(moved[:, part, copy]):
                    found = best[block.start :, copy]
                    np.maximum(found, z.max(axis=0), out=found)
                    np.maximum(found[: len(z)], z.max(axis=1), out=found[: len(z)])
        return best_by_owner(best, self.owner, self.n_columns).T

    def real(self) -> tuple[np.ndarray, np.ndarray]:
        """Each real column's statistic, and the partner that gives it."""
        size, partner = np.zeros(len(self.owner), np.float32), np.zeros(len(self.owner), int)
        parts = [part for response in self.responses for part in response.values[self.rows].T]
        for found in self.executor.map(lambda part: list(self._z_scores(part)), parts):
            for block, z in found:
                for own, side in ((block, z), (slice(block.start, None), z.T)):
                    largest = side.max(axis=1)
                    better = largest > size[own]
                    size[own][better] = largest[better]
                    partner[own][better] = block.start + side[better].argmax(axis=1)
        by_column, order = np.zeros(self.n_columns, int), np.argsort(size)
        by_column[self.owner[order]] = self.owner[partner[order]]
        return best_by_owner(size, self.owner, self.n_columns), by_column

    def _scale(self, block: slice) -> np.ndarray:
        variance = np.maximum(self.squares[:, block].T @ self.squares[:, block.start :], len(self.values))
        return (self.owner[block, None] != self.owner[block.start :]) / np.sqrt(variance)

    def _overlap(self, block: slice) -> np.ndarray:
        """How much of each product is just its first term, and how much its second.

        Where two columns share their gaps, one's mark for a gap times the other is that other column itself.
        """
        later = slice(block.start, None)
        sums = [self.squares[:, block].T @ self.values[:, later], self.values[:, block].T @ self.squares[:, later]]
        return np.array(sums) / len(self.values)

    def _z_scores(self, part: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        part = part - part.mean()
        # Where the target's spread follows a column, its product with mere noise is larger than a shadow's.
        damping = 1 / np.sqrt(np.maximum(1, (part * part) @ self.squares / len(part)))
        alone = part @ self.values if self.overlaps else part
        for block, scale, overlap in zip_longest(self.blocks, self.scales, self.overlaps):
            self.executor.check()
            z = (self.values[:, block] * part[:, None]).T @ self.values[:, block.start :]
            if overlap is not None:
                z -= overlap[0] * alone[block, None] + overlap[1] * alone[block.start :]
            z *= scale
            if damping.min() < _NEGLIGIBLE_DAMPING:
                z *= damping[block, None]
                z *= damping[block.start :]
            yield block, np.abs(z, out=z)
