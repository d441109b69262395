"""Which subset to try next, as a function of the history and a random generator.

After an opening along the importance ranking, trials either improve the best value or simplify: shrink a subset
that is as good as the best until every single drop has been tried, then ban members of those found and go again.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

import numpy as np

from optsel.plugin.equivalence import Comparison, minimal
from optsel.plugin.history import History
from optsel.plugin.sampler import moves
from optsel.plugin.sampler.guide import Guide
from optsel.plugin.sampler.process import Points
from optsel.plugin.sampler.settings import Cube, Settings
from optsel.plugin.sampler.surrogate import Surrogate
from optsel.plugin.search_space import bits_of, mask_of

type Goal = Literal["open", "improve", "simplify", "retune", "repeat", "fill", "share"]

# The surrogate's cost is cubic in its trials, so it sees only the nearest and the best.
_NEAREST_ROWS, _BEST_ROWS = 64, 16
_RECENT_ROWS = 200
_MOST_ALTERNATIVES = 12
_RANDOM_OPENING = 10  # Trials, where there is no prior.
_RANDOM_SIZES = (3, 50)  # Bounds on a random subset, which has about a quarter of the switches.
_STEPS_AHEAD = 4
_RANDOM_SETTINGS = 8  # Trials, before settings are planned.
_SETTINGS_TRIED, _SETTINGS_KEPT = 128, 4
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


class Strategy:
    """Lives for one proposal. `taken` says whether a subset was already tried or is being tried.

    `drawn` holds the other parameters that the trial has already.
    """

    def __init__(
        self,
        guide: Guide,
        history: History,
        taken: Callable[[int], bool],
        rng: np.random.Generator,
        drawn: Mapping[str, Any],
    ) -> None:
        self._drawn = drawn
        self._guide, self._history, self._taken, self._rng = guide, history, taken, rng
        self._space = guide.space

    def propose(self, index: int) -> Proposal | None:
        """None when nothing near the known subsets is left to try."""
        guide = self._guide
        has_opening = guide.has_prior or not guide.space.is_capped
        if has_opening and (mask := self._first_new(guide.opening)) is not None:
            return Proposal(mask, "open")
        if self._is_barred and index > 1 and (mask := self._towards_feasible()) is not None:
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

    def settings(self, mask: int | None, is_alone: bool) -> Settings:
        """The other parameters to try with this subset, or with the best one. Empty until there is enough to go by."""
        history = self._history
        if not history.has_other_params or history.complete.sum() < 2 or len(history.trials) < _RANDOM_SETTINGS:
            return {}
        mask = history.masks[self._best] if mask is None else mask
        surrogate = self._surrogate(mask)
        cube, leaders = surrogate.cube, self._top(_RUNNERS_UP)
        starts = np.array([cube.point({**history.trials[row].params, **self._drawn}) for row in leaders])
        is_drawn, on = ~np.isnan(cube.point(self._drawn)), self._space.on(mask)
        for _ in range(2):
            chosen = starts[self._rng.integers(len(starts), size=_SETTINGS_TRIED)]
            tried = np.where(is_drawn, chosen, cube.around(chosen, self._rng))
            gains = surrogate.expected_gain(Points(np.tile(on, (len(tried), 1)), tried), self._values[self._best])
            if not is_alone:  # Trials that run at once would all take the same best guess.
                return cube.settings(tried[self._rng.choice(np.argsort(-gains)[: _SETTINGS_TRIED // 3])])
            starts = tried[np.argsort(-gains)[:_SETTINGS_KEPT]]
        return cube.settings(starts[0])

    @property
    def _is_barred(self) -> bool:
        """Whether the user's constraints have ruled out every trial so far."""
        return self._history.constraints.size > 0 and not self._history.feasible.any()

    def _towards_feasible(self) -> int | None:
        """Of subsets of every size, and the neighbours of the least infeasible, the likeliest to be feasible."""
        history, n = self._history, len(self._space)
        excess = np.arcsinh(np.nan_to_num(history.constraints).clip(0))
        mask = history.masks[int((excess / (excess.max(axis=0) + 1e-12)).sum(axis=1).argmin())]
        near = moves.neighbours(self._space.on(mask), self._guide.weights, self._guide.stand_ins, self._rng)
        far = np.array([self._space.on(self._random(count)) for count in np.geomspace(1, n, _ATTEMPTS).astype(int)])
        # Violations that are all alike show no way, so then every size gets its turn.
        is_flat = not np.ptp(excess, axis=0).any()
        moved = far[[len(history.masks) % len(far)]] if is_flat else np.concatenate([near, far])
        if not len(candidates := self._new_rows(moved)):
            return None
        surrogate = self._surrogate(mask)
        return mask_of(candidates[np.argmax(surrogate.feasibility(self._points(candidates, surrogate.cube)))])

    def leaders(self) -> list[int]:
        """The subsets most worth trying with other hyperparameters."""
        if not self._history.complete.any():
            return []
        masks = [self._history.masks[self._best], *self._minimal_among(self._comparison.as_good, 1)]
        return masks[:: self._rng.choice([1, -1])]

    def _first_new(self, masks: Iterable[int]) -> int | None:
        return next((mask for mask in masks if not self._taken(mask)), None)

    def _random(self, count: int | None = None) -> int:
        n = len(self._space)
        count = count or 1 + self._rng.binomial(n, min(0.5, np.clip(n / 4, *_RANDOM_SIZES) / max(n, 1)))
        order = np.argsort(self._rng.exponential(size=n) / self._guide.weights).tolist()
        return self._space.nearest_allowed(order[:count], order)

    @cached_property
    def _measured(self) -> np.ndarray:
        """Several objectives are weighed against each other anew for each trial, which spreads over their front."""
        values = self._history.measured
        if values.shape[1] == 1 or np.isnan(values).all():
            return values[:, 0]
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        weights = self._rng.dirichlet([_WEIGHT_CONCENTRATION] * values.shape[1])
        behind = (high - values) / np.where(high > low, high - low, 1) * weights
        return -behind.max(axis=1) - _TIE_BREAK * behind.sum(axis=1)

    @cached_property
    def _values(self) -> np.ndarray:
        return np.where(self._history.complete, self._measured, np.nan)

    @cached_property
    def _best(self) -> int:
        return self._compared[0] if self._guide.rule.anchor else self._history.best(self._values)

    @cached_property
    def _compared(self) -> tuple[int, Comparison]:
        return self._history.compare(self._guide.rule, self._values)

    @property
    def _comparison(self) -> Comparison:
        return self._compared[1]

    def _top(self, count: int) -> np.ndarray:
        return _smallest(self._shortfalls, count)

    @cached_property
    def _shortfalls(self) -> np.ndarray:
        return np.where(self._history.complete, -self._measured, np.inf)

    def _minimal_among(self, selected: np.ndarray, most: int) -> list[int]:
        history, rows = self._history, np.flatnonzero(selected)
        rows = rows[np.lexsort((-self._values[rows], history.sizes[rows], history.costs[rows]))]
        return minimal((history.masks[row] for row in rows[: 20 * most]), most)

    def _surrogate(self, mask: int) -> Surrogate:
        history = self._history
        nearest = _smallest(history.distances(mask) - np.linspace(0, 0.5, len(history.masks)), _NEAREST_ROWS)
        rows = np.union1d(nearest, self._top(_BEST_ROWS))
        values, is_partial = history.estimates(rows, self._measured), np.isnan(self._measured[rows])
        known = values[np.isfinite(values)]
        values = np.where(np.isfinite(values), values, known.min() if len(known) else 0)  # A failure is the worst.
        values = np.where(is_partial, np.fmin(values, np.fmax.reduce(self._values[rows])), values)
        trials = [history.trials[row] for row in rows] if history.has_other_params else []
        cube = Cube(trials, self._space.index_of)
        settings = np.array([cube.point(trial.params) for trial in trials]).reshape(len(rows), len(cube))
        points, on = Points(history.switched_on(rows), settings), self._space.on(mask)
        errors = np.where(is_partial, history.errors(rows), 0)
        return Surrogate(points, values, errors, history.constraints[rows], on, self._guide.weights, cube)

    def _points(self, on: np.ndarray, cube: Cube) -> Points:
        """At the settings that were drawn, and else at the best trial's."""
        history = self._history
        best = history.trials[self._best].params if history.complete.any() else {}
        return Points(on, cube.point({**best, **self._drawn})[None])

    def _new_rows(self, rows: np.ndarray) -> np.ndarray:
        rows = self._space.obeying(rows)
        rows = rows[self._space.allows(rows)]
        packed = np.packbits(rows, axis=1, bitorder="little")
        raw, width = packed.tobytes(), packed.shape[1]
        return rows[
            [not self._taken(int.from_bytes(raw[i * width : (i + 1) * width], "little")) for i in range(len(rows))]
        ]

    def _improve(self) -> int | None:
        runners_up = self._top(_RUNNERS_UP)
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
            gains = surrogate.expected_gain(self._points(candidates, surrogate.cube), target)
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
        surrogate = self._surrogate(mask)
        chance = surrogate.chance_of_passing(self._points(candidates, surrogate.cube), threshold)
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
