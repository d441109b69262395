"""Which subset to try next, as a function of the history and a random generator.

After an opening along the importance ranking, trials either improve the best value or simplify: shrink a subset
that is as good as the best until every single drop has been tried, then ban members of those found and go again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Literal

import numpy as np

from optsel.plugin.equivalence import Comparison, Rule, minimal
from optsel.plugin.history import History
from optsel.plugin.sampler import moves
from optsel.plugin.sampler.surrogate import Surrogate
from optsel.plugin.search_space import SearchSpace, bits_of, mask_of

Goal = Literal["open", "improve", "simplify", "retune", "repeat", "fill"]

# The surrogate's cost is cubic in its trials, so it sees only the nearest and the best.
_NEAREST_ROWS, _BEST_ROWS = 64, 16
_RECENT_ROWS = 200
_MOST_ALTERNATIVES = 12
# Each prefix of the opening is this many times shorter than the last, and the second has at most so many switches.
_PREFIX_RATIO, _LONGEST_PREFIX = 1.7, 40
_RANDOM_OPENING = 10  # Trials, where there is no prior.
_RANDOM_SIZES = (3, 50)  # Bounds on a random subset, which has about a quarter of the switches.
_SLOW_SIZE = 200  # Columns.
_STEPS_AHEAD = 2
# After this many trials with no new best, at least this share goes to simplifying.
_PATIENCE, _SHARE_WHEN_STALLED = 25, 0.6
_ATTEMPTS = 8  # At finding something new by chance.
_RUNNERS_UP = 8
_MOST_DROPS = 64
# Switches beyond twice a known subset's, so that a ban is judged with room to make up for it.
_SPARE_SWITCHES = 12
# Several objectives: weights that favour the front's ends, and a small part of the sum to break ties.
_WEIGHT_CONCENTRATION, _TIE_BREAK = 0.7, 0.05


@dataclass(frozen=True)
class Proposal:
    mask: int
    goal: Goal


@dataclass(frozen=True)
class Guide:
    """What is known about the switches before any trial."""

    space: SearchSpace
    weights: np.ndarray
    has_prior: bool
    stand_ins: list[list[int]]
    rule: Rule
    simplify: float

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


class Strategy:
    """Lives for one proposal. `taken` says whether a subset was already tried or is being tried."""

    def __init__(self, guide: Guide, history: History, taken: Callable[[int], bool], rng: np.random.Generator) -> None:
        self._guide, self._history, self._taken, self._rng = guide, history, taken, rng
        self._space = guide.space

    def propose(self, index: int) -> Proposal | None:
        """None when nothing near the known subsets is left to try."""
        guide = self._guide
        has_opening = guide.has_prior or not guide.space.is_capped
        if has_opening and (mask := self._first_new(guide.opening)) is not None:
            return Proposal(mask, "open")
        if self._history.complete.any() and (guide.has_prior or index > _RANDOM_OPENING):
            steps: list[tuple[Goal, Callable[[], int | None]]] = [("improve", self._improve)]
            if len(self._history.signs) == 1 and guide.simplify:
                has_stalled = len(self._history.masks) - self._best > _PATIENCE
                share = max(guide.simplify, _SHARE_WHEN_STALLED) if has_stalled else guide.simplify
                its_turn = int((index + 1) * share) > int(index * share)
                steps.insert(0 if its_turn else 1, ("simplify", self._simplify))
            for goal, step in steps:
                if (mask := step()) is not None:
                    return Proposal(mask, goal)
        mask = self._first_new(self._random() for _ in range(_ATTEMPTS))
        return None if mask is None else Proposal(mask, "open")

    def leaders(self) -> list[int]:
        """The subsets most worth trying with other hyperparameters."""
        if not self._history.complete.any():
            return []
        masks = [self._history.masks[self._best], *self._minimal_among(self._comparison.as_good, 1)]
        return masks[:: self._rng.choice([1, -1])]

    def _first_new(self, masks: Iterable[int]) -> int | None:
        return next((mask for mask in masks if not self._taken(mask)), None)

    def _random(self) -> int:
        n = len(self._space)
        count = 1 + self._rng.binomial(n, min(0.5, np.clip(n / 4, *_RANDOM_SIZES) / max(n, 1)))
        order = np.argsort(self._rng.exponential(size=n) / self._guide.weights).tolist()
        return self._space.nearest_allowed(order[:count], order)

    @cached_property
    def _values(self) -> np.ndarray:
        """Several objectives are weighed against each other anew for each trial, which spreads over their front."""
        values = self._history.values
        if values.shape[1] == 1:
            return values[:, 0]
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        behind = (
            (high - values)
            / np.where(high > low, high - low, 1)
            * self._rng.dirichlet([_WEIGHT_CONCENTRATION] * values.shape[1])
        )
        return -behind.max(axis=1) - _TIE_BREAK * behind.sum(axis=1)

    @cached_property
    def _best(self) -> int:
        return self._compared[0] if self._guide.rule.anchor else self._history.best(self._values)

    @cached_property
    def _compared(self) -> tuple[int, Comparison]:
        return self._history.compare(self._guide.rule, self._values)

    @property
    def _comparison(self) -> Comparison:
        return self._compared[1]

    def _minimal_among(self, selected: np.ndarray, most: int) -> list[int]:
        history, rows = self._history, np.flatnonzero(selected)
        rows = rows[np.lexsort((-self._values[rows], history.sizes[rows], history.costs[rows]))]
        return minimal((history.masks[row] for row in rows[: 20 * most]), most)

    def _surrogate(self, mask: int) -> Surrogate:
        history = self._history
        nearest = _smallest(history.distances(mask) - np.linspace(0, 0.5, len(history.masks)), _NEAREST_ROWS)
        rows = np.union1d(nearest, _smallest(np.nan_to_num(-self._values, nan=np.inf), _BEST_ROWS))
        values = np.minimum(history.estimates(rows, self._values), np.nanmax(self._values))
        values = np.where(np.isfinite(values), values, np.nanmin(values))  # A failure counts as the worst.
        on = self._space.on(mask)
        return Surrogate(history.switched_on(rows), values, ~history.complete[rows], on, self._guide.weights)

    def _new_rows(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[self._space.allows(rows)]
        packed = np.packbits(rows, axis=1, bitorder="little")
        raw, width = packed.tobytes(), packed.shape[1]
        return rows[
            [not self._taken(int.from_bytes(raw[i * width : (i + 1) * width], "little")) for i in range(len(rows))]
        ]

    def _improve(self) -> int | None:
        runners_up = _smallest(np.nan_to_num(-self._values, nan=np.inf), _RUNNERS_UP)
        for row in (self._best, *self._rng.permutation(runners_up)[:2]):
            if (mask := self._step_from(self._history.masks[row], self._values[self._best])) is not None:
                return mask
        return None

    def _step_from(self, mask: int, target: float, banned: int = 0) -> int | None:
        """The new subset near `mask` that is expected to pass `target` by most."""
        guide, is_allowed = self._guide, ~self._space.on(banned)
        start, winner, surrogate, record = self._space.on(mask), None, None, -1.0
        for _ in range(_STEPS_AHEAD):
            candidates = self._new_rows(moves.neighbours(start, guide.weights, guide.stand_ins, self._rng) & is_allowed)
            if not len(candidates):
                break
            surrogate = surrogate or self._surrogate(mask)
            gains = surrogate.expected_gain(candidates, target)
            if gains.max() <= record:
                break
            start, record = candidates[gains.argmax()], gains.max()
            winner = mask_of(start)
        return winner

    def _simplify(self) -> int | None:
        comparison = self._comparison
        # A subset too close to call may still lead to a smaller one that is clearly as good.
        hopeful = self._minimal_among(comparison.hopeful(self._history.costs), _MOST_ALTERNATIVES)
        proven = self._minimal_among(comparison.as_good, _MOST_ALTERNATIVES)
        for mask in (*proven[:1], *hopeful, *proven[1:]):
            if (smaller := self._shrink(mask)) is not None:
                return smaller
        return self._look_elsewhere(hopeful)

    def _shrink(self, mask: int) -> int | None:
        base = self._space.on(mask)
        inside = np.array([i for i in reversed(self._guide.ranking) if base[i]], dtype=int)
        # A member whose loss already sank this subset is not dropped again along with others.
        untried = inside[[not self._taken(mask & ~(1 << int(i))) for i in inside]][:_MOST_DROPS]
        candidates = self._new_rows(np.concatenate([moves.flips(base, untried), moves.tail_drops(base, untried)]))
        if not len(candidates):
            return None
        costs = self._space.cost(candidates)
        threshold = self._values[self._best] - self._comparison.allowance(costs)
        saving = self._space.cost(base) - costs
        chance = self._surrogate(mask).chance_of_passing(candidates, threshold)
        return mask_of(candidates[np.argmax(chance * np.sqrt(saving + 1e-9))])

    def _look_elsewhere(self, found: list[int]) -> int | None:
        """Ban a member of each subset found. Whatever does well under that ban shrinks to a new one."""
        if not found or not all(found):
            return None
        # First without any of their members, which is where a separate mechanism would be.
        bans = [reduce(or_, found), *(self._one_of_each(found) for _ in range(_ATTEMPTS))]
        if (mask := self._first_new(filter(None, (self._generous(found[0], ban) for ban in bans)))) is not None:
            return mask
        # No generous subset did well as a whole, so search on from the most promising.
        history, threshold = self._history, self._values[self._best] - self._comparison.tolerance
        recent = np.arange(len(history.masks))[-_RECENT_ROWS:]
        estimates = np.nan_to_num(history.estimates(recent, self._values), nan=-np.inf)
        for row in recent[np.argsort(-estimates, kind="stable")]:
            if all(known & ~history.masks[row] for known in found):
                ban = self._one_of_each([known & ~history.masks[row] for known in found])
                return self._step_from(history.masks[row], threshold, ban)
        return None

    def _one_of_each(self, masks: list[int]) -> int:
        picked = 0
        for mask in masks:
            if not mask & picked:
                picked |= 1 << int(self._rng.choice(list(bits_of(mask))))
        return picked

    def _generous(self, known: int, banned: int) -> int:
        """What is left of `known`, the likeliest stand-ins and the next in the ranking; 0 if the limits forbid."""
        ranking = self._guide.ranking
        stand_ins = [j for i in bits_of(banned) for j in self._guide.stand_ins[i][:1]]
        preferred = dict.fromkeys([*(i for i in ranking if known >> i & 1), *stand_ins, *ranking])
        wanted = [i for i in preferred if not banned >> i & 1][: 2 * known.bit_count() + _SPARE_SWITCHES]
        mask = self._space.nearest_allowed(wanted, ranking)
        return 0 if mask & banned else mask


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    return np.arange(len(keys)) if len(keys) <= count else np.sort(np.argpartition(keys, count)[:count])
