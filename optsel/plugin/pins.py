"""Switches that were settled before a draw: enqueued, fixed by a wrapper, or left by a trial that is being retried."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optsel.plugin.search_space import SearchSpace, bits_of


@dataclass(frozen=True)
class Pins:
    """Masks of the switches that must be on, and off."""

    on: int = 0
    off: int = 0

    @classmethod
    def of(cls, space: SearchSpace, params: Mapping[str, Any]) -> Pins:
        on = space.mask_of_params(params)
        return cls(on, space.mask_of_params(dict.fromkeys(params, 1)) & ~on)

    def __bool__(self) -> bool:
        return bool(self.on | self.off)

    def admit(self, mask: int) -> bool:
        return mask & (self.on | self.off) == self.on

    def narrow(self, space: SearchSpace) -> SearchSpace:
        if not self:
            return space
        pinned = _PinnedSpace(**space.stored(), pins=self)
        if not pinned.is_satisfiable():
            raise ValueError(
                f"The fixed parameters switch on {space.names(self.on)} and {self.off.bit_count()} off, "
                "which breaks the space's limits."
            )
        return pinned


@dataclass(frozen=True)
class _PinnedSpace(SearchSpace):
    pins: Pins = Pins()

    def _free(self) -> tuple[list[int], SearchSpace]:
        """The other switches, and the space that they make by themselves."""
        free = np.flatnonzero(~self.on(self.pins.on | self.pins.off)).tolist()
        return free, replace(
            SearchSpace(**{name: value for name, value in self.stored().items() if name != "pins"}),
            labels=[self.labels[i] for i in free],
            members=[self.members[i] for i in free],
            always=self.positions(self.pins.on),
            costs=None if self.costs is None else [self.costs[i] for i in free],
            always_cost=self.always_cost + float(self.on(self.pins.on) @ self.prices),
        )

    def _widened(self, mask: int, free: list[int]) -> int:
        return self.pins.on | sum(1 << free[i] for i in bits_of(mask))

    def allows(self, on: np.ndarray) -> Any:
        return super().allows(on) & (self.obeying(on) == on).all(axis=-1)

    def obeying(self, on: np.ndarray) -> np.ndarray:
        return on & ~self.on(self.pins.off) | self.on(self.pins.on)

    def walk(self, order: Sequence[int], choose: Callable[[int, int, int], int]) -> int:
        free, rest = self._free()
        place = {switch: i for i, switch in enumerate(free)}
        mask = rest.walk([place[i] for i in order if i in place], lambda i, low, high: choose(free[i], low, high))
        return self._widened(mask, free)

    def every_mask(self) -> Iterator[int]:
        free, rest = self._free()
        return (self._widened(mask, free) for mask in rest.every_mask())

    def is_satisfiable(self) -> bool:
        return self._free()[1].is_satisfiable()
