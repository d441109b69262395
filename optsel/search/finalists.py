"""Scoring the contenders again on new splits, since the best of many noisy scores is a lucky one."""

import time
from collections.abc import Sequence

import numpy as np

from optsel.data.splits import Fold
from optsel.search.equivalence import Rule
from optsel.search.history import History
from optsel.search.objective import Failure, Objective, evaluate
from optsel.search.pools import Pool
from optsel.search.sampler import hyperparameters
from optsel.search.standings import Standings
from optsel.store.records import Records

# How many finalists there may be after each stage.
_LEADERS, _WITH_SMALLER, _WITH_ALTERNATIVES = 2, 6, 10


def rescore(
    history: History,
    rule: Rule,
    stored: Records,
    pool: Pool,
    objective: Objective,
    folds: Sequence[Fold],
    deadline: float | None,
    seconds_per_fit: float,
) -> list[int]:
    """The finalists' trial numbers. Each one's scores are stored as they come, and a rerun picks the same in turn."""
    assert history.switches is not None
    rescored: dict[int, list[float]] = {}
    attempted = np.zeros(len(history.trials), bool)
    while (row := _next_finalist(standings := Standings(history, rule, rescored), attempted)) is not None:
        attempted[row] = True
        trial = history.trials[row]
        if (scores := stored.get(f"rescored:{trial.number}")) is None:
            if deadline is not None and time.monotonic() + seconds_per_fit * len(folds) / pool.slots() > deadline:
                break
            subset = history.switches.positions(history.masks[row]), hyperparameters(trial.params, history.switches)
            fits = [pool.submit(evaluate, objective, *subset, fold) for fold in folds]
            scores = [np.nan if isinstance(score := fit.result(), Failure) else score for fit in fits]
            stored.put(f"rescored:{trial.number}", scores)
        rescored[trial.number] = scores
    # Cut short, the finalists may be only the large leaders, and would rule out every small subset.
    return list(rescored) if row is None or not _smaller(standings, attempted) or len(rescored) > _LEADERS + 1 else []


def _next_finalist(standings: Standings, attempted: np.ndarray) -> int | None:
    """The leaders, then whatever might be a smaller choice, then the likely alternatives."""
    count, waiting = attempted.sum(), standings.history.complete & ~attempted
    if count < _LEADERS and waiting.any():
        return standings.top_of(waiting)
    smaller = _smaller(standings, attempted)
    if count < _WITH_SMALLER and smaller:
        return smaller[0]
    if count >= _WITH_ALTERNATIVES:
        return None
    hopeful = standings.minimal_rows(standings.hopeful, 20)
    alternatives = [row for row in hopeful if not attempted[row] and standings.is_checked(row)]
    return next(iter([row for row in smaller if standings.as_good[row]] + alternatives), None)


def _smaller(standings: Standings, attempted: np.ndarray) -> list[int]:
    history = standings.history
    is_smaller = history.costs < history.costs[standings.choice]
    return standings.smallest_first(standings.hopeful & history.complete & ~attempted & is_smaller)
