"""Successive halving over rows: a comparison climbs to a larger sample for as long as it stays open."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.families.family import Family
from optsel.models.families.refinement import refined_predictions
from optsel.models.objective import Failure, Objective, attempt
from optsel.models.scoring import no_column_predictions
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.search.examining.contrasts import SETTLED_ERRORS, Contrast, losses_by_part
from optsel.search.problem import Problem
from optsel.structure.wild import tamed

# These bound the work and the memory.
MOST_CLOSE_CALLS, _MOST_LEADERS, _MOST_CELLS, _MOST_PARTS = 12, 12, 25_000_000, 4096

type Pair = tuple[list[int], list[int]]  # A subset's columns, and those of the one that it is measured against.


class _Question(NamedTuple):
    rung: int
    columns: tuple[int, ...]
    reference: tuple[int, ...]
    leaders: tuple[int, ...]


class _Answer(NamedTuple):
    """`lost` and `chance` are by independent part of the rows; `gap` is in the metric's units."""

    lost: np.ndarray
    chance: np.ndarray
    gap: float


@dataclass
class Ladder:
    """`order` holds the columns, the strongest first. It `is_late` once the clock has cut a comparison short."""

    problem: Problem
    pool: Pool
    order: Sequence[int]
    clock: TimedExecutor
    is_late: bool = False

    @classmethod
    def of(cls, problem: Problem, pool: Pool, order: Sequence[int], clock: TimedExecutor) -> Ladder | None:
        """None unless the search leaves most rows out of its fits."""
        return cls(problem, pool, order, clock) if problem.rung_sizes else None

    def price(self, size: int) -> float:
        """Of the column that makes a subset this large, as a share of the loss with no columns."""
        return float(self.problem.column_price * np.log2(size / max(size - 1, 1 / 2)))

    def is_clear(self, loss: Contrast, bar: float) -> bool:
        return loss.exceeds(bar, SETTLED_ERRORS) or self.is_negligible(loss, bar)

    def is_negligible(self, loss: Contrast, bar: float) -> bool:
        """A small sample understates what a column adds. The largest does not, so a loss may be let go sooner there."""
        return loss.is_within(bar, 1 if loss.is_at_top else SETTLED_ERRORS)

    def contrasts[Key: Hashable](
        self, pairs: Mapping[Key, Pair], is_decided: Callable[[Key, Contrast], bool]
    ) -> dict[Key, Contrast]:
        """Each on the rows that decide it, or on the most that there are. One that could not be fitted is left out."""
        found: dict[Key, Contrast] = {}
        known = self.problem.memo
        sizes, still_open, pace = self.problem.rung_sizes, list(pairs), 0.0
        with Lookahead(self.pool, self._job) as fits:
            for rung, n_rows in enumerate(sizes):
                asked = {key: self._question(rung, pairs[key]) for key in still_open}
                asked = {key: own for key, own in asked.items() if self._fits_in_memory(own)}
                fits.start(own for own in asked.values() if own not in known)
                for key, question in asked.items():
                    if question not in known:
                        started = time.monotonic()
                        if self.clock.seconds_left <= pace * n_rows:
                            self.is_late = True
                            return found
                        later = (
                            own._replace(rung=next_rung)
                            for next_rung in range(rung + 1, len(sizes))
                            for other, own in asked.items()
                            if other in still_open and sizes[next_rung] == n_rows
                        )
                        known[question] = fits.take(question, later)
                        pace = (time.monotonic() - started) / n_rows
                    # The largest sample is drawn from each fold in turn, and those add up.
                    answers = [known[question._replace(rung=at)] for at in range(sizes.index(n_rows), rung + 1)]
                    if not isinstance(answers[-1], Failure):
                        found[key] = self._pooled(answers, rung)
                    if isinstance(answers[-1], Failure) or is_decided(key, found[key]):
                        still_open.remove(key)
                still_open = [key for key in still_open if key in asked]
        return found

    def _question(self, rung: int, pair: Pair) -> _Question:
        used = {*pair[0], *pair[1]}
        leaders = [column for column in self.order if column in used][:_MOST_LEADERS]
        return _Question(rung, tuple(pair[0]), tuple(pair[1]), tuple(sorted(leaders)))

    def _fits_in_memory(self, question: _Question) -> bool:
        n_rows = sum(map(len, self.problem.rung(question.rung)))
        return n_rows * len({*question.columns, *question.reference}) <= _MOST_CELLS

    def _job(self, question: _Question) -> tuple[object, ...]:
        problem = self.problem
        return _compare, problem.objective(), question, problem.rung(question.rung), problem.rung_sizes[0]

    def _pooled(self, answers: list[_Answer], rung: int) -> Contrast:
        lost, chance, gaps = zip(*answers)
        (train, test), sizes = self.problem.rung(rung), self.problem.rung_sizes
        # The training rows' luck counts as that of the validation rows does (Nadeau and Bengio).
        loss = Contrast.of(np.concatenate(lost), np.concatenate(chance), 1 + len(test) / len(train))
        return replace(loss, gap=float(np.mean(gaps)), is_at_top=sizes[rung] == sizes[-1])


def _compare(whole: Dataset, objective: Objective, question: _Question, fold: Fold, n_first: int) -> _Answer | Failure:
    columns = sorted({*question.columns, *question.reference})

    def placed(subset: Sequence[int]) -> list[int]:
        return np.searchsorted(columns, subset).tolist()

    def fit() -> tuple[float, _Answer]:
        data = tamed(whole).part(np.concatenate(fold), columns)
        train, test = np.split(np.arange(data.n_rows), [len(fold[0])])
        first = np.sort(
            np.random.default_rng(objective.learner.seed).permutation(train)[: min(n_first, len(train) // 2)]
        )
        assert isinstance(objective.learner, Family)
        subsets = [placed(question.columns), placed(question.reference)]
        own, reference = refined_predictions(
            data, objective.learner, subsets, placed(question.leaders), first, (np.delete(train, first), test)
        )
        losses = [losses_by_part(data, each, test) for each in (own, reference)]
        chance = losses_by_part(data, no_column_predictions(data, (train, test)), test)
        part = np.arange(len(chance)) % _MOST_PARTS
        scoring = objective.scoring
        gap = np.nan if scoring.needs_model else scoring(reference, data, test) - scoring(own, data, test)
        return 0.0, _Answer(np.bincount(part, losses[0] - losses[1]), np.bincount(part, chance), gap)

    outcome = attempt(fit, objective)
    return outcome if isinstance(outcome, Failure) else outcome[1]
