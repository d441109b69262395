"""The held-out score from the search's own folds. Each uses its own order, at the size that the others chose."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

from optsel.analysis import resamples
from optsel.analysis.held_out import Answers, Base, answer, judged_fold, similar_pairs, usable
from optsel.analysis.out_of_fold import OutOfFold
from optsel.data.dataset import Dataset
from optsel.data.names import positions
from optsel.data.splits import Fold, describe_folds
from optsel.landscape.landscape import Landscape
from optsel.models import Learner
from optsel.models.objective import Failure, Objective, attempt
from optsel.parallel.pools import Pool
from optsel.search.curve import prefix
from optsel.search.problem import Problem
from optsel.store.schema import AssessmentSettings, Outcome, Resamples
from optsel.targets.predictions import Predictions


@dataclass(frozen=True)
class Pass:
    """`learner` has learned its settings and its calibration from the folds."""

    learner: Learner
    outcomes: list[Outcome]
    answers: list[Answers]
    folds: list[Fold]


def run_pass(
    problem: Problem, params: Mapping[str, Any], pool: Pool, seconds: float | None, yardsticks: bool
) -> Pass | None:
    """None without a curve of its own, or if a fit fails. `yardsticks` adds a model on all columns, and a lasso."""
    started = problem.memo.pop("pass", None) or _started(problem, params, pool, seconds, yardsticks)
    if started is None:
        return None
    folds, parts = started[0], [fit.result() for fit in started[1]]
    if any(isinstance(part, Failure) for part in parts):
        return None
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    learner = replace(parts[0].learner, single_thread=False)
    return Pass(learner, outcomes, [answers for part in parts for answers in part.answers], folds)


def start_pass_early(problem: Problem, pool: Pool, yardsticks: bool) -> None:
    """Unless they tune the model, it needs nothing from the trials, and can run beside them."""
    if pool.slots() > 1 and not problem.options.tuning.distributions and problem.options.timeout is None:
        problem.memo["pass"] = _started(problem, {}, pool, None, yardsticks)


def _started(
    problem: Problem, params: Mapping[str, Any], pool: Pool, seconds: float | None, yardsticks: bool
) -> tuple[list[Fold], list[Future[Any]]] | None:
    curve, space, select = problem.curve, problem.space, problem.options.select
    if curve is None or curve.fold_orders is None or curve.fold_sizes is None:
        return None
    sizes = curve.fold_sizes if isinstance(select, str) else [select - len(space.always)] * len(curve.fold_sizes)
    subsets = [prefix(space, order, max(size, 0)) for order, size in zip(curve.fold_orders, sizes)]
    objective, folds = problem.objective(single_thread=not pool.is_local), problem.whole_curve_folds()
    objective = replace(
        objective, learner=replace(objective.learner, seconds=seconds, n_threads=pool.slots() if pool.is_local else 1)
    )
    base = (objective, space.always) if space.always else None
    batches = [slice(None)] if objective.shares_folds else [slice(at, at + 1) for at in range(len(folds))]
    return folds, [
        pool.submit(_judge, objective, subsets[batch], params, folds[batch], base, yardsticks) for batch in batches
    ]


def stored_pass(
    problem: Problem, landscape: Landscape, params: Mapping[str, Any], yardsticks: bool
) -> tuple[Resamples, OutOfFold] | None:
    """An earlier run's, if it still holds and the final model needs nothing from the folds."""
    record, objective, data = landscape.held_out, problem.objective(), problem.data
    if record is None or objective.shares_folds:
        return None
    first = record.outer[0]
    if record.settings.budget != problem.options.budget() or first.params != params or (yardsticks and not first.lasso):
        return None
    if record.settings.trials_decided != _trials_decided(problem, landscape):
        return None
    folds = problem.whole_curve_folds()

    def remake(number: int) -> Answers:
        columns = positions(record.outer[number].columns, data.table.names, "The study")
        return answer(data, objective, columns, params, folds[number])

    return record, OutOfFold(data, [test for _, test in folds], remake)


def _trials_decided(problem: Problem, landscape: Landscape) -> bool:
    return problem.options.trials_decide or not landscape.is_pick


def _judge(
    data: Dataset,
    objective: Objective,
    subsets: list[list[int]],
    params: Mapping[str, Any],
    folds: list[Fold],
    base: Base | None,
    yardsticks: bool,
) -> Pass | Failure:
    def fit() -> tuple[float, Pass]:
        learner, by_fold = objective.cross_validated(data, subsets, params, folds)
        on_all: Sequence[Predictions | None] = [None] * len(folds)
        if yardsticks and objective.shares_folds:  # Its settings too come from the other folds, with no inner ones.
            on_all = objective.cross_validated(data, [usable(data, objective)] * len(folds), params, folds)[1]
        outcomes = []
        for predictions, columns, fold, whole in zip(by_fold, subsets, folds, on_all):
            fields = judged_fold(data, objective, predictions, columns, params, fold, base, yardsticks, whole)
            names = [data.table.names[column] for column in columns]
            outcomes.append(Outcome(names, dict(params), metric=objective.scoring.name, **fields))
        return 0.0, Pass(learner, outcomes, list(map(Answers.on_fold, by_fold, repeat(data), subsets, folds)), folds)

    outcome = attempt(fit, objective)
    return outcome if isinstance(outcome, Failure) else outcome[1]


def as_record(done: Pass, problem: Problem, landscape: Landscape) -> tuple[Resamples, OutOfFold]:
    data, names = problem.data, problem.data.table.names
    answers = OutOfFold(data, [test for _, test in done.folds], known=dict(enumerate(done.answers)))
    settings = AssessmentSettings(
        task=data.target.task,
        classes=data.target.class_names,
        metric=problem.scoring.name,
        top_score=problem.scoring.top,
        folds=describe_folds(problem.cv, data, len(done.folds)),
        budget=problem.options.budget(),
        own_model=True,
        in_time=data.time is not None,
        is_one_pass=True,
        trials_decided=_trials_decided(problem, landscape),
    )
    chosen = landscape.features().query("selected")["stand_ins"]
    taken = {name for outcome in done.outcomes for name in outcome.columns}
    mechanisms = [[name, *(other for other in own if other in taken)] for name, own in chosen.items()]
    record = Resamples(
        settings=settings,
        columns=list(names),
        outer=[
            replace(outcome, found_signal=landscape.found_signal, ran_out_of_time=landscape.ran_out_of_time or None)
            for outcome in done.outcomes
        ],
        overlap=resamples.overlap([train for train, _ in done.folds]),
        similar=similar_pairs(data, done.outcomes, problem.seed),
        halves=[],
        permuted=[],
        always=[names[column] for column in problem.space.always],
        mechanisms=[mechanism for mechanism in mechanisms if len(mechanism) > 1],
        checks=answers.checks(),
        n_units=resamples.n_independent(data),
    )
    return record, answers
