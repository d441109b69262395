"""Running a selection on many resamples, side by side, and keeping each outcome."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.models.objective import Objective
from optsel.nested.permutations import permutation_test
from optsel.nested.procedures import Procedure
from optsel.parallel.pools import Pool, open_pool
from optsel.parallel.progress import progress_bar
from optsel.store.records import OUTCOME, PERMUTATIONS, Records
from optsel.store.schema import Outcome, Permutations
from optsel.store.storage import Store
from optsel.store.studies import open_study

type _Finish = Callable[[Pool, int, Outcome], Outcome]


@dataclass(frozen=True)
class Runs:
    """Each resample is a study that ends in an outcome, so an assessment resumes where it stopped."""

    procedure: Procedure
    store: Store
    name: str
    n_jobs: int
    client: Any
    is_built_in: bool
    verbose: bool

    def run(self, kind: str, data: Dataset, samples: list[np.ndarray], finish: _Finish | None = None) -> list[Outcome]:
        if not samples:
            return []
        stop = threading.Event()
        with (
            open_pool(data, self.n_jobs, self.client, self.is_built_in) as pool,
            progress_bar(f"Assess ({kind})", len(samples), self.verbose) as bar,
        ):
            ways = min(len(samples), pool.slots())
            workers = self.n_jobs if self.client is None else pool.slots()

            def outcome(number: int) -> Outcome:
                share = replace(pool.share(workers // ways), stop=stop)
                found = self._outcome(kind, number, samples[number], share, finish)
                bar.advance()
                return found

            if ways == 1:
                return [outcome(number) for number in range(len(samples))]
            with ThreadPoolExecutor(ways) as threads:
                futures = [threads.submit(outcome, number) for number in range(len(samples))]
                try:
                    for future in as_completed(futures):
                        future.result()
                finally:
                    stop.set()  # After Ctrl-C or an error, the other resamples end at their next fit.
            return [future.result() for future in futures]

    def against_chance(self, data: Dataset, objective: Objective, count: int) -> tuple[float, int]:
        with self.store.guarded():
            stored = Records(open_study(self.store, self.name))

        def keep(done: Permutations) -> None:
            with self.store.guarded():
                stored.put(PERMUTATIONS, done)

        with (
            open_pool(data, self.n_jobs, self.client, self.is_built_in) as pool,
            progress_bar("Permutations", count, self.verbose) as bar,
        ):
            objective = replace(objective, learner=replace(objective.learner, single_thread=not pool.is_local))
            choose = self.procedure.chooser(objective.learner)
            return permutation_test(pool, choose, objective, count, stored.get(PERMUTATIONS), keep, bar)

    def _outcome(self, kind: str, number: int, rows: np.ndarray, pool: Pool, finish: _Finish | None) -> Outcome:
        name, budget = f"{self.name}/{kind}-{number + 1}", self.procedure.budget
        with self.store.guarded():
            stored = Records(open_study(self.store, name))
        outcome = stored.get(OUTCOME)
        may_get_further = budget is not None and budget.timeout is not None
        if outcome is not None and outcome.budget == budget and not may_get_further:
            return outcome
        try:
            outcome = self.procedure.select(pool, rows, self.store, name)
        except ValueError as error:
            where = f"{kind} resample {number + 1}, of {len(rows):,} rows"
            raise ValueError(f"The selector failed on {where}: {error}") from error
        if finish is not None:
            outcome = finish(pool, number, outcome)
        with self.store.guarded():
            stored.put(OUTCOME, outcome)
        return outcome
