"""Rows that were copied, exactly or nearly, told apart from rows that repeat by nature.

Copies are sought in a few small cells of neighbouring rows, so the search costs the same on any table. Only where
they show is the whole table grouped.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, pdist, squareform

from optsel.data.dataset import Dataset
from optsel.data.table import blocks
from optsel.structure.profile import Profile

_SCREENED_CELLS, _ROWS_SCREENED, _ROWS_GROUPED = 3, 300, 160
_PARTITIONS = 4  # A cell's border may part two near copies, but hardly in every partition.
_MOST_AXES = 32
_FEWEST_SETS, _FEWEST_LEFT = 6, 15
# Between a distance and twice that, at most this share as many rows may join as joined below it.
_EMPTY = 0.15
# Where rows repeat by nature, others miss them by less than this many cells. A fine cell counts for more.
_NEAR_MISS, _FINE_CELL = 3, 1.5
# The share of a class that must be copies. It is higher in a dense table, such as spectra, where the usual neighbour
# lies within this share of the usual distance, and tells a model nearly as much as a copy does.
_LEAST_SHARE, _LEAST_SHARE_IF_DENSE, _DENSE = 0.03, 0.2, 0.15
_LARGEST_GROUP, _RARE_CLASS, _SAME_TARGET = 1 / 8, 0.2, 0.95


def find_copies(data: Dataset, profile: Profile, rng: np.random.Generator) -> np.ndarray | None:
    """For each row, the code of its group of copies."""
    space = _Space(profile, rng)
    for rows in _pools(data):
        cells = list(space.some_cells(rows))
        if (radius := space.copy_radius(cells)) is None:
            continue
        groups = space.groups(data.n_rows, radius)
        is_dense = np.mean([space.neighbour_share(cell, groups) for cell in cells]) < _DENSE
        if _matter(data, groups, _LEAST_SHARE_IF_DENSE if is_dense else _LEAST_SHARE):
            # A design's replicates agree on every factor, but each has an outcome of its own.
            return groups if profile.is_fine.any() or shares_target(data, groups) else None
    return None


def first_rows(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_index=True)[1]


def shares_target(data: Dataset, groups: np.ndarray) -> bool:
    first = first_rows(groups)
    return bool((data.y != data.y[first][groups]).sum() <= (1 - _SAME_TARGET) * (data.n_rows - len(first)))


def _pools(data: Dataset) -> Iterator[np.ndarray]:
    """All rows, then a rare class that a few cells of them would miss."""
    yield np.arange(data.n_rows)
    if (strata := data.target.strata) is not None and data.n_rows > _ROWS_SCREENED:
        rare = np.flatnonzero(strata == np.bincount(strata).argmin())
        if _FEWEST_SETS < len(rare) < _RARE_CLASS * data.n_rows:
            yield rare


def _matter(data: Dataset, groups: np.ndarray, least_share: float) -> bool:
    strata = np.zeros(data.n_rows, int) if data.target.strata is None else data.target.strata
    counts = np.bincount(strata)
    surplus = counts - np.bincount(strata[first_rows(groups)], minlength=len(counts))
    is_common = (surplus >= np.maximum(least_share * counts, _FEWEST_SETS)).any()
    return bool(is_common and np.bincount(groups).max() <= _LARGEST_GROUP * data.n_rows)


class _Space:
    def __init__(self, profile: Profile, rng: np.random.Generator) -> None:
        self.profile, self.rng, n_columns = profile, rng, len(profile.columns)
        self._multipliers = rng.integers(2**63, size=n_columns, dtype=np.uint64) | np.uint64(1)
        # Many columns are summed into a few axes, which keeps distances roughly as they were.
        self._axes = np.eye(min(n_columns, _MOST_AXES))[np.arange(n_columns) % _MOST_AXES]
        self._axes *= rng.choice([-1, 1], size=(n_columns, 1))

    def some_cells(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        for _ in range(_SCREENED_CELLS):
            if len(rows) > _FEWEST_SETS:
                yield (cell := next(self._cells(rows, _ROWS_SCREENED)))
                rows = np.delete(rows, np.searchsorted(rows, cell))

    def copy_radius(self, cells: list[np.ndarray]) -> float | None:
        """How far apart copies lie: 0 for exact ones, and None if there are none."""
        trees, repeats, n_distinct = [], [], 0
        for cell in cells:
            points = self.profile.points(cell)
            _, first, counts = np.unique(self._hashes(points), return_index=True, return_counts=True)
            repeats.append((points[first], counts > 1))
            n_distinct += len(first)
            if len(first) > 1:  # By complete linkage, a group's height is its diameter: nothing chains.
                trees.append(linkage(pdist(points[first] @ self._axes, "cityblock"), "complete"))
        if trees and (radius := _empty_ring(trees, n_distinct)) is not None:
            return radius
        n_repeated = sum(is_repeated.sum() for _, is_repeated in repeats)
        if n_repeated >= _FEWEST_SETS and sum(map(self._n_isolated, repeats)) >= max(_FEWEST_SETS, n_repeated / 2):
            return 0.0
        return None

    def groups(self, n_rows: int, radius: float) -> np.ndarray:
        every = np.arange(n_rows)
        hashes = [self._hashes(self.profile.points(every[block])) for block in blocks(n_rows, len(self._axes))]
        exact = pd.factorize(np.concatenate(hashes))[0]
        distinct, leader = first_rows(exact), every.copy()
        for _ in range(_PARTITIONS if radius else 0):
            for cell in self._cells(distinct, _ROWS_GROUPED):
                nearest = cell[(self._distances(cell) <= radius).argmax(axis=1)]
                leader[cell] = np.minimum(leader[cell], nearest)
        # One step mends what a border parted. Any more could chain.
        return np.asarray(pd.factorize(leader[leader][distinct][exact])[0])

    def neighbour_share(self, cell: np.ndarray, groups: np.ndarray) -> float:
        """The usual distance to the nearest row that is no copy, as a share of that between any two rows."""
        distances = self._distances(cell[first_rows(groups[cell])])
        usual = self._distances(self.rng.integers(len(groups), size=_ROWS_GROUPED)).mean()
        return float(np.median(np.sort(distances, axis=1)[:, :2].max(axis=1)) / usual)

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(squareform(pdist(self.profile.points(rows) @ self._axes, "cityblock")))

    def _hashes(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(pd.util.hash_array(points.ravel() + 0.0).reshape(points.shape) @ self._multipliers)

    def _n_isolated(self, repeats: tuple[np.ndarray, np.ndarray]) -> int:
        """How many of the repeated rows have no near miss."""
        (points, is_repeated), weights = repeats, np.where(self.profile.is_fine, _FINE_CELL, 1)
        differing = cdist(points[is_repeated], points, "hamming", w=weights) * weights.sum()
        return int(((differing.round(3) < _NEAR_MISS).sum(axis=1) == 1).sum())

    def _cells(self, rows: np.ndarray, most: int) -> Iterator[np.ndarray]:
        """The rows, halved by one column after another, in random order."""
        values = self.profile.table.values
        for column in self.rng.permutation(self.profile.columns)[:_MOST_AXES] if len(rows) > most else ():
            sample = np.sort(values[rows[self.rng.integers(len(rows), size=_MOST_AXES)], column])
            if sample[2] < sample[-3]:
                middle, cells = sample[len(sample) // 2], values[:, column][rows]
                is_low = cells < middle if sample[2] < middle else cells <= middle
                for side in self.rng.permutation([False, True]):
                    yield from self._cells(rows[is_low == side], most)
                return
        yield from np.array_split(rows, -(-len(rows) // most))


def _empty_ring(trees: list[np.ndarray], n_rows: int) -> float | None:
    """A distance within which many rows have joined, while hardly any more join up to twice as far.

    In data of even one dimension, at least as many again would.
    """
    heights = np.sort(np.concatenate([tree[:, 2] for tree in trees]))
    joined = np.arange(1, len(heights) + 1)
    in_ring, left = np.searchsorted(heights, 2 * heights, side="right") - joined, n_rows - joined
    crowding = np.where((joined >= _FEWEST_SETS) & (left >= _FEWEST_LEFT), in_ring / np.minimum(joined, left), np.inf)
    # The last of the emptiest, since copies may have been jittered to several degrees.
    best = len(heights) - 1 - int(crowding[::-1].argmin())
    if crowding[best] > _EMPTY:
        return None
    radius = 1.4 * heights[best]
    n_sets = sum((np.bincount(fcluster(tree, radius, "distance")) > 1).sum() for tree in trees)
    return float(radius) if n_sets >= _FEWEST_SETS else None
