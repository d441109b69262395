"""One search from start to finish. Every step is stored, so a rerun or a second worker picks up where it stands."""

import time
from functools import cached_property
from typing import Any

import numpy as np
from optuna import Study

from optsel.data.fingerprint import fingerprint
from optsel.data.splits import Fold
from optsel.search import planning
from optsel.search.candidates import by_relevance, shortlisted
from optsel.search.finalists import rescore
from optsel.search.history import History
from optsel.search.ledger import Ledger
from optsel.search.pools import Pool
from optsel.search.problem import Problem
from optsel.search.progress import progress
from optsel.search.runner import Runner
from optsel.search.switches import Switches
from optsel.store.records import ERROR, Records
from optsel.store.storage import Store
from optsel.store.studies import existing_study, load_study, name_metric, open_study

# The shares of a timeout by which each step must end.
_FILTER_ENDS, _RANKING_ENDS, _TRIALS_END, _ALL_ENDS = 0.4, 0.55, 0.88, 0.98


class Job:
    def __init__(self, problem: Problem, store: Store, name: str, pool: Pool, started: float, verbose: bool) -> None:
        self._problem, self._options, self._store, self._name = problem, problem.options, store, name
        self._pool, self._started, self._verbose = pool, started, verbose

    def run(self) -> Study:
        with self._store.guarded():
            return self._search(self._plan())

    @cached_property
    def _folds(self) -> list[Fold]:
        """First read once the plan has taken over an earlier run's seed and folds."""
        return self._problem.folds()

    def _deadline(self, share: float) -> float | None:
        return None if self._options.timeout is None else self._started + share * self._options.timeout

    def _seconds_until(self, share: float) -> float | None:
        return None if (deadline := self._deadline(share)) is None else deadline - time.monotonic()

    def _plan(self) -> Study:
        """The study, with the filter's verdicts and the space in it."""
        with self._store.locks.hold(f"plan of {self._name}", self._deadline(_FILTER_ENDS / 2)) as is_our_turn:
            study = existing_study(self._store, self._name)
            stored = None if study is None else Records(study)
            settings = None if stored is None else stored.get("settings")
            if settings is not None:
                self._problem.resume(settings)
            if study is not None and stored is not None and "space" in stored:
                return study
            plan = {"settings": settings or self._problem.settings()}
            if stored is not None and "relevance" in stored:
                plan["relevance"] = stored.get("relevance")
            if "relevance" not in plan and (verdicts := self._judge()) is not None:
                plan["relevance"] = verdicts
            is_final = is_our_turn and plan.get("relevance", {}).get("complete", True)
            if is_final:
                self._write(self._name, plan)
            plan |= self._space(plan.get("relevance"))
            # What the clock cut short is no basis for later runs, so its trials go to a study of their own.
            is_final = is_final and plan["prior"]["complete"]
            return self._write(self._name if is_final else f"{self._name}/partial-{fingerprint(plan)[:12]}", plan)

    def _write(self, name: str, plan: dict[str, Any]) -> Study:
        study = open_study(self._store, name)
        stored = Records(study)
        if "settings" not in stored:
            name_metric(study, plan["settings"]["metric"])
        for key, record in plan.items():
            if key not in stored:
                stored.put(key, record)
        return study

    def _judge(self) -> dict[str, Any] | None:
        pool, problem = self._pool, self._problem
        relevance = self._options.filter(problem.seed, pool.slots() if pool.is_local else 1)
        if relevance is None:
            return None
        with progress("Filter", 100, self._verbose) as bar:
            report = (lambda share: bar.show(100 * share)) if pool.is_local else None
            task = (problem.learning_rows(), relevance, self._seconds_until(_FILTER_ENDS), report)
            verdicts = pool.run(planning.judge, *task)
            bar.show(100)
        return planning.verdicts_record(verdicts)

    def _space(self, relevance: dict[str, Any] | None) -> dict[str, Any]:
        """The remaining records of the plan. The space comes last: its presence says that the plan is whole."""
        problem, options, switches = self._problem, self._options, self._problem.switches
        if relevance is None:
            found_signal = self._pool.run(planning.beats_chance, self._folds, problem.seed)
        else:
            report = planning.verdicts_from(relevance).report
            found_signal = bool((report["status"] == "confirmed").any())
            if not (options.is_exhaustive and options.relevance == "auto"):
                switches = by_relevance(switches, report, problem.data.n_rows)
        task = (problem.learning_rows(), switches, problem.seed, self._seconds_until(_RANKING_ENDS))
        prior = self._pool.run(planning.rank, *task)
        suspects = prior if prior["complete"] else {"weights": {}, "similar": {}}
        leaks = self._pool.run(planning.leaks, suspects, self._folds, problem.seed)
        if not options.is_exhaustive:
            switches = shortlisted(switches, np.array([prior["weights"].get(name, 0) for name in switches.columns]))
        return {"found_signal": found_signal, "leaks": leaks, "prior": prior, "space": switches.record()}

    def _search(self, planned: Study) -> Study:
        problem, options, store, pool = self._problem, self._options, self._store, self._pool
        stored = Records(planned)
        switches = Switches(**stored.get("space"))
        n_trials = options.budget(switches)
        stored.put("budget", options.extent())
        sampler = options.make_sampler(problem.seed, problem.rule, switches, stored.get("prior"))
        study = load_study(store, planned.study_name, sampler=sampler, pruner=options.make_pruner(problem.rule))
        objective, folds = problem.objective(single_thread=not pool.is_local), self._folds
        sampler_seed = int(fingerprint(problem.seed, options.identity()["sampler"])[:8], 16)

        with store.locks.worker() as worker, progress("Search", n_trials, self._verbose) as bar:
            ledger = Ledger(store, study, switches, options.tuning.distributions, sampler_seed, worker)
            runner, history = Runner(ledger, pool, objective, folds), ledger.history

            def ends(share: float) -> float | None:
                # The final fit, on all rows, has to end in time too.
                refit = runner.seconds_per_fit * problem.data.n_rows / len(folds[0][0])
                return None if (deadline := self._deadline(share)) is None else deadline - refit

            def report() -> None:
                bar.show_trials(history, problem.scoring.name)

            runner.run(n_trials, lambda: ends(_TRIALS_END), report)
            _require_a_result(history.sync(study), stored)
            report()
            with store.locks.hold(f"finalists of {study.study_name}", ends(_TRIALS_END)) as is_our_turn:
                stored, new_folds = Records(study), problem.new_folds()
                if is_our_turn and new_folds and history.complete.sum() > 1:
                    deadline, pace = ends(_ALL_ENDS), runner.seconds_per_fit
                    finalists = rescore(history, problem.rule, stored, pool, objective, new_folds, deadline, pace)
                    stored.put("finalists", {"of_trials": len(history.trials), "trials": finalists})
        return study


def _require_a_result(history: History, stored: Records) -> None:
    if not history.complete.any():
        # The cause may lie outside the data and settings, so the next run tries these again.
        stored.put("failed_run", history.n_read)
        errors = [trial.user_attrs[ERROR] for trial in history.trials if ERROR in trial.user_attrs]
        cause = f"The first failed with {errors[0]}" if errors else "The pruner stopped every one."
        raise ValueError(f"None of the {len(history.trials)} trials gave a score. {cause}")
