"""The geometry of a space: which columns each switch turns on, and which combinations the limits allow.

A subset is a mask: an integer whose bit i says whether switch i is on.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from optsel.store.schema import Space

# The dashboard's plots read markup in parameter names, and PostgreSQL refuses NUL.
_SAFE_IN_NAMES = str.maketrans({"<": "‹", ">": "›", "\0": " "})


def mask_of(on: np.ndarray) -> int:
    return int.from_bytes(np.packbits(on, bitorder="little").tobytes(), "little")


def bits_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class SearchSpace(Space):
    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def of(cls, record: Space) -> SearchSpace:
        return cls(**record.stored())

    @cached_property
    def params(self) -> list[str]:
        """Numbered, because some databases take names that differ in case or accents for the same."""
        return [f"{i}:{label[:100].translate(_SAFE_IN_NAMES)}" for i, label in enumerate(self.labels)]

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {param: i for i, param in enumerate(self.params)}

    @cached_property
    def switch_of(self) -> dict[int, int]:
        """By position, for each column that has a switch."""
        return {column: i for i, members in enumerate(self.members) for column in members}

    def switches_of(self, columns: Iterable[int]) -> list[int]:
        """In the order of their first columns."""
        return list(dict.fromkeys(self.switch_of[column] for column in columns if column in self.switch_of))

    def mask_of_columns(self, columns: Iterable[int]) -> int:
        return sum(1 << i for i in self.switches_of(columns))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(columns) for columns in self.members], dtype=int)

    @cached_property
    def prices(self) -> np.ndarray:
        return np.zeros(len(self)) if self.costs is None else np.array(self.costs, dtype=float)

    @cached_property
    def budget(self) -> float:
        """What the switches may cost, with room for rounding in sums."""
        return np.inf if self.max_cost is None else self.max_cost * (1 + 1e-12) - self.always_cost

    def on(self, mask: int) -> np.ndarray:
        packed = np.frombuffer(mask.to_bytes((len(self) + 7) // 8, "little"), np.uint8)
        return np.unpackbits(packed, count=len(self), bitorder="little").astype(bool)

    def positions(self, mask: int) -> list[int]:
        return sorted(self.always + [column for i in bits_of(mask) for column in self.members[i]])

    def names(self, mask: int) -> list[str]:
        return [self.columns[position] for position in self.positions(mask)]

    def mask_of_params(self, params: Mapping[str, Any]) -> int:
        return sum(1 << self.index_of[name] for name, is_on in params.items() if is_on and name in self.index_of)

    def mask_meant_by(self, params: Mapping[str, Any]) -> int:
        """A trial that set no switch, as before the space was added to its study, used every column."""
        return (1 << len(self)) - 1 if self.index_of.keys().isdisjoint(params) else self.mask_of_params(params)

    def hyperparameters(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in params.items() if name not in self.index_of}

    def switched_names(self, mask: int) -> list[str]:
        """`names` without those that are always in."""
        return [self.columns[position] for position in sorted(c for i in bits_of(mask) for c in self.members[i])]

    def size(self, on: np.ndarray) -> Any:
        return on @ self.sizes + len(self.always)

    def cost(self, on: np.ndarray) -> Any:
        """What makes one subset smaller than another: its cost where costs are given, and else its size."""
        return self.size(on) if self.costs is None else on @ self.prices + self.always_cost

    def allows(self, on: np.ndarray) -> Any:
        size = self.size(on)
        within = (size >= self.min_size) & (size <= self.max_size)
        return within if self.max_cost is None else within & (on @ self.prices <= self.budget)

    def checked(self, mask: int) -> int:
        if not self.allows(self.on(mask)):
            raise ValueError(f"These parameters switch on {self.names(mask)}, which breaks the space's limits.")
        return mask

    def obeying(self, on: np.ndarray) -> np.ndarray:
        """With any pinned switches set."""
        return on

    @property
    def is_capped(self) -> bool:
        return not self.allows(self.obeying(np.ones(len(self), bool)))

    def walk(self, order: Sequence[int], choose: Callable[[int, int, int], int]) -> int:
        """Set switches in `order` by `choose(switch, low, high)`, narrowed so that the limits can still be met."""
        can_finish = self._finisher(order)
        mask, size, spent = 0, len(self.always), 0.0
        for step, i in enumerate(order, 1):
            grown, price = size + len(self.members[i]), spent + self.prices[i]
            if choose(i, int(not can_finish(step, size, spent)), int(can_finish(step, grown, price))):
                mask, size, spent = mask | 1 << i, grown, price
        return mask

    def nearest_allowed(self, wanted: Iterable[int], rest: Iterable[int]) -> int:
        """As many of `wanted` as fit, earliest first, topped up from `rest` where the limits ask for more."""
        first = list(wanted)
        chosen = set(first)
        order = first + [i for i in rest if i not in chosen][::-1]  # The last ones are those forced on.
        return self.walk(order, lambda i, low, high: high if i in chosen else low)

    def every_mask(self) -> Iterator[int]:
        """Each allowed subset once."""
        can_finish = self._finisher(range(len(self)))
        stack = [(0, 0, len(self.always), 0.0)] if can_finish(0, len(self.always), 0.0) else []
        while stack:
            start, mask, size, spent = stack.pop()
            if size >= self.min_size:
                yield mask
            for i in range(start, len(self)) if size < self.max_size else ():
                grown, price = size + len(self.members[i]), spent + self.prices[i]
                if can_finish(i + 1, grown, price):
                    stack.append((i + 1, mask | 1 << i, grown, price))

    def is_satisfiable(self) -> bool:
        return self._finisher(range(len(self)))(0, len(self.always), 0.0)

    def _finisher(self, order: Sequence[int]) -> Callable[[int, int, float], bool]:
        """Whether the switches from some step of `order` on can bring a size and a cost within the limits."""
        missing = max(0, self.min_size - len(self.always))
        # cheapest[step, k]: the least that exactly k more columns cost. A knapsack, as groups come whole.
        cheapest = np.full((len(order) + 1, missing + int(self.sizes.max(initial=0)) + 1), np.inf)
        cheapest[:, 0] = 0
        for step in reversed(range(len(order) if missing else 0)):
            width, later = len(self.members[order[step]]), cheapest[step + 1]
            cheapest[step] = later
            np.minimum(later[width:], later[:-width] + self.prices[order[step]], out=cheapest[step, width:])

        def can_finish(step: int, size: int, spent: float) -> bool:
            if size > self.max_size or spent > self.budget:
                return False
            if size >= self.min_size:
                return True
            least = cheapest[step, self.min_size - size : self.max_size - size + 1].min(initial=np.inf)
            return bool(least < np.inf and spent + least <= self.budget)

        return can_finish
