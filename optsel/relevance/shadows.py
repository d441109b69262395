"""Shadow copies: rearrangements of whole rows that break the link to the target and keep the rows' dependence.

A copy is a vector of row numbers. All columns move together, so their correlations survive.
"""

from typing import Literal

import numpy as np

Layout = Literal["independent", "groups", "series", "panel"]

# With fewer groups than this there are too few ways to swap them, so their rows are rotated too.
_FEWEST_GROUPS_TO_KEEP_ORDER = 10


class Shadows:
    """Rows form blocks (groups, or moments), and each row has a place from 0 to 1 in its block.

    A copy pairs the blocks off, then gives each row the partner block's row nearest to its place.
    """

    def __init__(self, n_rows: int, groups: np.ndarray | None, time: np.ndarray | None, seed: int) -> None:
        self.n_rows, self.seed, self.time = n_rows, seed, np.zeros(n_rows, int) if time is None else time
        self.timed = bool(self.time.any())
        self.layout, self.block = _layout(n_rows, groups, time if self.timed else None)
        self.sizes = np.bincount(self.block)
        self.order = np.lexsort((self.time, self.block))
        # The row before each row in its series, or -1.
        self.previous = np.full(n_rows, -1)
        self.previous[self.order[1:]] = self.order[:-1]
        if self.layout == "panel":
            self.previous[self.block[self.previous] != self.block] = -1
            moments = self.time.max() + 1
            self._place = (self.time + _places(self.block * moments + self.time)) / moments
        else:
            self._place = _places(self.block, self.order)
        key, block = (self.block + self._place)[self.order], self.block[self.order]
        self._borders = np.where(block[1:] == block[:-1], (key[1:] + key[:-1]) / 2, block[1:])

    @property
    def dependent(self) -> bool:
        return self.layout != "independent"

    def real(self) -> np.ndarray:
        """The rows as they are, in the shape of one copy."""
        return np.arange(self.n_rows)[None]

    def draw(self, count: int, *name: int) -> np.ndarray:
        """Copies by rows. The same name gives the same copies."""
        rng = np.random.default_rng([self.seed, *name])
        if not self.dependent:
            return np.array([rng.permutation(self.n_rows) for _ in range(count)])
        partner = self._shifted(count, rng) if self.layout == "series" else self._swapped(count, rng)
        if len(self.sizes) == self.n_rows:
            return self.order[partner[:, self.block]]
        # A panel's groups share their shocks, so they all turn alike.
        turner = np.zeros_like(self.block) if self.layout == "panel" else self.block
        shape = (count, turner.max() + 1)
        place = np.where((rng.random(shape) < 0.5)[:, turner], 1 - self._place, self._place)
        if self.layout != "groups" or len(self.sizes) < _FEWEST_GROUPS_TO_KEEP_ORDER:
            place = (place + rng.random(shape)[:, turner]) % 1
        return self.order[np.searchsorted(self._borders, partner[:, self.block] + place, side="right")]

    def _shifted(self, count: int, rng: np.random.Generator) -> np.ndarray:
        n_blocks = len(self.sizes)
        direction = rng.choice([-1, 1], size=(count, 1))
        return (direction * np.arange(n_blocks) + rng.integers(n_blocks, size=(count, 1))) % n_blocks

    def _swapped(self, count: int, rng: np.random.Generator) -> np.ndarray:
        size_class = np.floor(np.log2(self.sizes))
        partner = np.empty((count, len(size_class)), int)
        partner[:, np.argsort(size_class)] = np.argsort(size_class + rng.random(partner.shape), axis=1)
        return partner


def _layout(n_rows: int, groups: np.ndarray | None, time: np.ndarray | None) -> tuple[Layout, np.ndarray]:
    if groups is None or groups.max() + 1 in (1, n_rows):
        return ("independent", np.arange(n_rows)) if time is None else ("series", time)
    if time is None:
        return "groups", groups
    first, last = np.full(groups.max() + 1, n_rows), np.zeros(groups.max() + 1, int)
    np.minimum.at(first, groups, time)
    np.maximum.at(last, groups, time)
    if np.median((last - first)[groups]) > time.max() / 2:
        return "panel", groups
    # Short-lived groups follow one another. Those centred on one date share a block, and so its shocks.
    return "series", np.unique(first + last, return_inverse=True)[1][groups]


def _places(block: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Each block's rows, spread evenly between 0 and 1."""
    _, block, sizes = np.unique(block, return_inverse=True, return_counts=True)
    position = np.argsort(np.argsort(block, kind="stable") if order is None else order)
    return (position - (np.cumsum(sizes) - sizes)[block] + 0.5) / sizes[block]
