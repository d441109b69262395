"""The pick: rank the columns in each fold, trace the curve, and merge the folds' rankings with the filter's verdicts.

The filter saw every row, so it has no say inside a fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from optsel.data.degenerate import unusable_columns
from optsel.models.objective import Objective
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.progress import Stages
from optsel.parallel.threads import OutOfTime, TimedExecutor
from optsel.plugin.search_space import SearchSpace
from optsel.relevance.association import by_association, similar_columns
from optsel.search.candidates import by_relevance, shortlisted, usable_columns, without
from optsel.search.curve import SHORTEST, Tracer, prefix
from optsel.search.examining.likeness import likeness_to
from optsel.search.growing.ladder import Ladder
from optsel.search.growing.stepwise import on_more_rows
from optsel.search.incumbents import Challenge
from optsel.search.problem import Problem
from optsel.search.ranking.order import merged_order, rank_fold
from optsel.search.ranking.votes import MOST_VOTED
from optsel.store.schema import Curve, Prior

# Each step up from rejected to tentative to confirmed multiplies a column's votes by this.
_VERDICT_FACTOR = 2.0


type _Ranking = tuple[int, tuple[int, ...]]  # A fold's number, and the columns.


@dataclass(frozen=True)
class Guidance:
    space: SearchSpace
    prior: Prior
    curve: Curve | None


def guide(
    problem: Problem, report: pd.DataFrame | None, pool: Pool, deadline: float | None, stages: Stages
) -> Guidance:
    """`report` is the filter's, if there is one."""
    objective, clock = problem.objective(single_thread=not pool.is_local), TimedExecutor(deadline)
    set_aside = [] if report is None else np.flatnonzero(~np.isfinite(report["evidence"].to_numpy(float))).tolist()
    columns = usable_columns(problem.space, set(set_aside))
    stages.begin("Ranking")
    try:
        found = _from_incumbents(problem, objective, columns, report, pool, clock)
        found = found or _from_scratch(problem, objective, columns, report, pool, clock, stages)
    except OutOfTime:
        found = _in_no_time(problem, columns, report, pool)
    # Without a curve the plan is not complete: the cause may be gone by the next run, which should then have one.
    curve, order = found or (None, pool.run(by_association, problem.ranking_rows(), columns, problem.seed))
    is_complete = curve is not None and clock.seconds_left > 0 and not problem.hurried_rows
    if curve is not None and curve.fold_orders is not None:
        is_complete &= len(curve.fold_orders) == len(problem.curve_folds())
    return _guidance(problem, report, order, curve, pool, is_complete)


def _from_scratch(
    problem: Problem,
    objective: Objective,
    columns: list[int],
    report: pd.DataFrame | None,
    pool: Pool,
    clock: TimedExecutor,
    stages: Stages,
) -> tuple[Curve, list[int]] | None:
    space, folds, sizing = problem.space, problem.curve_folds(), problem.sizing()
    votes, ranked = zip(*_ranked_folds(problem, columns, pool, clock))
    folds = folds[: len(ranked)]
    # A fit makes its own columns dense, so of a sparse table only those that the models saw can be chosen.
    most = MOST_VOTED if problem.data.table.sparse_cells is not None else None
    orders = [space.switches_of(order[:most]) for order in ranked]
    stages.begin("Size")
    tracer = Tracer(pool, folds, space, orders, objective, sizing, clock)
    if (size := tracer.trace()) is None:
        return None

    merged = np.average(votes, axis=0, weights=[len(train) for train, _ in folds])
    if report is not None:
        merged *= _VERDICT_FACTOR ** report["status"].map({"confirmed": 2, "tentative": 1}).fillna(0).to_numpy(float)
    order = pool.run(merged_order, problem.ranking_rows(), merged, space.always, objective.learner)
    weights = tracer.trial_weights(size)
    if clock.seconds_left <= 0 and size == max(tracer.points):  # It was still rising when the time ran out.
        size = max(size, len(space.switches_of(_confirmed(report))))
    if (ladder := Ladder.of(problem, pool, [*space.always, *order], clock)) and problem.rule.tolerance == "auto":
        stages.begin("Close calls")
        order, size = on_more_rows(ladder, report, order, size)
    seeds = [prefix(space, space.switches_of(order), each) for each in (size, max(size + 1, round(size * np.sqrt(2))))]
    scores = {size: float(point.scores.mean()) for size, point in sorted(tracer.points.items())}
    sizes = tracer.sizes_by_fold()
    curve = Curve(
        families=objective.learner.weighted(weights).stored(),
        weights=weights[weights > 0].tolist(),
        scores=[[size + len(space.always), score] for size, score in scores.items()],
        expected=float(np.mean([tracer.points[size].scores[fold] for fold, size in enumerate(sizes)])),
        price=root_price(sizing.price * sizing.unit(list(scores.values())), len(seeds[0])),
        seeds=seeds[: 1 + (seeds[0] != seeds[1])],
        sets_size=not problem.options.is_exhaustive,
        fold_orders=[own[: max(scores)] for own in orders],
        fold_sizes=sizes,
    )
    return curve, order


def rank_early(problem: Problem, pool: Pool) -> None:
    """Beside the filter. The ranking must know only which columns the filter sets aside, and that is quickly seen."""
    options, data = problem.options, problem.data
    if pool.slots() > 1 and options.timeout is None and options.start_from is None:
        unusable = {*unusable_columns(data.table, data.y)[0], *data.label_columns}
        problem.memo["rankings"] = fits = _rankings(problem, pool)
        fits.start(_ranking_steps(problem, usable_columns(problem.space, unusable)))


def _ranking_steps(problem: Problem, columns: list[int]) -> list[_Ranking]:
    return [(at, tuple(columns)) for at in range(len(problem.curve_folds()))]


def _rankings(problem: Problem, pool: Pool) -> Lookahead[_Ranking]:
    folds, learner = problem.curve_folds(), problem.objective(single_thread=not pool.is_local).learner
    return Lookahead(pool, lambda step: (rank_fold, folds[step[0]], list(step[1]), problem.space.always, learner))


def _ranked_folds(
    problem: Problem, columns: list[int], pool: Pool, clock: TimedExecutor
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Under a timeout, only as many as leave the curve half of the time."""
    clock.check()
    steps, reserve = _ranking_steps(problem, columns), clock.seconds_left / 2
    with problem.memo.pop("rankings", None) or _rankings(problem, pool) as fits:
        fits.start(steps)
        for step in steps:
            yield fits.take(step)
            if clock.seconds_left < reserve:
                return


def _in_no_time(
    problem: Problem, columns: list[int], report: pd.DataFrame | None, pool: Pool
) -> tuple[Curve, list[int]]:
    """What the filter confirmed, or else a few that follow the target by themselves."""
    space, confirmed = problem.space, set(_confirmed(report))
    order = pool.run(by_association, problem.ranking_rows(), columns, problem.seed)
    order.sort(key=lambda column: column not in confirmed)
    size = len(space.switches_of(confirmed)) or SHORTEST
    pick = prefix(space, space.switches_of(order), size)
    return Curve(problem.learner.stored(), [], np.nan, 0.0, [pick], not problem.options.is_exhaustive), order


def _confirmed(report: pd.DataFrame | None) -> list[int]:
    return [] if report is None else np.flatnonzero(report["status"] == "confirmed").tolist()


def root_price(price: float, size: int) -> float:
    """From the price of a doubling, that of a unit of the size's root near this size, as the sampler takes it."""
    return float(price * 2 / np.log(2) / np.sqrt(max(size, 1)))


def _from_incumbents(
    problem: Problem,
    objective: Objective,
    columns: list[int],
    report: pd.DataFrame | None,
    pool: Pool,
    clock: TimedExecutor,
) -> tuple[Curve, list[int]] | None:
    if (start := problem.options.incumbents) is None:
        return None
    rows = problem.ranking_rows()
    challenge = Challenge(pool, problem.curve_folds(), rows, problem.space, problem.sizing(), clock)
    if (curve := challenge.curve(start, objective, columns, report)) is None:
        return None
    order = pool.run(
        by_association, rows, sorted({*columns, *curve.seeds[0]} - set(problem.space.always)), problem.seed
    )
    return curve, sorted(order, key=lambda column: column not in curve.seeds[0])


def _guidance(
    problem: Problem, report: pd.DataFrame | None, order: list[int], curve: Curve | None, pool: Pool, complete: bool
) -> Guidance:
    space, rows = problem.space, problem.ranking_rows()
    whole_order = list(dict.fromkeys([*space.always, *order, *range(len(space.columns))]))
    seeds = [] if curve is None or not curve.sets_size else curve.seeds
    space = _trial_space(problem, report, whole_order, seeds, pool)
    if curve is not None:
        widened = bool(seeds) and report is not None and "rejected" in set(report["status"].iloc[seeds[0]])
        in_space = [seed for seed in curve.seeds if set(seed) <= {*space.always, *space.switch_of}]
        curve = replace(curve, widened=widened, seeds=in_space or [prefix(space, space.switches_of(order), 1)])
    order = [column for column in whole_order if column in space.switch_of]
    similar = pool.run(similar_columns, rows, order, problem.seed) if order else {}
    names = space.columns
    weights = {names[column]: float(f"{1 / place:.6g}") for place, column in enumerate(order, 1)}
    similar_names = {names[column]: [names[other] for other in others] for column, others in similar.items()}
    return Guidance(space, Prior(weights, similar_names, complete, whole_order), curve)


def _trial_space(
    problem: Problem, report: pd.DataFrame | None, order: list[int], seeds: list[list[int]], pool: Pool
) -> SearchSpace:
    """The trials get a switch for the seeds' columns, their likely stand-ins, and whatever else was confirmed."""
    space, options = problem.space, problem.options
    if options.is_exhaustive and not options.has_own_filter:
        return space
    needed = {column for seed in seeds for column in seed}
    if problem.data.table.sparse_cells is not None:
        space = without(space, set(order[MOST_VOTED:]) - needed)
    if report is not None:
        space = by_relevance(space, report, {*needed, *np.flatnonzero(report["status"] != "rejected")})
    if options.is_exhaustive:
        return space
    if seeds:
        mask, candidates = space.mask_of_columns(seeds[0]), [column for column in order if column in space.switch_of]
        likeness = pool.run(likeness_to, problem.ranking_rows(), space, mask, candidates, problem.seed)
        stand_ins = {other for i in likeness.partial for other in likeness.likely_stand_ins(i)}
        needed |= {column for other in stand_ins for column in space.members[other]}
        if report is not None and space.costs is None:  # Under costs, a weak column may be worth its low price.
            space = by_relevance(space, report, {*needed, *_confirmed(report)})
    return shortlisted(space, space.switches_of(order), set(space.switches_of(needed)))
