"""Where each explored subset stands against the best, and which one is chosen."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from optsel.plugin.equivalence import Rule, mean_and_error, minimal
from optsel.plugin.history import History
from optsel.plugin.search_space import bits_of

# Checking that a subset is minimal costs a pass over those before it.
MOST_MINIMAL = 200


class Leaderboard:
    """Rows are those of `history`. `rescored` holds finalists' scores on new splits, by trial number.

    Where there are finalists, the best and the choice are among them: the others' luck was never put to the test.
    Rows from `n_searched` on came after the choice, and cannot change it. `chosen` is the trial that a search chose.
    """

    def __init__(
        self,
        history: History,
        rule: Rule,
        rescored: Mapping[int, Sequence[float]],
        n_searched: int | None = None,
        chosen: int | None = None,
    ) -> None:
        assert history.space is not None
        self.history, self.space, self.n_folds = history, history.space, len(history.steps)
        extra = np.full((len(history.trials), max(map(len, rescored.values()), default=0)), np.nan)
        self.is_finalist = np.array([trial.number in rescored for trial in history.trials], dtype=bool)
        for row in np.flatnonzero(self.is_finalist):
            extra[row] = rescored[history.trials[row].number]
        self.scores = np.hstack([history.scores, extra])
        means, self.errors = mean_and_error(self.scores, self.n_folds)
        self.values = np.where(self.is_finalist, means, history.values[:, 0])
        self.is_searched = np.arange(len(extra)) < (len(extra) if n_searched is None else n_searched)
        self.eligible = history.complete & (self.is_finalist if rescored else self.is_searched)
        luck = history.luck(rule.anchor, self.values, self.scores)
        self.merits = history.merits(rule.anchor, self.values, luck)
        self.best = self.top_of(self.eligible)

        # On the folds that both ran, plus whatever a user's objective adds to the scores that it reports.
        paired, _ = mean_and_error(self.scores[self.best] - self.scores, self.n_folds)
        added = self.values - means
        gap = paired + np.nan_to_num(added[self.best] - added)
        self.estimates = np.where(np.isnan(gap), self.values, self.values[self.best] - gap)
        self.comparison = history.against(rule, self.estimates, self.scores, self.eligible, self.best, luck)
        self.as_good = self.comparison.as_good & (history.complete | self.is_finalist)
        self._choosable = self.as_good & self.eligible
        if not self.is_searched.all():
            hidden = np.where(self.is_searched, 0, np.nan)
            then = history.against(
                rule, self.estimates + hidden, self.scores + hidden[:, None], self.eligible, self.best, luck
            )
            self._choosable = then.as_good & self.eligible
            self.as_good = self.as_good | self._choosable
        self._chosen = next((row for row, trial in enumerate(history.trials) if trial.number == chosen), None)
        if self._chosen is not None:
            self.as_good[self._chosen] = True
        self.hopeful = self.as_good | self.comparison.hopeful(history.costs)

    def top_of(self, selected: np.ndarray) -> int:
        rows = np.flatnonzero(selected)
        return int(rows[np.lexsort((self.history.costs[rows], -self.merits[rows]))[0]])

    def smallest_first(self, selected: np.ndarray) -> list[int]:
        history, rows = self.history, np.flatnonzero(selected)
        merits = self.estimates - np.nan_to_num(self.values - self.merits)
        return list(map(int, rows[np.lexsort((-merits[rows], history.sizes[rows], history.costs[rows]))]))

    @cached_property
    def choice(self) -> int:
        return self.smallest_first(self._choosable)[0] if self._chosen is None else self._chosen

    def minimal_rows(self, selected: np.ndarray, most: int | None = None) -> list[int]:
        rows = self.smallest_first(selected)
        first_row = {self.history.masks[row]: row for row in sorted(reversed(rows), key=self.as_good.__getitem__)}
        return [first_row[mask] for mask in minimal((self.history.masks[row] for row in rows), most)]

    def is_checked(self, row: int) -> bool:
        """Whether dropping each single switch of this subset was tried, as far as the limits allow."""
        mask = self.history.masks[row]
        drops = (mask & ~(1 << i) for i in bits_of(mask))
        return all(d in self.history.rows_of or not self.space.allows(self.space.on(d)) for d in drops)

    def alternatives(self, checked: bool = True) -> list[int]:
        """The choice, then the other minimal subsets that are as good as the best."""
        masks, chosen = self.history.masks, self.history.masks[self.choice]
        # A subset is not minimal if a part of it came too close to call.
        rows = self.minimal_rows(self.hopeful if checked else self.as_good, MOST_MINIMAL)
        others = (row for row in rows if self.as_good[row] and masks[row] & chosen not in (chosen, masks[row]))
        return [self.choice, *(row for row in others if not checked or self.is_checked(row))]
