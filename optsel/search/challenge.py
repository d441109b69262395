"""One rule for when a trial replaces the pick.

The best of many subsets looks better than it is. So its gain over the pick, paired by row and less the price of its
size, must be larger than chance would give among that many.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product, takewhile
from typing import Any

import numpy as np
from scipy.special import ndtri

from optsel.analysis.intervals import jackknife
from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.objective import Failure, Objective, attempt
from optsel.models.scoring import loss_shares
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.equivalence import CLEAR_ERRORS, mean_and_error
from optsel.plugin.history import History
from optsel.search.growing.ladder import Ladder
from optsel.search.sizing import Sizing
from optsel.store.schema import Curve
from optsel.structure.wild import tamed

_LEVEL = 0.05  # The chance that luck replaces the pick, over all the subsets that were tried.
_MOST_TESTED, _PARTS = 3, 10  # These bound the work.

type Merit = Callable[[float, float], float]  # Of a score and a loss.
type Subset = tuple[list[int], Mapping[str, Any]]


def winner(
    history: History,
    curve: Curve,
    sizing: Sizing,
    objective: Objective,
    folds: Sequence[Fold],
    pool: Pool,
    clock: TimedExecutor,
    ladder: Ladder | None = None,
) -> int | None:
    """The chosen trial's row; None if no trial of the pick has finished."""
    space, values = history.space, history.values[:, 0]
    assert space is not None
    own = [row for row in history.rows_of.get(space.mask_of_columns(curve.seeds[0]), ()) if history.complete[row]]
    if not own:
        return None
    pick = max(own, key=values.__getitem__)  # Where hyperparameters are tuned, at its best ones.
    prices = _prices(history, pick, curve, sizing)
    bound = -ndtri(_LEVEL / max(len(history.rows_of) - 1, 1))
    # The folds give a rough error for free. It orders the challengers, and spares hopeless ones the paired test.
    rough = mean_and_error(history.scores - history.scores[pick], len(folds))[1]
    promise = np.where(history.complete, values - values[pick] - prices - rough * bound / 2, -np.inf)

    merit = partial(sizing.merit, unit=sizing.unit([values[pick]]))

    def subset(row: int) -> Subset:
        return space.positions(history.masks[row]), space.hyperparameters(history.trials[row].params)

    best = np.argsort(-promise, kind="stable")[:_MOST_TESTED].tolist()
    challengers = list(takewhile(lambda row: promise[row] > 0 and row not in own, best))

    def job(step: tuple[int, int]) -> tuple[Any, ...]:
        return _paired_gain, objective, merit, subset(step[0]), subset(pick), folds[step[1]]

    def wins(row: int, fits: Lookahead[tuple[int, int]]) -> bool:
        later = challengers[challengers.index(row) + 1 :]
        fits.start(steps := [(row, fold) for fold in range(len(folds))])
        gains, errors = np.array([fits.take(step, product(later, range(len(folds)))) for step in steps]).T
        error = np.linalg.norm(errors) / len(folds) if np.isfinite(errors).all() else rough[row]
        if ladder is None:
            return bool(gains.mean() - prices[row] > bound * error)
        # The folds' rows are so many that the noise of refitting is the larger, and only their spread shows that.
        is_plain = gains.mean() - prices[row] > 2 * bound * max(error, rough[row])
        price = prices[row] / sizing.unit([values[pick]])
        return _wins_on_more_rows(ladder, subset(row)[0], subset(pick)[0], price, bound, is_plain)

    with Lookahead(pool, job) as fits:
        return next((row for row in challengers if clock.seconds_left > 0 and wins(row, fits)), pick)


def _wins_on_more_rows(
    ladder: Ladder, columns: list[int], pick: list[int], price: float, bound: float, is_plain: bool
) -> bool:
    """A win that `is_plain` on the folds may lie in what the ladder's model cannot see. It then need only not lose."""
    gain = ladder.contrasts({0: (pick, columns)}, lambda _, gain: ladder.is_clear(gain, price)).get(0)
    if gain is None:
        return is_plain
    return gain.exceeds(price, bound) or (is_plain and not gain.is_within(price, CLEAR_ERRORS))


def _prices(history: History, pick: int, curve: Curve, sizing: Sizing) -> np.ndarray:
    """What each trial must gain for its size or cost, in the metric's units. A smaller one may lose that much."""
    costs, value = history.costs, float(history.values[pick, 0])
    if sizing.rule.tolerance == "auto":
        # What costs nothing counts as half the cheapest.
        least = costs[costs > 0].min(initial=np.inf if costs.any() else 1) / 2
        return sizing.price * sizing.unit([value]) * np.log2(np.maximum(costs, least) / max(costs[pick], least))
    scores = {size: score for size, score in curve.scores}
    best = max(scores.values(), default=value)
    unspent = sizing.rule.stated_tolerance(best) - (best - scores.get(history.sizes[pick], best))
    return np.sign(costs - costs[pick]) * np.where(
        costs > costs[pick], sizing.rule.stated_tolerance(best), max(unspent, 0)
    )


def _paired_gain(
    data: Dataset, objective: Objective, merit: Merit, first: Subset, second: Subset, fold: Fold
) -> tuple[float, float]:
    """The first one's merit less the second's on this fold, and its error. One wild target must not decide it."""
    data, rows = tamed(data), fold[1]

    def on_parts(subset: Subset) -> Callable[[np.ndarray], float]:
        predictions = objective.predictions(data, *subset, fold)
        score, losses = objective.scoring.on_parts(predictions, data, rows), loss_shares(data, predictions, fold)
        return lambda kept: merit(score(kept), losses[kept].mean())

    def fit() -> tuple[float, float]:
        ours, theirs = on_parts(first), on_parts(second)

        def gain(kept: np.ndarray) -> float:
            return ours(kept) - theirs(kept)

        return gain(np.arange(len(rows))), jackknife(gain, data, rows, _PARTS)[0]

    outcome = attempt(fit, objective)
    return (np.nan, np.nan) if isinstance(outcome, Failure) else outcome
