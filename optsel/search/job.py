"""One search from start to finish: the plan, the trials, the choice, its examination, and its held-out score."""

from typing import NamedTuple

import numpy as np
from optuna import Study

from optsel.data.fingerprint import fingerprint
from optsel.landscape.landscape import Landscape
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.history import History
from optsel.plugin.internals import enqueued_params
from optsel.plugin.search_space import SearchSpace
from optsel.search.challenge import winner
from optsel.search.concluding.one_pass import start_pass_early
from optsel.search.examining.in_study import examine_choice
from optsel.search.growing.ladder import Ladder
from optsel.search.plan import Workplace, make_plan
from optsel.search.problem import Problem
from optsel.search.trials.runner import Runner
from optsel.search.trials.trial_queue import TrialQueue
from optsel.store import records
from optsel.store.records import Records
from optsel.store.schema import Finalists
from optsel.store.studies import load_study
from optsel.store.trial_attrs import error_of

# The shares of a timeout by which each step must end.
_TRIALS_END, _CHOICE_ENDS, _EXAMINATION_ENDS = 0.7, 0.75, 0.8


class Search(NamedTuple):
    """`problem` is as the study knows it, and `failure` the message of this run's first failed fit."""

    problem: Problem
    study: Study
    landscape: Landscape
    failure: str


def run_search(problem: Problem, name: str, place: Workplace, examines: bool = True) -> Search:
    """What follows the choice cannot change it, so a caller that needs only the choice leaves that out."""
    problem, planned = make_plan(problem, name, place)
    options, store, pool = problem.options, place.store, place.pool
    with store.guarded():
        stored = Records(planned)
        stored.put(records.BUDGET, options.budget())
        space = SearchSpace.of(stored[records.SPACE])
        problem = problem.guided(stored.get(records.CURVE), space)
        sampler = options.make_sampler(problem.seed, problem.rule, space, stored[records.PRIOR])
        study = load_study(store, planned.study_name, sampler=sampler, pruner=options.make_pruner(problem.rule))
    if examines and records.ASSESSMENT not in stored:
        start_pass_early(problem, pool, place.yardsticks)
    objective, folds = problem.trial_objective(single_thread=not pool.is_local), problem.folds()
    n_searched, n_trials = options.trial_counts(space, problem.rule.anchor, len(folds[0][0]))
    seeds = [space.mask_of_columns(seed) for seed in problem.curve.seeds] if problem.curve else []
    sampler_seed = int(fingerprint(problem.seed, options.identity()["sampler"])[:8], 16)
    fits_in_refit = problem.learner.final_cost * problem.data.n_rows / len(folds[0][0])

    place.stages.begin("Search")
    with store.worker() as worker:
        queue = TrialQueue(
            store,
            study,
            space,
            seeds,
            options.tuning.distributions,
            len(folds),
            sampler_seed,
            worker,
            options.callbacks or (),
        )
        history, runner = queue.history, Runner(queue, pool, objective, folds)

        def deadline(share: float) -> float | None:
            return place.limit.deadline(share, spare=runner.seconds_per_fit * fits_in_refit)

        def report() -> None:
            place.stages.advance(len(history.trials) / n_searched, lambda: _best_so_far(history, problem.scoring.name))

        runner.run(n_searched, lambda: deadline(_TRIALS_END), report)
        with store.guarded():
            _require_a_result(history.sync(study), stored, runner.first_failure)
        report()
        with store.turn(f"choice of {study.study_name}", deadline(_TRIALS_END)) as is_our_turn:
            if is_our_turn:
                pace = runner.seconds_per_fit
                with store.guarded():
                    stored = Records(study)
                    history.sync(study)
                if not _choice_stands(stored.get(records.FINALISTS), history, n_searched):
                    chosen = _choose(problem, history, pool, TimedExecutor(deadline(_CHOICE_ENDS)))
                    with store.guarded():
                        stored.put(records.FINALISTS, Finalists(len(history.trials), [], queue.n_spent, chosen))
                if examines:
                    place.stages.begin("Roles")
                    examine_choice(
                        problem, study, place, queue, n_trials, TimedExecutor(deadline(_EXAMINATION_ENDS)), pace
                    )
        if examines and n_trials is not None:  # What the examination did not need goes to the landscape.
            runner.run(n_trials, lambda: deadline(_TRIALS_END), lambda: None)
    with store.guarded():
        landscape = Landscape(study)
        stored.put(records.RESULT, landscape.headline())
    return Search(problem, study, landscape, runner.first_failure)


def _choose(problem: Problem, history: History, pool: Pool, clock: TimedExecutor) -> int | None:
    """The chosen trial's number; None where no curve set the size, and the tolerance decides."""
    if problem.curve is None or not problem.curve.sets_size:
        return None
    objective = problem.trial_objective(single_thread=not pool.is_local)
    ladder = Ladder.of(problem, pool, problem.curve.seeds[0], clock)
    row = winner(history, problem.curve, problem.sizing(), objective, problem.folds(), pool, clock, ladder)
    return None if row is None else history.trials[row].number


def _choice_stands(finalists: Finalists | None, history: History, n_searched: int) -> bool:
    """Until the budget is raised, or the user puts a subset of their own forward."""
    if finalists is None or finalists.searched is None or finalists.searched < n_searched:
        return False
    return all(enqueued_params(trial) is None for trial in history.trials[finalists.of_trials :])


def _best_so_far(history: History, metric: str) -> str:
    if not history.complete.any():
        return ""
    best = np.nanargmax(history.values[:, 0])
    score, size = history.values[best, 0], history.sizes[best]
    return f"{len(history.trials)} trials, best so far {metric} {score:.4g} with {size:.0f} columns"


def _require_a_result(history: History, stored: Records, failure: str) -> None:
    if not history.complete.any():
        # The cause may lie outside the data and settings, so the next run tries these again.
        stored.put(records.FAILED_RUN, history.n_read)
        error = failure or next(filter(None, map(error_of, history.trials)), None)
        cause = f"The first failed with {error}" if error else "The pruner stopped every one."
        raise ValueError(f"None of the {len(history.trials)} trials gave a score. {cause}")
