"""Scoring the contenders again on new splits, since the best of many noisy scores is a lucky one."""

import time
from collections.abc import Sequence

import numpy as np
from optuna import Study

from optsel.data.splits import Fold
from optsel.landscape.leaderboard import Leaderboard
from optsel.models.objective import Failure, Objective, evaluate
from optsel.plugin.equivalence import Rule
from optsel.plugin.history import History
from optsel.search.plan import Workplace
from optsel.store import records
from optsel.store.records import Records

# How many finalists there may be after each stage.
_LEADERS, _WITH_SMALLER, _WITH_ALTERNATIVES = 2, 6, 10


def rescore(
    study: Study,
    history: History,
    rule: Rule,
    place: Workplace,
    objective: Objective,
    folds: Sequence[Fold],
    deadline: float | None,
    seconds_per_fit: float,
) -> list[int]:
    """The finalists' trial numbers. Their scores are stored as they come, and a rerun picks the same ones in turn."""
    space, pool, store = history.space, place.pool, place.store
    assert space is not None
    if not folds:
        return []
    with store.guarded():
        stored = Records(study)
    rescored: dict[int, list[float]] = {}
    attempted = np.zeros(len(history.trials), bool)
    while (row := _next_finalist(leaderboard := Leaderboard(history, rule, rescored), rule, attempted)) is not None:
        attempted[row] = True
        trial = history.trials[row]
        if (scores := stored.get(records.rescored(trial.number))) is None:
            if deadline is not None and time.monotonic() + seconds_per_fit * len(folds) / pool.slots() > deadline:
                # Cut short, the finalists may be only the large leaders, and would rule out every small subset.
                if _smaller(leaderboard, attempted) and len(rescored) <= _LEADERS + 1:
                    rescored = {}
                break
            subset = space.positions(history.masks[row]), space.hyperparameters(trial.params)
            fits = [pool.submit(evaluate, objective, *subset, fold) for fold in folds]
            scores = [np.nan if isinstance(score := fit.result(), Failure) else score for fit in fits]
            with store.guarded():
                stored.put(records.rescored(trial.number), scores)
        rescored[trial.number] = scores
    return list(rescored)


def _next_finalist(leaderboard: Leaderboard, rule: Rule, attempted: np.ndarray) -> int | None:
    """The leaders, then whatever might be a smaller choice, then the likely alternatives."""
    count, waiting = attempted.sum(), leaderboard.history.complete & ~attempted
    if count == 0 and rule.anchor is not None:  # Every other finalist is measured against it.
        is_anchor = waiting & (leaderboard.history.distances(rule.anchor.mask) == 0)
        if is_anchor.any():
            return leaderboard.top_of(is_anchor)
    if count < _LEADERS and waiting.any():
        leader = leaderboard.top_of(waiting)
        if rule.anchor is None or count == 0 or leaderboard.merits[leader] > leaderboard.merits[leaderboard.best]:
            return leader
    smaller = _smaller(leaderboard, attempted)
    if count < _WITH_SMALLER and smaller:
        return smaller[0]
    if count >= _WITH_ALTERNATIVES:
        return None
    hopeful = leaderboard.minimal_rows(leaderboard.hopeful, 2 * _WITH_ALTERNATIVES)
    alternatives = [row for row in hopeful if not attempted[row] and leaderboard.is_checked(row)]
    return next(iter([row for row in smaller if leaderboard.as_good[row]] + alternatives), None)


def _smaller(leaderboard: Leaderboard, attempted: np.ndarray) -> list[int]:
    history = leaderboard.history
    is_smaller = history.costs < history.costs[leaderboard.choice]
    return leaderboard.smallest_first(leaderboard.hopeful & history.complete & ~attempted & is_smaller)
