"""What each chosen column does: what is lost without it, and which other columns make up for that."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from optsel.plugin.equivalence import EFFECT_ERRORS, mean_and_error
from optsel.plugin.search_space import SearchSpace, bits_of
from optsel.search.examining.contrasts import SETTLED_ERRORS, Contrast, PairedFits, Run
from optsel.search.examining.likeness import CLOSE_COPY, Likeness
from optsel.search.growing.ladder import MOST_CLOSE_CALLS, Ladder
from optsel.store.schema import Finding, Swap

# Losses are shares of the loss with no columns. A stand-in costs at most this, with a standard error to spare.
_MOST_LOSS = 0.01
# The share of the loss that it must recover. The closest copy may cost more, as its noise does in a strong column.
_RECOVERED, _ALL_BUT_EQUAL = 0.6, 0.985
# A column that the filter did not confirm may have been chosen for its luck on these very rows.
_ERRORS_IF_UNCONFIRMED = 3.0
_MOST_LET_IN = 24


class TrialBudget(Protocol):
    """Where the subsets that are tried get counted and kept."""

    def admitted(self, masks: list[int]) -> list[int]: ...

    def enter(self, mask: int, run: Run) -> None: ...


@dataclass
class Examiner:
    """`sure` holds the switches that the filter confirmed. Without a `budget`, any subset may be tried.

    With a `ladder`, what the folds leave open gets more rows.
    """

    fits: PairedFits
    space: SearchSpace
    chosen: int
    likeness: Likeness
    sure: Collection[int] = ()
    budget: TrialBudget | None = None
    ladder: Ladder | None = None
    is_complete: bool = True
    _runs: dict[int, Run] = field(default_factory=dict)
    _closer: dict[int, Contrast] = field(default_factory=dict)

    def stand_ins(self) -> list[tuple[int, int]]:
        """Pairs of a chosen switch and one that stands in for it, by as few fits as that takes."""
        worth_asking = [i for i in bits_of(self.chosen) if self.likeness.likely_stand_ins(i)]
        return [(one.switch, swap.switch) for one in self._dropped_and_swapped(worth_asking) for swap in one.stand_ins]

    def _dropped_and_swapped(self, switches: list[int]) -> list[Finding]:
        """The questions come in order of worth, in case the trials or the time run out."""
        self._try([self.chosen] if switches else [], self._is_clear)
        if self.chosen not in self._runs:
            return []
        self.fits.measure_refit_noise(self._runs[self.chosen])
        self._try(map(self._without, switches), self._is_clear)
        inside = [i for i in switches if self._without(i) in self._runs]
        outsiders = {i: [o for o in self.likeness.likely_stand_ins(i) if self._is_worth_trying(i, o)] for i in inside}
        for turn in range(max(map(len, outsiders.values()), default=0)):
            swaps = {self._swapped(i, found[turn]): (i, found[turn]) for i, found in outsiders.items() if found[turn:]}
            self._try(swaps, partial(self._is_settled, swaps))
        return [self._finding(i, outsiders[i]) for i in inside]

    def findings(self, lets_others_in: bool = True) -> list[Finding]:
        """Only letting the other candidates in, which makes the widest fits, can show a column to be indispensable."""
        found = self._dropped_and_swapped(list(bits_of(self.chosen)))
        if not lets_others_in:
            return found
        alone = [one for one in found if one.is_needed and not one.stand_ins and not self.likeness.has_copy(one.switch)]
        widened = {one.switch: self._widened(one.switch) for one in alone}
        self._try(widened.values(), self._is_clear)
        lost = {i for i, mask in widened.items() if mask in self._runs and self._is_needed(i, self._loss(mask))}
        return [replace(one, is_indispensable=one.switch in lost) for one in found]

    def _without(self, i: int) -> int:
        return self.chosen & ~(1 << i)

    def _swapped(self, i: int, outsider: int) -> int:
        return self._without(i) | 1 << outsider

    def _widened(self, i: int) -> int:
        """Of very many other candidates the likeliest, since the rest would only add noise to the model."""
        return self._without(i) | sum(1 << outsider for outsider in self.likeness.outsiders(i, _MOST_LET_IN))

    def _is_worth_trying(self, i: int, outsider: int) -> bool:
        """Where a drop loses nothing, only a copy can be said to stand in."""
        may_stand_in = self._loss(self._without(i)).exceeds(0, 1) or self.likeness.marginal(i, outsider) >= CLOSE_COPY
        return may_stand_in and bool(self.space.allows(self.space.on(self._swapped(i, outsider))))

    def _try(self, masks: Iterable[int], is_decided: Callable[[int, Contrast], bool]) -> None:
        wanted = [mask for mask in dict.fromkeys(masks) if mask not in self._runs]
        admitted = wanted if self.budget is None else self.budget.admitted(wanted)
        runs = {Run(self.space.positions(mask)): mask for mask in admitted}

        def ends(run: Run) -> bool:
            reference = self._runs.get(self.chosen)
            return reference is not None and is_decided(runs[run], self.fits.contrast(run, reference))

        self.fits.run(list(runs), ends)
        self.is_complete &= len(admitted) == len(wanted) and not self.fits.is_late
        for run, mask in runs.items():
            if self.budget is not None and (run.scores or run.failure):
                self.budget.enter(mask, run)
            if run.scores and run.failure is None:
                self._runs[mask] = run
        if self.ladder is not None:
            tried = [mask for mask in admitted if mask in self._runs and mask != self.chosen]
            self._look_closer(
                self.ladder, [mask for mask in tried if not is_decided(mask, self._loss(mask))], is_decided
            )

    def _look_closer(self, ladder: Ladder, masks: list[int], is_decided: Callable[[int, Contrast], bool]) -> None:
        pairs = {mask: (self._runs[mask].columns, self._runs[self.chosen].columns) for mask in masks[:MOST_CLOSE_CALLS]}
        found = ladder.contrasts(pairs, is_decided)
        self._closer |= {mask: loss for mask, loss in found.items() if not self._loss(mask).overrules(loss)}
        self.is_complete &= not ladder.is_late

    def _loss(self, mask: int, reference: int | None = None) -> Contrast:
        """Against the chosen subset, unless another is given."""
        if reference is None:
            return self._closer.get(mask) or self.fits.contrast(self._runs[mask], self._runs[self.chosen])
        if mask not in self._closer and reference not in self._closer:
            return self.fits.contrast(self._runs[mask], self._runs[reference])
        own, other = self._loss(mask), self._loss(reference)
        return Contrast(own.loss - other.loss, float(np.hypot(own.error, other.error)))

    def _is_clear(self, mask: int, loss: Contrast) -> bool:
        """A clear loss, or no loss and clearly none that matters: with rows to spare, none that pays for a column."""
        if self.ladder is not None:
            is_negligible = self.ladder.is_negligible(loss, self.ladder.price(len(self.space.positions(self.chosen))))
        else:
            is_negligible = loss.loss <= 0 and loss.is_within(_MOST_LOSS, SETTLED_ERRORS)
        return is_negligible or loss.exceeds(0, SETTLED_ERRORS)

    def _is_needed(self, i: int, loss: Contrast) -> bool:
        return loss.exceeds(0, EFFECT_ERRORS if i in self.sure else _ERRORS_IF_UNCONFIRMED)

    def _is_settled(self, swaps: dict[int, tuple[int, int]], mask: int, loss: Contrast) -> bool:
        i, outsider = swaps[mask]
        drop, is_copy = self._loss(self._without(i)).loss, self.likeness.is_nearest_copy(i, outsider)
        most = (max if is_copy else min)(_MOST_LOSS, (1 - _RECOVERED) * drop)
        return loss.exceeds(most, SETTLED_ERRORS / 2) or loss.is_within(most, SETTLED_ERRORS)

    def _swap(self, i: int, outsider: int) -> Swap:
        without, swapped = self._without(i), self._swapped(i, outsider)
        loss, regained = self._loss(swapped), self._loss(without, swapped)
        drop = loss.loss + regained.loss
        recovers = float(np.clip(regained.loss / drop, 0, 1)) if drop > 0 else np.nan
        stands_in = recovers >= _RECOVERED and regained.exceeds(0, 1) and loss.is_within(_MOST_LOSS, 1)
        if self.likeness.marginal(i, outsider) >= CLOSE_COPY:
            stands_in |= loss.is_within(_MOST_LOSS, 0)
        if self.likeness.is_nearest_copy(i, outsider):
            stands_in |= recovers >= _RECOVERED or (loss.is_within(2 * _MOST_LOSS, 0) and not loss.exceeds(0, 1))
            # There, the likeness itself is the evidence, and only a measurable loss outweighs it.
            stands_in |= self.likeness.marginal(i, outsider) >= _ALL_BUT_EQUAL and not loss.exceeds(0, 2)
        return Swap(outsider, recovers, bool(stands_in))

    def _finding(self, i: int, outsiders: list[int]) -> Finding:
        drop, own, without = self._loss(self._without(i)), self._runs[self.chosen], self._runs[self._without(i)]
        gaps = np.array([ours - theirs for ours, theirs in zip(own.scores, without.scores)])
        effect, error = map(float, mean_and_error(gaps, len(gaps)))
        effect = effect if np.isnan(drop.gap) else drop.gap
        # The rows' error is the steadier one. It comes into the metric's units at the rate that the two losses show.
        if effect * drop.loss > 0 and drop.exceeds(0, EFFECT_ERRORS) | (len(gaps) < 2):
            error = drop.error * effect / drop.loss
        swaps = [self._swap(i, outsider) for outsider in outsiders if self._swapped(i, outsider) in self._runs]
        return Finding(
            i,
            effect,
            error or np.nan,
            self._is_needed(i, drop),
            False,
            swaps,
            drop.is_within(_MOST_LOSS, EFFECT_ERRORS),
        )
