"""Each column by itself against a target: its trend, its curve, its bins and its neighbourhood."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from optsel.data.table import blocks
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.responses import Response
from optsel.relevance.scans.neighbours import neighbourhoods
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import Terms, standardised

# Handicaps, in standard deviations, keep most of the power for the commonest kind of effect: a trend.
_CURVE_HANDICAP = 0.5
_BINS_HANDICAP = 0.5
_FEWEST_ROWS_FOR_BINS = 150
# With this many columns a row, nothing subtler than a curve could stand out.
_MOST_COLUMNS_PER_ROW_FOR_BINS = 50
_PILOT_COPIES = 128
# A square that the trend explains but for this share of its variance, as with two values, is no curve.
_LEAST_CURVE = 0.01
_LOWEST_Z = -10
# Past this ratio of variance to squared mean, the cube root is no longer near normal.
_MOST_SKEW = 20
# Keeps a tall table's probes some columns wide: each one reads the whole target.
_TALLEST_BLOCK = 20_000
_PILOT_STREAM = 1002


@dataclass(frozen=True)
class Probe:
    """One way to look at some columns. `basis` is features by rows; a column's features start at `starts`.

    Under the null a column's sum of squares has mean `freedom` per part of the response, and `rarity`
    says how much a heavy-tailed response adds to its variance.
    """

    columns: np.ndarray
    basis: Any
    sizes: np.ndarray
    freedom: np.ndarray
    rarity: np.ndarray
    handicap: Any
    starts: np.ndarray | None = None

    def squares(self, moved: np.ndarray, robust: bool) -> np.ndarray:
        """Columns by copies: the sum of squares of the target that each column explains."""
        n_rows, n_parts, n_copies = moved.shape
        flat = moved.reshape(n_rows, -1)
        squares = self.basis @ flat
        squares *= squares
        # Weights or turbulence that coincide with a column's extremes raise its variance, which no shadow would show.
        squares /= np.maximum(self.sizes, (self.basis * self.basis) @ (flat * flat)) if robust else self.sizes
        if self.starts is not None:
            squares = self._adder @ squares
        return squares if n_parts == 1 else squares.reshape(-1, n_parts, n_copies).sum(axis=1)

    @cached_property
    def _adder(self) -> Any:
        n_features = len(self.sizes)
        return sparse.csr_array((np.ones(n_features, np.float32), np.arange(n_features), self.starts))


def make_probes(
    terms: Terms, shadows: Shadows, executor: TimedExecutor, *, with_neighbours: bool = True
) -> list[Probe]:
    n_rows = len(terms.values)
    bin_numbers = n_rows >= max(_FEWEST_ROWS_FOR_BINS, terms.n_columns / _MOST_COLUMNS_PER_ROW_FOR_BINS)

    def probes_of(block: slice) -> list[Probe]:
        columns, scores = np.arange(block.start, block.stop), terms.scores[:, block]
        curves = standardised(scores * scores)
        curves = curves - scores * (np.einsum("ij,ij->j", curves, scores) / n_rows)
        curved = np.einsum("ij,ij->j", curves, curves) > _LEAST_CURVE * n_rows
        binned = terms.categorical[block] | (curved & bin_numbers)
        return [
            _line_probe(columns, scores),
            _line_probe(columns[curved], standardised(curves[:, curved]), _CURVE_HANDICAP),
            _bins_probe(columns[binned], terms),
        ]

    probes = [
        probe
        for found in executor.map(probes_of, blocks(terms.n_columns, min(n_rows // 4, _TALLEST_BLOCK)))
        for probe in found
    ]
    marks = np.arange(terms.n_columns, len(terms.owner))
    # A probe holds each column once, so a column's first, second, ... marks go to separate probes.
    turn = np.arange(len(marks)) - np.searchsorted(terms.owner[marks], terms.owner[marks])
    probes += [_line_probe(terms.owner[marks[turn == t]], terms.values[:, marks[turn == t]]) for t in np.unique(turn)]
    if with_neighbours:
        probes.append(_line_probe(*neighbourhoods(terms.scores, shadows, executor)))
    return [probe for probe in probes if len(probe.columns)]


class SingleScan:
    """A column's statistic is its best z-score over probes and forms of the target."""

    def __init__(
        self,
        probes: Sequence[Probe],
        responses: Sequence[Response],
        n_columns: int,
        robust: bool,
        executor: TimedExecutor,
    ):
        self.probes, self.responses, self.n_columns, self.robust, self.executor = (
            probes,
            responses,
            n_columns,
            robust,
            executor,
        )
        self._nulls = [self._null_moments(response) for response in responses]

    def __call__(self, copies: np.ndarray) -> np.ndarray:
        best = np.full((self.n_columns, len(copies)), _LOWEST_Z, np.float32)
        for response, nulls in zip(self.responses, self._nulls):
            for probe, squares, (mean, variance) in zip(self.probes, self._squares(response, copies), nulls):
                z = _z_scores(squares, mean, variance, probe.handicap + response.handicap)
                best[probe.columns] = np.maximum(best[probe.columns], z)
        return best.T

    def _squares(self, response: Response, copies: np.ndarray) -> list[np.ndarray]:
        moved, found = response.moved(copies), []
        for probe in self.probes:
            self.executor.check()
            found.append(probe.squares(moved, self.robust))
        return found

    def _null_moments(self, response: Response) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each sum of squares' mean and variance among shadows. They put unlike columns on one scale."""
        n_parts = response.values.shape[1]
        if not response.shadows.dependent:
            tails = max(0.0, np.mean(np.square(response.values).sum(axis=1) ** 2) - n_parts * (n_parts + 2))
            return [(n_parts * p.freedom, 2 * n_parts * p.freedom + tails * p.rarity) for p in self.probes]

        def pilot(block: slice) -> list[np.ndarray]:
            return self._squares(response, response.shadows.draw(block.stop - block.start, _PILOT_STREAM, block.start))

        moments = []
        for probe, parts in zip(
            self.probes, zip(*self.executor.map(pilot, blocks(_PILOT_COPIES, len(response.values) // 4)))
        ):
            squares = np.hstack(parts)
            mean = squares.mean(axis=1) + 1e-4
            least = 2 * mean**2 / (n_parts * probe.freedom)
            moments.append((mean, least if probe.starts is None else np.maximum(least, squares.var(axis=1))))
        return moments


def _z_scores(squares: np.ndarray, mean: np.ndarray, variance: np.ndarray, handicap: Any) -> np.ndarray:
    """Wilson and Hilferty's cube root, for the chi-square with this mean and variance. Overwrites `squares`."""
    deviation = np.sqrt(np.minimum(variance / mean**2, _MOST_SKEW)) / 3
    z = np.cbrt(squares, out=squares)
    z *= (1 / (np.cbrt(mean) * deviation)).astype(np.float32)[:, None]
    z += (deviation - 1 / deviation - handicap).astype(np.float32)[:, None]
    return z


def _line_probe(columns: np.ndarray, values: np.ndarray, handicap: float = 0.0) -> Probe:
    n_rows, squares = len(values), values * values
    rarity = np.maximum(0, np.einsum("ij,ij->j", squares, squares) / n_rows - 3) / n_rows
    return Probe(columns, values.T, np.full((1, 1), n_rows, np.float32), np.ones(len(columns)), rarity, handicap)


def _bins_probe(columns: np.ndarray, terms: Terms) -> Probe:
    n_rows = len(terms.bins)
    starts = np.append(0, np.cumsum(terms.n_bins[columns])).astype(np.int32)
    cells = (terms.bins[:, columns] + starts[:-1]).ravel()
    pointers = np.arange(n_rows + 1, dtype=np.int32) * len(columns)
    basis = sparse.csc_array((np.ones(len(cells), np.float32), cells, pointers), shape=(starts[-1], n_rows))
    counts = np.bincount(cells, minlength=starts[-1])
    sizes = np.maximum(counts, 1).astype(np.float32)
    owner = np.repeat(np.arange(len(columns)), np.diff(starts))
    freedom = np.maximum(1, np.bincount(owner, counts > 0) - 1)
    handicap = np.where(terms.categorical[columns], 0, _BINS_HANDICAP)
    return Probe(columns, basis, sizes[:, None], freedom, np.bincount(owner, (counts > 0) / sizes), handicap, starts)
