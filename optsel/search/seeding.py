"""From the filter's candidates to what guides the trials: the curve, its seeds, the prior and the final space."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.calibration import Calibration
from optsel.models.objective import Objective
from optsel.parallel.pools import Pool
from optsel.parallel.threads import OutOfTime, TimedExecutor
from optsel.plugin.search_space import SearchSpace
from optsel.search.association import by_association, near_copies, similar_columns
from optsel.search.candidates import Candidates, by_relevance, is_crowded, shortlisted
from optsel.search.curve import Choice, Contest, prefix, rank_columns, rank_folds, score_fold
from optsel.search.examining.likeness import likeness_to
from optsel.search.incumbents import Challenge
from optsel.search.problem import Problem
from optsel.search.signal_checks import candidates_fall_short
from optsel.search.sizing import Sizing, next_size
from optsel.store.schema import Curve, Prior

# With this many switches there are only seven subsets, and choosing among them flatters none.
_FEWEST_SWITCHES = 3
_LEAST_SHRINK, _LEADING, _COPIES_EACH = 0.1, 30, 3
# With this many validated rows, choosing the columns adds no confidence worth measuring.
_ROWS_FOR_NO_SHRINK = 2000


@dataclass(frozen=True)
class Guidance:
    space: SearchSpace
    prior: Prior
    curve: Curve | None


def guide(problem: Problem, report: pd.DataFrame | None, pool: Pool, deadline: float | None) -> Guidance:
    """`report` is the filter's, if it narrows the search."""
    full, folds, clock = problem.space, problem.curve_folds(), TimedExecutor(deadline)
    objective = problem.objective(single_thread=not pool.is_local)
    space, candidates, widened = full, Candidates.all_of(full), False
    try:
        if problem.options.incumbents and (found := _from_incumbents(problem, report, objective, pool, clock)):
            return found
        if report is not None:
            space = by_relevance(full, report, problem.data.n_rows)
            candidates = Candidates.in_folds(full, space, report, problem.data.n_rows)
            if not problem.options.is_exhaustive:
                quick = problem.quick_objective(objective)
                widened = candidates_fall_short(pool, folds, candidates, space.switched_columns, quick, clock)
            if widened:
                space = by_relevance(full, report, problem.data.n_rows, keep_all=True)
                candidates = Candidates.all_of(space)
        is_needless = problem.options.is_exhaustive or len(space) <= _FEWEST_SWITCHES
        if is_needless and not objective.learner.IS_BUILT_IN:
            return _unguided(problem, space, pool, complete=True)
        copies = pool.run(near_copies, problem.ranking_fold()[0], space.switched_columns, problem.seed)
        candidates = candidates.with_copies(copies, space)
        contest, choice = _contest(problem, objective, candidates, pool, folds, clock)
    except OutOfTime:
        return _unguided(problem, space, pool, complete=False)
    if choice is None:  # The cause may be gone by the next run, which should then have its curve.
        return _unguided(problem, space, pool, complete=False)

    rankings = list(contest.orders[0])
    orders = pool.run(rank_columns, problem.ranking_fold(), candidates.within(space), rankings, objective)
    seeds = _seeds(space, {name: space.switches_of(order) for name, order in orders.items()}, choice)
    in_folds = [prefix(full, fold[choice.ranking], choice.size) for fold in contest.orders]
    luck, shrink = pool.run(_flattery, choice, seeds[0], in_folds, folds)
    curve = Curve(
        ranking=choice.ranking,
        families=choice.objective.learner.stored(),
        scores=[[size + len(space.always), score] for size, score in choice.scores.items()],
        expected=choice.expected,
        luck=luck,
        price=choice.price,
        shrink=shrink,
        seeds=seeds,
        widened=widened,
        sets_size=not problem.options.is_exhaustive,
    )
    order = _with_copies(orders[choice.ranking], copies, space)
    return _guidance(problem, space, order, curve, pool, clock.seconds_left > 0)


def _from_incumbents(
    problem: Problem, report: pd.DataFrame | None, objective: Objective, pool: Pool, clock: TimedExecutor
) -> Guidance | None:
    start, full, n_rows = problem.options.incumbents, problem.space, problem.data.n_rows
    assert start is not None
    held, rows = start.positions(problem.data.table.names), problem.ranking_fold()[0]
    space, candidates = full, Candidates.all_of(full)
    if report is not None:
        vouched = report.assign(status=np.where(np.isin(range(len(report)), held), "confirmed", report["status"]))
        space = by_relevance(full, vouched, n_rows)
        candidates = Candidates.in_folds(full, space, vouched, n_rows)
    challenge = Challenge(pool, problem.curve_folds(), rows, space, _sizing(problem, objective), clock)
    if (curve := challenge.curve(start, objective, candidates, report)) is None:
        return None
    order = pool.run(by_association, rows, space.switched_columns, problem.seed)
    return _guidance(
        problem, space, sorted(order, key=lambda j: j not in curve.seeds[0]), curve, pool, clock.seconds_left > 0
    )


def _sizing(problem: Problem, objective: Objective) -> Sizing:
    span = objective.scoring.span(problem.data)
    return Sizing(problem.rule, span, problem.data.n_rows, objective.learner.PRICE_FACTOR)


def _contest(
    problem: Problem, objective: Objective, candidates: Candidates, pool: Pool, folds: list[Fold], clock: TimedExecutor
) -> tuple[Contest, Choice | None]:
    """The built-in families compete under a metric that is quick to compute. The user's own then sets the size."""
    space, quick = problem.space, problem.quick_objective(objective)
    pairs = objective.learner.contenders(len(folds[0][0]), problem.data.target)
    objectives = {id(learner): replace(quick, learner=learner) for _, learner in pairs}
    contenders = [(ranking, objectives[id(learner)]) for ranking, learner in pairs]
    ranked = rank_folds(pool, folds, candidates, list(dict(contenders)), objective, clock)
    orders = [{name: space.switches_of(order) for name, order in fold.items()} for fold in ranked]
    sizing = _sizing(problem, objective)
    contest = Contest(pool, folds, space, orders, sizing, clock)
    if quick.scoring is not objective.scoring and len(contenders) > 1:
        plain = replace(sizing, rule=replace(problem.rule, tolerance="auto"), span=quick.scoring.span(problem.data))
        first = replace(contest, sizing=plain).run(contenders)
        contenders = contenders[:1] if first is None else [(first.ranking, first.objective)]
    if quick.scoring is not objective.scoring:
        contenders = [(ranking, replace(each, scoring=objective.scoring)) for ranking, each in contenders]
    return contest, contest.run(contenders)


def _seeds(space: SearchSpace, orders: dict[str, list[int]], choice: Choice) -> list[list[int]]:
    """The chosen ranking's prefix first; then a longer one, and the other rankings' of the same size."""
    order = orders[choice.ranking]
    starts = [
        (order, choice.size),
        (order, next_size(choice.size)),
        *((other, choice.size) for other in orders.values()),
    ]
    return [list(columns) for columns in dict.fromkeys(tuple(prefix(space, *start)) for start in starts)]


def _with_copies(order: list[int], copies: dict[int, list[int]], space: SearchSpace) -> list[int]:
    """The rankings leave near copies out. Those of the leading columns are the likeliest stand-ins."""
    leading = order[:_LEADING]
    theirs = [copy for column in leading for copy in copies.get(column, [])[:_COPIES_EACH]]
    return list(dict.fromkeys([*leading, *theirs, *order, *space.switched_columns]))


def _flattery(
    data: Dataset, choice: Choice, columns: list[int], in_folds: list[list[int]], folds: list[Fold]
) -> tuple[float, float]:
    """What the chosen columns gain from having seen the validation rows: in score, and in calibration slope."""
    objective = choice.objective
    score, loss = np.mean([score_fold(data, [(objective, columns)], fold)[0] for fold in folds], axis=0)
    # A score that is perfect either way cannot show it, but the smooth loss does.
    by_loss = (choice.loss - loss) * (objective.scoring.span(data) or 0) / 2
    luck = float(np.nan_to_num(np.fmax(score - choice.scores[choice.size], by_loss)))
    rows = np.concatenate([test for _, test in folds])
    if not data.target.HAS_CLASSES or not objective.learner.IS_BUILT_IN or len(rows) >= _ROWS_FOR_NO_SHRINK:
        return luck, 1.0

    def slope(columns_by_fold: list[list[int]]) -> float:
        answers = [objective.learner.predictions(data, used, {}, fold) for used, fold in zip(columns_by_fold, folds)]
        probabilities = np.concatenate([answer.probabilities for answer in answers])
        return Calibration.learn(probabilities, data.y[rows], data.weight_of(rows), data.target.classes).slope

    return luck, float(np.clip(slope(in_folds) / slope([columns] * len(folds)), _LEAST_SHRINK, 1))


def _unguided(problem: Problem, space: SearchSpace, pool: Pool, complete: bool) -> Guidance:
    order = pool.run(by_association, problem.ranking_fold()[0], space.switched_columns, problem.seed)
    return _guidance(problem, space, order, None, pool, complete)


def _guidance(
    problem: Problem, space: SearchSpace, order: list[int], curve: Curve | None, pool: Pool, complete: bool
) -> Guidance:
    similar = pool.run(similar_columns, problem.ranking_fold()[0], order, problem.seed) if order else {}
    seeds = [] if curve is None else curve.seeds
    if not problem.options.is_exhaustive:
        needed = set(space.switches_of(column for seed in seeds for column in seed))
        if seeds and is_crowded(space, len(needed)):
            pick, rows = space.mask_of_columns(seeds[0]), problem.ranking_fold()[0]
            likeness = pool.run(likeness_to, rows, space, pick, order, problem.seed)
            needed |= {other for i in likeness.partial for other in likeness.likely_stand_ins(i)[:2]}
        space = shortlisted(space, space.switches_of(order), needed)
    names = space.columns
    weights = {names[column]: float(f"{1 / place:.6g}") for place, column in enumerate(order, 1)}
    similar_names = {names[column]: [names[other] for other in others] for column, others in similar.items()}
    return Guidance(space, Prior(weights, similar_names, complete), curve)
