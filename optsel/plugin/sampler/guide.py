"""What the sampler knows about the switches before any trial, and the opening that follows from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from optsel.plugin.equivalence import Rule
from optsel.plugin.search_space import SearchSpace

# Each prefix of the opening is this many times shorter than the last, and the second has at most so many switches.
_PREFIX_RATIO, _LONGEST_PREFIX = 1.7, 40
_SLOW_SIZE = 200  # Columns.
# As a share of the largest, so that no switch is ruled out.
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Guide:
    space: SearchSpace
    weights: np.ndarray
    has_prior: bool
    stand_ins: list[list[int]]
    rule: Rule
    simplify: float

    @classmethod
    def of(
        cls, space: SearchSpace, prior: Any, similar: Mapping[str, Sequence[str]] | None, rule: Rule, simplify: float
    ) -> Guide:
        switch_of = {space.columns[column]: i for column, i in space.switch_of.items()}
        stand_ins: list[list[int]] = [[] for _ in space.members]
        for name, others in (similar or {}).items():
            if name in switch_of:
                stand_ins[switch_of[name]] += [switch_of[other] for other in others if other in switch_of]
        weights = np.ones(len(space)) if prior is None else _switch_weights(prior, space)
        return cls(space, weights, prior is not None, stand_ins, rule, simplify)

    @cached_property
    def ranking(self) -> list[int]:
        merit = self.weights
        if self.space.max_cost is not None:
            merit = merit / np.maximum(self.space.prices, 1e-12)
        return np.argsort(-merit, kind="stable").tolist()  # type: ignore[no-any-return]

    @cached_property
    def opening(self) -> list[int]:
        """Everything that fits, then ever shorter prefixes of the ranking."""
        fitting = self.space.nearest_allowed(self.ranking, ())
        kept = [i for i in self.ranking if fitting >> i & 1]
        lengths, length = [], float(len(kept))
        while self.has_prior and (length := length / max(_PREFIX_RATIO, length / _LONGEST_PREFIX)) >= 1:
            lengths.append(round(length))
        prefixes = [fitting, *(self.space.nearest_allowed(kept[:length], self.ranking) for length in lengths)]
        # The slow ones go last: a timeout may come first, and by then they can be pruned.
        return sorted(prefixes, key=lambda mask: max(self.space.size(self.space.on(mask)), _SLOW_SIZE))


def _switch_weights(prior: Any, space: SearchSpace) -> np.ndarray:
    if hasattr(prior, "items"):
        by_name = {str(name): value for name, value in prior.items()}
        if not by_name.keys() & set(space.columns):
            raise ValueError("The prior names none of the space's columns.")
        prior = [by_name.get(name, 0.0) for name in space.columns]
    importance = np.nan_to_num(np.asarray(prior, dtype=float), posinf=1e30, neginf=0)
    if importance.shape != (len(space.columns),):
        raise ValueError(f"The prior has shape {importance.shape}, but the space has {len(space.columns)} columns.")
    weights = np.array([importance[members].max() for members in space.members])
    weights -= weights.min(initial=0)
    return weights + (weights.max(initial=0) or 1.0) * _LEAST_WEIGHT
