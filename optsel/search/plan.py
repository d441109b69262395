"""The steps before the first trial. Each is stored, so a rerun or a second worker picks up where they stand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna import Study

from optsel.data.dataset import Dataset
from optsel.data.fingerprint import fingerprint
from optsel.parallel.pools import Pool
from optsel.parallel.progress import Stages
from optsel.parallel.threads import TimeLimit, deadline_in
from optsel.relevance.filter import RelevanceFilter
from optsel.relevance.verdicts import Verdicts
from optsel.search import signal_checks
from optsel.search.problem import Problem
from optsel.search.seeding import guide, rank_early
from optsel.store import records, studies
from optsel.store.records import Key, Records
from optsel.store.schema import Curve, Found, Relevance
from optsel.store.storage import Store

# The shares of a timeout by which each step must end.
_WAITING_ENDS, _FILTER_ENDS, _RANKING_ENDS = 0.2, 0.35, 0.7
_RANKING_SHARE = 0.4  # Of the time that it has with the curve and the close calls.
_USUAL_TRIALS, _USUAL_SPEED_OF_BUILT_IN = 20, 0.3
_CLEAR_FORECAST = 0.5  # The share of the way from chance to perfect that it may fall short.


@dataclass(frozen=True)
class Workplace:
    """Where a search is kept and run, and for how long."""

    store: Store
    pool: Pool
    limit: TimeLimit
    stages: Stages = field(default_factory=Stages)
    yardsticks: bool = False  # Whether the held-out score gets a model on all columns and a lasso beside it.


def usual_times(problem: Problem) -> dict[str, float]:
    """Of a fit's stages, in the time of one trial, as measured on generated tables."""
    options = problem.options
    trials = _USUAL_TRIALS if options.n_trials == "auto" else options.n_trials
    early = 1.0 if problem.learner.IS_BUILT_IN else _USUAL_SPEED_OF_BUILT_IN  # These always use the built-in models.
    return {
        **({} if options.relevance is None else {"Filter": 20 * early}),
        "Ranking": 20 * early,
        "Size": 15,
        "Close calls": 25 * bool(problem.rung_sizes),
        "Search": trials,
        "Roles": 25,
        "Held-out score": 20,
        "Final model": 15,
    }


def make_plan(problem: Problem, name: str, place: Workplace) -> tuple[Problem, Study]:
    """The problem as the study knows it, and the study with its plan."""
    store = place.store
    with store.turn(f"plan of {name}", place.limit.deadline(_WAITING_ENDS)) as is_our_turn:
        with store.guarded():
            study = studies.existing_study(store, name)
            stored = None if study is None else Records(study)
        if stored is not None and records.SETTINGS in stored:
            problem = problem.resumed(stored[records.SETTINGS])
        if study is not None and stored is not None and records.SPACE in stored:
            return problem, study
        plan: dict[Key[Any], Any] = {records.SETTINGS: problem.settings()}
        if problem.data.structure is not None:
            plan[records.STRUCTURE] = Found(**vars(problem.data.structure))
        relevance = (stored and stored.get(records.RELEVANCE)) or _relevance(problem, place)
        if relevance is not None:
            plan[records.RELEVANCE] = relevance
        is_final = is_our_turn and (relevance is None or relevance.complete)
        if is_final:
            _write(store, name, plan)
        seconds = place.limit.seconds_until(_RANKING_ENDS)
        problem = problem.hurried(seconds and seconds * _RANKING_SHARE, place.pool.slots())
        plan |= _after_filter(problem, relevance, place)
        plan[records.SETTINGS] = problem.settings()
        if not (is_final and plan[records.PRIOR].complete):
            # What the clock cut short is no basis for later runs, so its trials go to a study of their own.
            name = studies.partial_name(name, fingerprint(records.as_json(list(plan.values()))))
        return problem, _write(store, name, plan)


def _write(store: Store, name: str, plan: dict[Key[Any], Any]) -> Study:
    with store.guarded():
        study = studies.open_study(store, name)
        stored = Records(study)
        if records.SETTINGS not in stored:
            studies.name_metric(study, plan[records.SETTINGS].metric)
            stored.put(records.RESULT, "The search has not finished.")  # The dashboard lists the first records first.
        if plan.get(records.FOUND_SIGNAL) is False:  # The one text that it shows at the top of its first page.
            studies.name_metric(study, f"{plan[records.SETTINGS].metric} (no signal was found)")
        for key, record in plan.items():
            if key not in stored:
                stored.put(key, record)
    return study


def _relevance(problem: Problem, place: Workplace) -> Relevance | None:
    pool = place.pool
    relevance = problem.options.filter(problem.seed, pool.task_threads, problem.space.names(0))
    if relevance is None:
        return None
    place.stages.begin("Filter")
    rank_early(problem, pool)
    seconds, show = place.limit.seconds_until(_FILTER_ENDS), place.stages.advance if pool.is_local else None
    verdicts: Verdicts = pool.run(_judge, problem.learning_rows(), relevance, seconds, show)
    return verdicts.record()


def _judge(
    data: Dataset,
    rows: np.ndarray | None,
    relevance: RelevanceFilter,
    seconds: float | None,
    progress: Callable[[float], None] | None,
) -> Verdicts:
    return relevance.judge(data if rows is None else data.rows(rows), deadline=deadline_in(seconds), progress=progress)


def _any_relevant(data: Dataset, rows: np.ndarray | None, columns: list[int], seed: int) -> bool:
    part = data.part(np.arange(data.n_rows) if rows is None else rows, columns)
    return bool((RelevanceFilter(random_state=seed).judge(part).report["status"] == "confirmed").any())


def _foretells(problem: Problem, curve: Curve | None) -> bool:
    """A shared trend is no evidence to the filter. One that goes on to predict later rows well is a signal."""
    if curve is None or problem.data.time is None:
        return False
    top, span = problem.scoring.top, problem.scoring.span(problem.data)
    return top is not None and span is not None and top - curve.expected < _CLEAR_FORECAST * span


def _after_filter(problem: Problem, relevance: Relevance | None, place: Workplace) -> dict[Key[Any], Any]:
    """The space comes last: its presence says that the plan is whole."""
    pool, folds = place.pool, problem.folds()
    report = None if relevance is None else Verdicts.of(relevance).report
    if report is None:
        found_signal = pool.run(signal_checks.beats_chance, folds, problem.seed)
    else:
        given = np.flatnonzero(report["status"].eq("given") & ~report.index.isin(problem.data.adjusted_for)).tolist()
        found_signal = bool((report["status"] == "confirmed").any()) or (
            bool(given) and pool.run(_any_relevant, problem.learning_rows(), given, problem.seed)
        )
    guidance = guide(problem, report, pool, place.limit.deadline(_RANKING_ENDS), place.stages)
    found_signal = found_signal or _foretells(problem, guidance.curve)
    is_known = found_signal or relevance is None or relevance.complete
    return {
        **({records.FOUND_SIGNAL: found_signal} if is_known else {}),
        records.LEAKS: pool.run(signal_checks.leaks, guidance.prior, folds, problem.seed),
        records.PRIOR: guidance.prior,
        **({} if guidance.curve is None else {records.CURVE: guidance.curve}),
        records.SPACE: guidance.space,
    }
