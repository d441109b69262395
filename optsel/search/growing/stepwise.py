"""The end of the pick, decided on more rows. On a sample, a weak column and a useless one look alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optsel.plugin.search_space import SearchSpace
from optsel.relevance.verdicts import CUT_SHORT
from optsel.search.curve import prefix
from optsel.search.examining.contrasts import SETTLED_ERRORS, Contrast, PairedFits, Run
from optsel.search.growing.ladder import MOST_CLOSE_CALLS, Ladder

_ERRORS_TO_ENTER = 2.0  # A switch that the filter confirmed. Any other must settle the question.


def on_more_rows(ladder: Ladder, report: pd.DataFrame | None, order: list[int], size: int) -> tuple[list[int], int]:
    """The columns' order with the new pick first, and how many switches that has. `report` is the filter's."""
    problem, space, confirmed = ladder.problem, ladder.problem.space, None
    if report is not None and not report["why"].eq(CUT_SHORT).any():
        confirmed = set(space.switches_of(np.flatnonzero(report["status"] == "confirmed")))
    fits = PairedFits(ladder.pool, problem.objective(), {}, problem.folds(), ladder.clock, stops_early=True)
    first = space.mask_of_columns(prefix(space, space.switches_of(order), size))
    mask = _Stepwise(ladder, fits, space, confirmed, first).settled(space.switches_of(order))
    picked = set(space.positions(mask)).difference(space.always)
    return sorted(dict.fromkeys([*order, *sorted(picked)]), key=lambda j: j not in picked), mask.bit_count()


@dataclass
class _Stepwise:
    """`mask` holds the pick as it stands. `confirmed` holds the filter's switches; None if there is no filter."""

    ladder: Ladder
    fits: PairedFits
    space: SearchSpace
    confirmed: Collection[int] | None
    mask: int

    def settled(self, order: Sequence[int]) -> int:
        """`order` holds switches, the best first."""
        first = self.mask
        outside = [i for i in order if not first >> i & 1 and (self.confirmed is None or i in self.confirmed)]
        outside = outside[:MOST_CLOSE_CALLS]
        self._step_through(outside, first)
        left = sum(1 << i for i in outside) & ~self.mask
        if self.confirmed is not None and left.bit_count() > 1:  # Some tell nothing but together.
            loss = self._losses([left]).get(left)
            self.mask |= left if loss and loss.exceeds(self._bar(left), SETTLED_ERRORS) else 0
        self._step_through([i for i in reversed(order) if self.mask >> i & 1][:MOST_CLOSE_CALLS], first)
        return self.mask

    def _step_through(self, switches: list[int], first: int) -> None:
        """All are asked about at once. One change can make another needless, so it is asked again before it is made."""
        asked_at, losses = self.mask, self._losses([1 << i for i in switches])
        for i in switches:
            loss = losses.get(1 << i)
            if loss and self.mask != asked_at and self._is_wanted(i, loss, first) != bool(self.mask >> i & 1):
                loss = self._losses([1 << i]).get(1 << i)
            if loss is None:
                continue
            if self._is_wanted(i, loss, first):
                self.mask |= 1 << i
            elif self.mask >> i & 1 and not self.ladder.is_late and not self._trees_need(i, loss):
                self.mask ^= 1 << i

    def _losses(self, changes: list[int]) -> dict[int, Contrast]:
        """For each set of switches, what the pick loses without them, against the pick with them."""
        space, mask = self.space, self.mask
        pairs = {
            change: (space.positions(mask & ~change), space.positions(mask | change))
            for change in changes
            if space.allows(space.on(mask ^ change))
        }
        return self.ladder.contrasts(pairs, lambda change, loss: self.ladder.is_clear(loss, self._bar(change)))

    def _bar(self, change: int) -> float:
        size, added = (len(self.space.positions(self.mask & ~change)), len(self.space.positions(self.mask | change)))
        return sum(map(self.ladder.price, range(size + 1, added + 1)))

    def _is_wanted(self, i: int, loss: Contrast, first: int) -> bool:
        if self.confirmed is not None and i in self.confirmed:
            return loss.exceeds(self._bar(1 << i), 0 if first >> i & 1 else _ERRORS_TO_ENTER)
        return loss.exceeds(self._bar(1 << i), SETTLED_ERRORS)

    def _trees_need(self, i: int, closer: Contrast) -> bool:
        """The ladder's model follows curves and pairs. A column that acts in a subtler way shows only in a refit."""
        if self.confirmed is not None and i not in self.confirmed:
            return False
        whole, without = (Run(self.space.positions(mask)) for mask in (self.mask, self.mask ^ 1 << i))
        self.fits.run([whole, without])
        self.fits.measure_refit_noise(whole)
        return bool(whole.losses and without.losses) and self.fits.contrast(without, whole).overrules(closer)
