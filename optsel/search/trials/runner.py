"""The loop that runs a study's trials.

Trials are drawn in generations and scored fold by fold, in an order that only the budget decides. Workers fit ahead of
that order, so any number of them gives the same study.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.objective import Failure, Objective, evaluate
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.threads import OutOfTime
from optsel.search.trials.trial_queue import Guesses, OpenTrial, TrialQueue
from optsel.store.trial_attrs import INTERRUPTED

_POLL_SECONDS = 0.05
# A fit is expected to take as long as the slowest recent one, which counts this much less with each new fit.
_FADING = 0.8
# The sampler learns between generations. So a small budget, where each trial counts, goes one trial at a time, and
# every so many trials beyond it add one to a generation.
_ONE_AT_A_TIME, _TRIALS_PER_PLACE, _LARGEST_GENERATION = 60, 8, 128

type _Step = tuple[int, tuple[tuple[str, Any], ...], int]  # A subset's mask, its hyperparameters and a fold.


def generation_end(number: int, n_trials: int) -> int:
    """Of the one that holds this trial. Generations grow fourfold until they reach their full size."""
    end, most = 1, min(1 + max(n_trials - _ONE_AT_A_TIME, 0) // _TRIALS_PER_PLACE, _LARGEST_GENERATION)
    while end <= number:
        end += min(3 * end, most)
    return end


class Runner:
    def __init__(self, queue: TrialQueue, pool: Pool, objective: Objective, folds: Sequence[Fold]) -> None:
        self._queue, self._pool, self._objective, self._folds = queue, pool, objective, folds
        self._open: list[OpenTrial] = []
        self._is_out_of_time = False
        self._widest, self.first_failure, self.seconds_per_fit = 1, "", 0.0

    def run(self, n_trials: int, deadline: Callable[[], float | None], report: Callable[[], None]) -> None:
        """Until the study holds `n_trials`, the space is used up, or the deadline passes with a result in hand."""

        def stop_at() -> float | None:
            return deadline() if self._queue.history.complete.any() else None

        try:
            with Lookahead(self._pool, self._job) as fits:
                while not self._is_out_of_time and self._draw(fits, n_trials, stop_at()):
                    self._score(fits, stop_at, self._queue.guesses(n_trials))
                    report()
        except OutOfTime:
            self._is_out_of_time = True
        finally:
            # If this cannot be written, the next run finds the trials' worker dead and takes them over.
            with contextlib.suppress(Exception):
                for current in self._open:
                    self._queue.fail(current.trial, INTERRUPTED)
            self._open = []

    def _draw(self, fits: Lookahead[_Step], n_trials: int, stop_at: float | None) -> bool:
        """Open a generation, or what a dead worker left of one. False once there is nothing left to do."""
        queue = self._queue
        while stop_at is None or time.monotonic() < stop_at:
            while (adopted := queue.adopt()) is not None:
                self._open.append(adopted)
            end = generation_end(queue.n_spent - bool(self._open), n_trials)
            while queue.n_spent < end and self._has_room(stop_at) and (current := queue.take(n_trials)) is not None:
                self._open.append(current)
                fits.start([_step(current, 0)] if queue.known_score(current) is None else [])
                fits.offer(self._likely(0, lambda count: []) if queue.n_spent < end else ())
            if self._open or not queue.others_are_running():
                return bool(self._open)
            self._pool.raise_if_stopped()
            time.sleep(_POLL_SECONDS)
        return False

    def _has_room(self, stop_at: float | None) -> bool:
        """A callback sees each trial before the next is drawn. A generation that the deadline cut would be lost."""
        seconds = (len(self._open) + 1) * len(self._folds) * self.seconds_per_fit / self._pool.slots()
        is_late = stop_at is not None and time.monotonic() + seconds > stop_at
        return not self._open or not (self._queue.callbacks or is_late)

    def _score(self, fits: Lookahead[_Step], stop_at: Callable[[], float | None], guesses: Guesses) -> None:
        queue = self._queue
        for current in [current for current in self._open if queue.is_pruned(current)]:
            self._open.remove(current)
        for fold in range(len(self._folds)):
            due = [current for current in self._open if len(current.scores) == fold]
            fits.start(_step(current, fold) for current in due if queue.known_score(current) is None)
            for current in due:
                known = queue.known_score(current)
                score = self._fit(fits, current, self._likely(fold, guesses), stop_at()) if known is None else known
                if isinstance(score, Failure):
                    queue.fail(current.trial, score.summary)
                    self.first_failure = self.first_failure or score.message
                    queue.callbacks.after(current.trial.number)
                else:
                    queue.report(current, score)
                if isinstance(score, Failure) or queue.is_pruned(current):
                    self._open.remove(current)
        # Only now, so that the pruner meets the same rivals when it is asked again after a crash.
        while self._open:
            queue.complete(self._open[0])
            del self._open[0]

    def _fit(
        self, fits: Lookahead[_Step], current: OpenTrial, likely: Iterator[_Step], stop_at: float | None
    ) -> float | Failure:
        expected = self.seconds_per_fit * max(1, len(current.columns) / self._widest)
        if stop_at is not None and time.monotonic() + expected > stop_at:
            raise OutOfTime
        self._widest = max(self._widest, len(current.columns))
        outcome, seconds = fits.take(_step(current, len(current.scores)), likely, stop_at)
        self.seconds_per_fit = max(_FADING * self.seconds_per_fit, seconds)
        return outcome  # type: ignore[no-any-return]

    def _likely(self, fold: int, guesses: Guesses) -> Iterator[_Step]:
        """In waves: the open trials' next fold and the next trial's first; then one more fold, and one more trial."""
        for wave in range(len(self._folds)):
            if fold + 1 + wave < len(self._folds):
                yield from (_step(current, fold + 1 + wave) for current in self._open)
            yield from ((mask, (), wave - at) for at, mask in enumerate(guesses(wave + 1)))

    def _job(self, step: _Step) -> tuple[Any, ...]:
        mask, params, fold = step
        return _timed, self._objective, self._queue.space.positions(mask), dict(params), self._folds[fold]


def _step(current: OpenTrial, fold: int) -> _Step:
    return current.mask, tuple(current.params.items()), fold


def _timed(data: Dataset, *fit: Any) -> tuple[float | Failure, float]:
    started = time.monotonic()
    return evaluate(data, *fit), time.monotonic() - started
