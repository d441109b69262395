"""The loop that keeps a pool busy with the folds of a study's trials."""

import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from optsel.data.splits import Fold
from optsel.search.ledger import Claim, Ledger
from optsel.search.objective import Failure, Objective, evaluate
from optsel.search.pools import Pool, first_done
from optsel.store.records import INTERRUPTED

_RECOVERY_SECONDS = 1.0
_POLL_SECONDS = 0.05


class Runner:
    def __init__(self, ledger: Ledger, pool: Pool, objective: Objective, folds: Sequence[Fold]) -> None:
        self._ledger, self._pool, self._objective, self._folds = ledger, pool, objective, folds
        self._fits: dict[Future[Any], tuple[Claim, float]] = {}
        self._open: set[Claim] = set()
        self._stop_at: float | None = None
        self._is_out_of_time = False
        self._widest = 1
        self.seconds_per_fit = 0.0

    def run(self, n_trials: int, deadline: Callable[[], float | None], report: Callable[[], None]) -> None:
        """Until the study holds `n_trials`, the space is used up, or the deadline passes with a result in hand."""
        try:
            self._run(n_trials, deadline, report)
        finally:
            for future in self._fits:
                future.cancel()
            # If this cannot be written, the next run finds the trials' worker dead and takes them over.
            with contextlib.suppress(Exception):
                for claim in self._open:
                    self._ledger.fail(claim.trial, INTERRUPTED)

    def _run(self, n_trials: int, deadline: Callable[[], float | None], report: Callable[[], None]) -> None:
        ledger, recover_at = self._ledger, 0.0
        while True:
            report()
            self._stop_at = stop_at = deadline() if ledger.history.complete.any() else None
            if self._is_out_of_time or (stop_at is not None and time.monotonic() > stop_at):
                return
            if len(self._fits) < self._pool.slots():
                # Always before a first trial and before giving up, so that nothing is left behind.
                recover = time.monotonic() >= recover_at or ledger.n_spent + 1 >= n_trials
                if (claim := ledger.claim(n_trials, recover)) is not None:
                    if recover and not claim.scores:
                        recover_at = time.monotonic() + _RECOVERY_SECONDS
                    self._open.add(claim)
                    self._advance(claim, ledger.settle(claim, len(self._folds)))
                    continue
            if self._fits:
                for future in first_done(self._fits, stop_at):
                    self._collect(future)
            elif ledger.others_are_running():
                self._pool.raise_if_stopped()
                recover_at = 0.0
                time.sleep(_POLL_SECONDS)
            else:
                return

    def _collect(self, future: "Future[Any]") -> None:
        claim, started = self._fits.pop(future)
        outcome = future.result()
        self.seconds_per_fit = max(0.8 * self.seconds_per_fit, time.monotonic() - started)
        if isinstance(outcome, Failure):
            self._ledger.fail(claim.trial, outcome.message)
        self._advance(claim, not isinstance(outcome, Failure) and self._ledger.record(claim, outcome, len(self._folds)))

    def _advance(self, claim: Claim, goes_on: bool) -> None:
        while goes_on and (score := self._ledger.known_score(claim)) is not None:
            goes_on = self._ledger.record(claim, score, len(self._folds))
        if not goes_on:
            self._open.remove(claim)
            return
        switches, started = self._ledger.history.switches, time.monotonic()
        assert switches is not None
        columns = switches.positions(claim.mask)
        expected = self.seconds_per_fit * max(1, len(columns) / self._widest)
        if self._stop_at is not None and started + expected > self._stop_at:
            self._is_out_of_time = True
            return
        self._widest = max(self._widest, len(columns))
        fit = self._pool.submit(evaluate, self._objective, columns, claim.params, self._folds[len(claim.scores)])
        self._fits[fit] = claim, started
