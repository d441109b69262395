"""Scoring the contenders again on new splits, since the best of many noisy scores is a lucky one."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from optsel.data.splits import Fold
from optsel.search.equivalence import Rule
from optsel.search.history import History
from optsel.search.objective import Failure, Objective, evaluate
from optsel.search.pools import Pool
from optsel.search.sampler import hyperparameters
from optsel.search.standings import Standings
from optsel.store.records import Records

F = dict(leaders=2, smaller=4, alts=5)


def rescore(
    history: History,
    rule: Rule,
    stored: Records,
    pool: Pool,
    objective: Objective,
    folds: Sequence[Fold],
    deadline: float | None,
    seconds_per_fit: float,
    report: Callable[[], None],
) -> dict[int, list[float]]:
    """New scores by trial number. Each is stored as it comes, and a rerun picks the same finalists in turn."""
    assert history.switches is not None
    rescored: dict[int, list[float]] = {}
    attempted = np.zeros(len(history.trials), bool)
    while (row := _next_finalist(Standings(history, rule, rescored), attempted)) is not None:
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
        report()
    standings = Standings(history, rule, rescored)
    # Cut short, the finalists may be only the large leaders, and would rule out every small subset.
    return rescored if row is None or not _smaller(standings, attempted) or len(rescored) > F["leaders"] + 1 else {}


def _next_finalist(standings: Standings, attempted: np.ndarray) -> int | None:
    history, count = standings.history, attempted.sum()
    waiting = history.complete & ~attempted
    if not waiting.any():
        return None
    if count < F["leaders"]:
        return standings.top_of(waiting)
    if count < F["leaders"] + F["smaller"] and (smaller := _smaller(standings, attempted)):
        return smaller[0]
    if count < F["leaders"] + F["smaller"] + F["alts"]:
        proven = [row for row in _smaller(standings, attempted) if standings.as_good[row]]
        hopeful = standings.minimal_rows(_hopeful(standings), 20)
        return next(iter(proven + [row for row in hopeful if waiting[row] and standings.is_checked(row)]), None)
    return None


def _hopeful(standings: Standings) -> np.ndarray:
    comparison = standings.comparison
    untested = standings.history.complete & ~standings.is_finalist
    return np.asarray(standings.as_good | (untested & (comparison.gap <= comparison.tolerance)))


def _smaller(standings: Standings, attempted: np.ndarray) -> list[int]:
    costs = standings.history.costs
    return standings.smallest_first(_hopeful(standings) & ~attempted & (costs < costs[standings.choice]))
