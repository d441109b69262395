"""Averaging each column with those that it correlates with: a weak signal shared by a module adds up."""

import numpy as np

from optsel.data.table import blocks
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.dependence import steps
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import standardised

_LEAST_CORRELATION = 0.5
_MOST_ROWS = 1000
# Neighbours are sought within windows of columns, which bounds the cost on very wide tables.
_NARROWEST_WINDOW, _WIDEST_WINDOW = 100, 4000
_MOST_CELLS_PER_WINDOW = 4_000_000
_MOST_PAIRS = 80_000_000
_CHANCE_STREAM = 1001


def neighbourhoods(scores: np.ndarray, shadows: Shadows, executor: TimedExecutor) -> tuple[np.ndarray, np.ndarray]:
    """The columns that have neighbours, and for each the standardised, correlation-weighted sum over them."""
    n_rows, n_columns = scores.shape
    width = min(
        n_columns,
        _WIDEST_WINDOW,
        max(_NARROWEST_WINDOW, min(_MOST_CELLS_PER_WINDOW // n_rows, _MOST_PAIRS // n_columns)),
    )
    rows = np.linspace(0, n_rows - 1, min(n_rows, _MOST_ROWS)).astype(int)
    # Unrelated series drift together, but seldom step together.
    compared = steps(scores, shadows) if shadows.timed else scores
    sample = standardised(compared[rows]) / np.float32(np.sqrt(len(rows)))

    # A chance neighbour of a relevant column would inherit its signal, so a link must beat every link to a shadow.
    shadow = standardised(compared[shadows.draw(1, _CHANCE_STREAM)[0, rows], :width]) / np.float32(np.sqrt(len(rows)))

    def closest_shadow(block: slice) -> float:
        correlation = sample[:, block].T @ shadow
        np.fill_diagonal(correlation[:, block], 0)
        return float(max(correlation.max(), -correlation.min()))

    least = max(_LEAST_CORRELATION, *executor.map(closest_shadow, blocks(width, width)))

    def summed(block: slice) -> tuple[np.ndarray, np.ndarray]:
        start = min(block.start // width * width, n_columns - width)
        window = slice(start, start + width)
        correlation = sample[:, block].T @ sample[:, window]
        linked = np.abs(correlation) > least
        having = np.flatnonzero(linked.sum(axis=1, dtype=np.int16) > 1)
        return block.start + having, standardised(scores[:, window] @ (correlation[having] * linked[having]).T)

    units = [
        slice(start + block.start, start + block.stop)
        for start in range(0, n_columns, width)
        for block in blocks(min(width, n_columns - start), width)
    ]
    columns, sums = zip(*executor.map(summed, units))
    return np.concatenate(columns), np.hstack(sums)
