"""Which of the columns that resamples took in turn stand in for each other, and so are one mechanism."""

from dataclasses import replace

import numpy as np

from optsel.data.samples import automatic_rows, stratified_sample
from optsel.data.splits import Fold
from optsel.models.objective import Objective
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.building import build_space
from optsel.relevance.association import near_copies
from optsel.search.examining.contrasts import PairedFits
from optsel.search.examining.examination import Examiner
from optsel.search.examining.likeness import likeness_to

_MOST_EXAMINED, _MOST_FOLDS = 60, 10


def typical(selections: list[list[int]]) -> int:
    """The selection that has most in common with the others."""
    sets = list(map(set, selections[: _MOST_FOLDS**2]))
    return int(np.argmax([sum(len(one & other) / max(len(one | other), 1) for other in sets) for one in sets]))


def mechanisms(
    pool: Pool,
    objective: Objective,
    params: dict[str, object],
    folds: list[Fold],
    own: list[int],
    selections: list[list[int]],
) -> list[list[int]]:
    """Each is one column, then those that replace it. `own` is the selection that is examined."""
    data, seed = pool.data, objective.learner.seed
    steady = set(own).intersection(*selections)
    swapped = [column for column in own if column not in steady]
    others = sorted(set().union(*selections).difference(own))
    rows, leader = np.arange(data.n_rows), {}
    if others and 0 < len(swapped) <= _MOST_EXAMINED:
        space = build_space(list(data.table.names), None, (), 1, None, None, None)
        columns = [*swapped, *others]
        space = replace(space, always=sorted(steady), members=[[j] for j in columns], labels=list(map(str, columns)))
        mask, most = space.mask_of_columns(swapped), automatic_rows(data.n_rows)
        folds = [(stratified_sample(data, train, most, seed), test) for train, test in folds[:_MOST_FOLDS]]
        fits = PairedFits(pool, objective, params, folds, TimedExecutor(), stops_early=True)
        examiner = Examiner(fits, space, mask, likeness_to(data, rows, space, mask, others, seed))
        leader = {columns[outsider]: columns[i] for i, outsider in examiner.stand_ins()}
    # Near copies need no trial. Each joins the first column that it copies, so none chain.
    ordered = [*own, *others]
    copies = near_copies(data, rows, ordered, seed)
    for at, column in enumerate(ordered):
        earlier = [j for j in ordered[:at] if j in copies[column] and j not in leader] if column in copies else []
        if earlier and column not in leader and column not in leader.values():
            leader[column] = earlier[0]
    return [[first, *(j for j in leader if leader[j] == first)] for first in dict.fromkeys(leader.values())]
