"""The loop that keeps a pool busy with the folds of a study's trials."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from optsel.data.splits import Fold
from optsel.models.objective import Failure, Objective, evaluate
from optsel.parallel.pools import Pool, first_done
from optsel.search.trials.trial_queue import OpenTrial, TrialQueue
from optsel.store.trial_attrs import INTERRUPTED

_RECOVERY_SECONDS = 1.0
_POLL_SECONDS = 0.05
# A fit is expected to take as long as the slowest recent one, which counts this much less with each new fit.
_FADING = 0.8


class Runner:
    def __init__(self, queue: TrialQueue, pool: Pool, objective: Objective, folds: Sequence[Fold]) -> None:
        self._queue, self._pool, self._objective, self._folds = queue, pool, objective, folds
        self._fits: dict[Future[Any], tuple[OpenTrial, float]] = {}
        self._open: set[OpenTrial] = set()
        self._stop_at: float | None = None
        self._is_out_of_time = False
        self._widest, self.first_failure, self.seconds_per_fit = 1, "", 0.0

    def run(self, n_trials: int, deadline: Callable[[], float | None], report: Callable[[], None]) -> None:
        """Until the study holds `n_trials`, the space is used up, or the deadline passes with a result in hand."""
        try:
            self._run(n_trials, deadline, report)
        finally:
            for future in self._fits:
                future.cancel()
            # If this cannot be written, the next run finds the trials' worker dead and takes them over.
            with contextlib.suppress(Exception):
                for current in self._open:
                    self._queue.fail(current.trial, INTERRUPTED)
            self._fits, self._open = {}, set()

    def _run(self, n_trials: int, deadline: Callable[[], float | None], report: Callable[[], None]) -> None:
        queue, recover_at = self._queue, 0.0
        while True:
            report()
            self._stop_at = stop_at = deadline() if queue.history.complete.any() else None
            if self._is_out_of_time or (stop_at is not None and time.monotonic() > stop_at):
                return
            if len(self._fits) < self._pool.slots():
                # Always before a first trial and before giving up, so that nothing is left behind.
                recover = time.monotonic() >= recover_at or queue.n_spent + 1 >= n_trials
                if (current := queue.take(n_trials, recover)) is not None:
                    if recover and not current.scores:
                        recover_at = time.monotonic() + _RECOVERY_SECONDS
                    self._open.add(current)
                    self._advance(current, queue.settle(current))
                    continue
            if self._fits:
                for future in first_done(self._fits, stop_at):
                    self._collect(future)
            elif queue.others_are_running():
                self._pool.raise_if_stopped()
                recover_at = 0.0
                time.sleep(_POLL_SECONDS)
            else:
                return

    def _collect(self, future: Future[Any]) -> None:
        current, started = self._fits.pop(future)
        outcome = future.result()
        self.seconds_per_fit = max(_FADING * self.seconds_per_fit, time.monotonic() - started)
        if isinstance(outcome, Failure):
            self._queue.fail(current.trial, outcome.summary)
            self.first_failure = self.first_failure or outcome.message
            self._queue.callbacks.after(current.trial.number)
        self._advance(current, not isinstance(outcome, Failure) and self._queue.report(current, outcome))

    def _advance(self, current: OpenTrial, goes_on: bool) -> None:
        while goes_on and (score := self._queue.known_score(current)) is not None:
            goes_on = self._queue.report(current, score)
        if not goes_on:
            self._open.remove(current)
            return
        columns, started = current.columns, time.monotonic()
        expected = self.seconds_per_fit * max(1, len(columns) / self._widest)
        if self._stop_at is not None and started + expected > self._stop_at:
            self._is_out_of_time = True
            return
        self._widest = max(self._widest, len(columns))
        fit = self._pool.submit(evaluate, self._objective, columns, current.params, self._folds[len(current.scores)])
        self._fits[fit] = current, started
