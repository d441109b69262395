"""Is the selection better than chance? It is scored again and again with the target shuffled, from the ranking on.

Any statistic gives a valid test if real and shuffled targets get the same one. This one is the lowest of the running
means over the folds, each with an allowance for the folds to come. So most shuffles are known to lose after one fold.
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import automatic_rows, quick_sample
from optsel.data.splits import Fold, as_many_as_fit, make_folds
from optsel.models.objective import Objective, Outage
from optsel.models.scoring import Scoring
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.progress import Bar
from optsel.relevance.shadows import Shadows
from optsel.store.schema import Permutations
from optsel.structure.wild import tamed

_FOLDS = 5
_ALLOWANCE = 1.5  # In standard errors. Less would save time, and cost power.
_ENOUGH_AS_GOOD = 10  # Besag and Clifford's rule: so many shuffles that do as well settle that nothing was found.

type Chooser = Callable[[Dataset, Fold], list[list[int]]]  # Some subsets, from a fold's training rows alone.


def check_permutations(count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 0:
        raise ValueError(f"permutations must be a number of shuffles, such as 99, not {count!r}.")


def permutation_test(
    pool: Pool,
    choose: Chooser,
    objective: Objective,
    count: int,
    earlier: Permutations | None,
    keep: Callable[[Permutations], None],
    bar: Bar,
) -> tuple[float, int]:
    """The p-value, and how many shuffles it took. `keep` stores the progress, which may come back as `earlier`."""
    done = earlier or Permutations(pool.run(_statistic, choose, objective, None, -np.inf), [])
    with Lookahead[int](pool, lambda number: (_is_as_good, choose, objective, number, done.observed)) as shuffles:
        for number in range(count):
            if number == len(done.as_good):
                done.as_good.append(shuffles.take(number, range(number + 1, count)))
                keep(done)
            bar.advance()
            if sum(done.as_good[: number + 1]) == _ENOUGH_AS_GOOD:
                return _ENOUGH_AS_GOOD / (number + 1), number + 1
    return (1 + sum(done.as_good[:count])) / (1 + count), count


def shuffled(data: Dataset, seed: int, number: int) -> Dataset:
    """As the filter's shadows are: groups swap their targets whole, and a series shifts in time."""
    donors = Shadows(data.n_rows, data.groups, data.time, seed).draw(1, number)[0]
    return replace(data, target=data.target.rows(donors), weight=data.weight_of(donors))


def _is_as_good(data: Dataset, choose: Chooser, objective: Objective, number: int, observed: float) -> bool:
    try:
        return not _statistic(data, choose, objective, number, observed) < observed
    except Outage:
        raise
    except ValueError:  # A shuffle of unequal groups may leave too few rows of a class. That must not count as a win.
        return True


def _statistic(data: Dataset, choose: Chooser, objective: Objective, number: int | None, bar: float) -> float:
    """Of the real target, or of a numbered shuffle. It is left unfinished once it is below `bar`."""
    seed, data = objective.learner.seed, tamed(data if data.counted.all() else data.rows(np.flatnonzero(data.counted)))
    data = data if number is None else shuffled(data, seed, number)
    folds, most = make_folds(as_many_as_fit(_FOLDS, data), data, seed)[::-1], automatic_rows(data.n_rows)
    objective = replace(objective, scoring=Scoring.of(None, data, objective.learner, folds))
    span, gains, lowest = objective.scoring.span(data), [], np.inf
    for train, test in folds:
        fold = quick_sample(data, train, most, seed), quick_sample(data, test, most, seed)
        scores = [objective.score(data, columns, {}, fold) for columns in choose(data, fold)]
        gains.append((np.mean(scores) - objective.score(data, [], {}, fold)) / span)
        # By chance, a gain on n rows is about 1 / sqrt(n) of the span.
        allowance = _ALLOWANCE * np.sqrt((1 / len(gains) - 1 / len(folds)) / len(fold[1]))
        if (lowest := min(lowest, np.mean(gains) + allowance)) < bar:
            break
    return float(lowest)
