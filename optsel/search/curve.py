"""Cross-validating the selection itself, which gives the ranking, the model and the size.

A subset scored on the rows that picked it looks better than it is, and the more so the fewer columns it has. So the
columns are ranked inside each training fold, and the prefixes of that ranking are scored on the fold's other rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.families.fold_view import view_of
from optsel.models.families.rankings import rank
from optsel.models.objective import Objective, Outage, persistently
from optsel.models.scoring import no_column_predictions
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.search_space import SearchSpace
from optsel.search.candidates import Candidates
from optsel.search.sizing import Sizing, next_size
from optsel.targets.predictions import Predictions

# A costly model tries every ranking at these sizes only, and goes on with the best.
_TRIAL_SIZES = (3, 11)
# The curve ends this many sizes after its last gain, but not before a joint effect of several columns could show.
# On few rows it is noisier, and cheap.
_PATIENCE, _PATIENCE_ON_FEW_ROWS, _FEW_ROWS, _SHORTEST = 2, 4, 400, 12
_REFINEMENTS = 2
_TIE, _DEAD_HEAT = 0.003, 0.0005  # As shares of the way from chance to perfect.

type Contender = tuple[str, Objective]


@dataclass(frozen=True)
class Choice:
    """`scores` holds the chosen contender's mean score by size, in switches. `expected` allows for having chosen."""

    ranking: str
    objective: Objective
    size: int
    scores: dict[int, float]
    expected: float
    loss: float
    price: float


@dataclass(frozen=True)
class Contest:
    """`orders` holds, for each fold, each ranking's switches."""

    pool: Pool
    folds: Sequence[Fold]
    space: SearchSpace
    orders: list[dict[str, list[int]]]
    sizing: Sizing
    clock: TimedExecutor

    @cached_property
    def _sizes(self) -> range:
        room = min(
            self.space.max_size - len(self.space.always), max(len(o) for fold in self.orders for o in fold.values())
        )
        return range(min(room, max(self.space.min_size - len(self.space.always), 0)), room + 1)

    def run(self, contenders: Sequence[Contender]) -> Choice | None:
        """None if no fit worked."""
        if len(contenders) > 1 and not contenders[0][1].learner.IS_BUILT_IN:
            sizes = {int(np.clip(size, self._sizes[0], self._sizes[-1])) for size in _TRIAL_SIZES}
            merits = self.sizing.merits({size: self._results(contenders, size) for size in sorted(sizes)})
            contenders = [contenders[int(merits.max(axis=0).argmax())]]
        results = self._ascend(contenders)
        if not np.isfinite(self.sizing.merits(results)).any():
            return None
        winner = self._most_versatile(contenders, results, self.sizing.best_contender(results))
        ranking, objective = contenders[winner]
        own = {size: found[winner : winner + 1] for size, found in results.items()}
        for _ in range(_REFINEMENTS):
            best, known = self.sizing.best_size(own), sorted(own)
            neighbours = known[max(known.index(best) - 1, 0) : known.index(best) + 2]
            for size in sorted({(best + neighbour) // 2 for neighbour in neighbours} - own.keys()):
                if self.clock.seconds_left > 0:
                    own[size] = self._results([contenders[winner]], size)
            if self.sizing.best_size(own) == best:
                break
        size, scores = self.sizing.best_size(own), {size: float(own[size][0, :, 0].mean()) for size in sorted(own)}
        expected, loss = scores[size] - self.sizing.luck_of_choosing(results), float(own[size][0, :, 1].mean())
        return Choice(ranking, objective, size, scores, expected, loss, self.sizing.price(results))

    def _most_versatile(self, contenders: Sequence[Contender], results: dict[int, np.ndarray], winner: int) -> int:
        """Of learners that tie on the pick, one that finds interactions can also see other subsets that do as well."""
        ranking, objective = contenders[winner]
        merits = self.sizing.merits(results)
        for i, (_, other) in enumerate(contenders):
            if other.learner.ignores_coding and merits[:, i].max() >= merits[:, winner].max() - _DEAD_HEAT:
                return i
        at_pick = merits[merits[:, winner].argmax()]
        rivals = [
            i for i, (name, other) in enumerate(contenders) if name == ranking and other.learner.finds_interactions
        ]
        if objective.learner.finds_interactions or not rivals:
            return winner
        rival = max(rivals, key=at_pick.__getitem__)
        return rival if at_pick[rival] >= at_pick[winner] - _TIE else winner

    def _ascend(self, contenders: Sequence[Contender]) -> dict[int, np.ndarray]:
        results: dict[int, np.ndarray] = {}
        size, patience = self._sizes[0], _PATIENCE_ON_FEW_ROWS if self.sizing.n_rows < _FEW_ROWS else _PATIENCE
        while True:
            results[size] = self._results(contenders, size)
            n_since_gain = len(results) - 1 - int(self.sizing.merits(results).max(axis=1).argmax())
            has_turned = n_since_gain >= patience and size >= _SHORTEST
            if size == self._sizes[-1] or has_turned or self.clock.seconds_left <= 0:
                return results
            size = min(next_size(size), self._sizes[-1])

    def _results(self, contenders: Sequence[Contender], size: int) -> np.ndarray:
        """Contenders by folds by (score, loss)."""
        fits = []
        for fold, orders in zip(self.folds, self.orders):
            columns = {ranking: prefix(self.space, orders[ranking], size) for ranking in dict(contenders)}
            tasks = [(objective, columns[ranking]) for ranking, objective in contenders]
            fits.append(self.pool.submit(score_fold, tasks, fold))
        return np.stack([fit.result() for fit in fits], axis=1)


def rank_folds(
    pool: Pool,
    folds: Sequence[Fold],
    candidates: Candidates,
    rankings: list[str],
    objective: Objective,
    clock: TimedExecutor,
) -> list[dict[str, list[int]]]:
    """For each fold, each ranking's columns."""
    fits = []
    for fold in folds:
        clock.check()
        fits.append(pool.submit(rank_columns, fold, candidates, rankings, objective))
    return [fit.result() for fit in fits]


def rank_columns(
    data: Dataset, fold: Fold, candidates: Candidates, rankings: list[str], objective: Objective
) -> dict[str, list[int]]:
    seed, view = objective.learner.seed, view_of(data, fold, objective.learner.balance)
    columns = candidates.in_order(data, fold[0], seed)
    return {
        name: candidates.by_confidence(rank(name, view, columns, candidates.always, candidates.copies, seed))
        for name in rankings
    }


def prefix(space: SearchSpace, order: list[int], size: int) -> list[int]:
    """The columns of the first switches of `order`, or as near to them as the limits allow."""
    mask = sum(1 << switch for switch in order[:size])
    for rest in (order, dict.fromkeys([*order, *range(len(space))])):
        if not space.allows(space.on(mask)):
            mask = space.nearest_allowed(order[:size], rest)
    return space.positions(mask)


def score_fold(data: Dataset, tasks: list[tuple[Objective, list[int]]], fold: Fold) -> np.ndarray:
    """For each task its score, NaN if the fit fails, and its loss as a share of that with no columns, if known."""
    target, weight = data.target.rows(fold[1]), data.weight_of(fold[1])
    chance = np.average(target.row_losses(no_column_predictions(data, fold)), weights=weight)
    results, known = np.full((len(tasks), 2), np.nan), {}  # type: ignore[var-annotated]
    for result, (objective, columns) in zip(results, tasks):
        if (earlier := known.setdefault((id(objective), *columns), result)) is not result:
            result[:] = earlier
            continue
        try:
            predictions, result[0] = persistently(partial(_scored, data, objective, columns, fold))
        except Outage:
            raise
        except Exception:  # The trials will meet the same failure, and report it.
            continue
        if objective.learner.IS_BUILT_IN and chance > 0:
            losses = target.row_losses(predictions)
            result[1] = (losses.mean() if weight is None else losses @ weight / weight.sum()) / chance
    return results


def _scored(data: Dataset, objective: Objective, columns: list[int], fold: Fold) -> tuple[Predictions, float]:
    predictions = objective.predictions(data, columns, {}, fold)
    return predictions, objective.scoring(predictions, data, fold[1])
