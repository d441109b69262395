"""Shadow copies: rearrangements of whole rows that break the link to the target and keep the rows' dependence.

A copy is a vector of row numbers. All columns move together, so their correlations survive.
"""

from functools import cached_property
from typing import Literal

import numpy as np

type Layout = Literal["independent", "groups", "series", "panel"]

# With fewer groups than this there are too few ways to swap them, so their rows are rotated too.
_FEWEST_GROUPS_TO_KEEP_ORDER = 10


class Shadows:
    """Rows form blocks (groups, or moments), and each row has a place from 0 to 1 in its block.

    A copy pairs the blocks off, then gives each row the partner block's row nearest to its place.
    """

    def __init__(
        self, n_rows: int, groups: np.ndarray | None, time: np.ndarray | None, seed: int, keeps_order: bool = True
    ) -> None:
        self.n_rows, self.seed, self.time = n_rows, seed, np.zeros(n_rows, int) if time is None else time
        self.timed = bool(self.time.any())
        self.layout, self.block = _layout(n_rows, groups, time if self.timed else None)
        self.sizes = np.bincount(self.block)
        self.order = np.lexsort((self.time if keeps_order else np.random.default_rng(seed).random(n_rows), self.block))
        # The row before each row in its series, or -1.
        self.previous = np.full(n_rows, -1)
        self.previous[self.order[1:]] = self.order[:-1]
        if self.layout == "panel":
            self.previous[self.block[self.previous] != self.block] = -1
            moments = self.time.max() + 1
            self.place = (self.time + _places(self.block * moments + self.time)) / moments
        else:
            self.place = _places(self.block, self.order)
        key, block = (self.block + self.place)[self.order], self.block[self.order]
        self._borders = np.where(block[1:] == block[:-1], (key[1:] + key[:-1]) / 2, block[1:])

    @property
    def dependent(self) -> bool:
        return self.layout != "independent"

    @property
    def rotates(self) -> bool:
        return self.layout != "groups" or len(self.sizes) < _FEWEST_GROUPS_TO_KEEP_ORDER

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
        place = np.where((rng.random(shape) < 0.5)[:, turner], 1 - self.place, self.place)
        if self.rotates:
            place = (place + rng.random(shape)[:, turner]) % 1
        return self.order[np.searchsorted(self._borders, partner[:, self.block] + place, side="right")]

    def _shifted(self, count: int, rng: np.random.Generator) -> np.ndarray:
        n_blocks = len(self.sizes)
        direction = rng.choice([-1, 1], size=(count, 1))
        return (direction * np.arange(n_blocks) + rng.integers(n_blocks, size=(count, 1))) % n_blocks

    @cached_property
    def _size_classes(self) -> np.ndarray:
        """Sizes within a factor of two, merged from the largest down: a group with few peers meets itself often."""
        _, octave, counts = np.unique(-np.floor(np.log2(self.sizes)), return_inverse=True, return_counts=True)
        classes, n_in_class, n_left = np.zeros(len(counts)), 0, len(self.sizes)
        for at, count in enumerate(counts.tolist()):
            if min(n_in_class, n_left) >= _FEWEST_GROUPS_TO_KEEP_ORDER:
                classes[at:], n_in_class = classes[at] - 1, 0
            n_in_class, n_left = n_in_class + count, n_left - count
        return np.asarray(classes[octave])

    def _swapped(self, count: int, rng: np.random.Generator) -> np.ndarray:
        size_class = self._size_classes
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
