"""The curve: in each fold, the stack on the first 1, 2, 4, 8, ... columns of that fold's order, then near the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models.families.mixtures import best_mixture, mixtures, others
from optsel.models.objective import Failure, Objective, attempt
from optsel.models.scoring import loss_shares
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.search_space import SearchSpace
from optsel.search.sizing import Point, Sizing
from optsel.structure.wild import tamed

_WEIGHT_STEPS = 4
# The curve ends once it is twice as long as its best size, but not before a joint effect could show.
SHORTEST = 11
# Trials of so few columns are cheap, and only a flexible model shows that quite another subset does as well.
_FEW_COLUMNS, _COLUMNS_PER_DOUBLING = 4, 12


@dataclass
class Tracer:
    """`orders` holds each fold's switches, and a size counts switches."""

    pool: Pool
    folds: Sequence[Fold]
    space: SearchSpace
    orders: list[list[int]]
    objective: Objective
    sizing: Sizing
    clock: TimedExecutor
    points: dict[int, Point] = field(default_factory=dict)
    weights: dict[int, np.ndarray] = field(default_factory=dict)
    _prefixes: dict[int, list[list[int]]] = field(default_factory=dict)

    def trace(self) -> int | None:
        """The best size; None if no fit worked."""
        most = min(self.space.max_size - len(self.space.always), max(map(len, self.orders)))
        sizes = [min(most, max(self.space.min_size - len(self.space.always), 0))]
        while sizes[-1] < most:
            doubled = max(1, 2 * sizes[-1])
            sizes.append(min(SHORTEST if sizes[-1] < SHORTEST < doubled else doubled, most))
        with Lookahead(self.pool, self._job) as fits:
            for at, size in enumerate(sizes):
                self._add(size, fits, sizes[at + 1 :])
                best = self.sizing.best_size(self.points)
                # The built-in models' rows were cut to suit the time, so their first sizes are quick.
                is_late = self.clock.seconds_left <= 0 and (size >= SHORTEST or self.objective.runs_users_code)
                if size >= max(SHORTEST, 2 * best) or is_late:
                    break
            while (between := self._beside(best)) and self.clock.seconds_left > 0:
                for at, size in enumerate(between):
                    self._add(size, fits, between[at + 1 :])
                if best == (best := self.sizing.best_size(self.points)) and best > SHORTEST:
                    break
        return best if np.isfinite(self.points[best].scores).all() else None

    def _beside(self, best: int) -> list[int]:
        """The sizes half way to its neighbours that are not yet known."""
        known = sorted(self.points)
        neighbours = known[max(known.index(best) - 1, 0) : known.index(best) + 2]
        return sorted({(best + neighbour) // 2 for neighbour in neighbours} - self.points.keys())

    def sizes_by_fold(self) -> list[int]:
        """For each fold, the size that the other folds choose."""
        return [self.sizing.best_size(self.points, others(fold, len(self.folds))) for fold in range(len(self.folds))]

    def trial_weights(self, size: int) -> np.ndarray:
        """Part of the stack scores the trials, if that loses less than the price of a doubling."""
        weights, subsets = self.weights[size], self._subsets(size)
        if len(weights) == 1 or not all(subsets):
            return weights
        *quick, flexible = np.eye(len(weights))
        grid = np.vstack([*quick, np.mean(quick, axis=0), flexible, weights])
        losses = self.pool.gather(_mixture_losses, ((self.objective, grid, *each) for each in zip(subsets, self.folds)))
        *parts, whole = np.sum(losses, axis=0)
        shortfalls = (np.array(parts) / (whole or np.nan) - 1) * self.points[size].losses.mean()
        # A large pick takes many fits to examine, so it may give up a share of its skill for quicker ones.
        doublings = max(1, size / _COLUMNS_PER_DOUBLING * (1 - self.points[size].losses.mean()))
        serving = np.flatnonzero(shortfalls < self.sizing.price * doublings)
        return grid[serving[0 if size > _FEW_COLUMNS else -1]] if serving.size else weights

    def _subsets(self, size: int) -> list[list[int]]:
        if size not in self._prefixes:
            self._prefixes[size] = [prefix(self.space, order, size) for order in self.orders]
        return self._prefixes[size]

    def _job(self, step: tuple[int, int]) -> tuple[Any, ...]:
        """The costly part of one size on one fold: its members' fits, or else its score."""
        subsets, fold = self._subsets(step[0]), step[1]
        grid = _grid(self.objective, subsets)
        task = (score_fold, self.objective) if len(grid) == 1 else (_mixture_losses, self.objective, grid)
        return *task, subsets[fold], self.folds[fold]

    def _add(self, size: int, fits: Lookahead[tuple[int, int]], later: list[int]) -> None:
        subsets, folds = self._subsets(size), range(len(self.folds))
        fits.start(product([size], folds))
        found = np.array([fits.take((size, fold), product(later, folds)) for fold in folds])
        grid = _grid(self.objective, subsets)
        self.weights[size] = grid[0]
        if len(grid) > 1:
            weights, self.weights[size] = _chosen_weights(grid, found, self.folds)
            stacks = [replace(self.objective, learner=self.objective.learner.weighted(own)) for own in weights]
            found = np.array(self.pool.gather(score_fold, zip(stacks, subsets, self.folds)))
        self.points[size] = Point(*found.T)


def _grid(objective: Objective, subsets: Sequence[list[int]]) -> np.ndarray:
    """The weights to choose among. With no columns, all are alike."""
    return mixtures(len(objective.learner.members()), _WEIGHT_STEPS)[: None if all(subsets) else 1]


def stack_weights(
    pool: Pool, objective: Objective, subsets: Sequence[list[int]], folds: Sequence[Fold]
) -> tuple[list[np.ndarray], np.ndarray]:
    """For each fold as the other folds choose them, and as all do."""
    if len(grid := _grid(objective, subsets)) == 1:
        return [grid[0]] * len(folds), grid[0]
    losses = pool.gather(_mixture_losses, ((objective, grid, *each) for each in zip(subsets, folds)))
    return _chosen_weights(grid, np.array(losses), folds)


def _chosen_weights(grid: np.ndarray, losses: np.ndarray, folds: Sequence[Fold]) -> tuple[list[np.ndarray], np.ndarray]:
    def chosen_by(choosers: list[int]) -> np.ndarray:
        return grid[best_mixture(grid, losses[choosers].sum(axis=0), sum(len(folds[at][1]) for at in choosers))]

    return [chosen_by(others(fold, len(folds))) for fold in range(len(folds))], chosen_by(list(range(len(folds))))


def _mixture_losses(
    data: Dataset, objective: Objective, grid: np.ndarray, columns: list[int], fold: Fold
) -> np.ndarray:
    outcome = attempt(lambda: (0.0, objective.learner.mixture_losses(tamed(data), grid, columns, fold)), objective)
    return np.full(len(grid), np.nan) if isinstance(outcome, Failure) else outcome[1]


def score_fold(data: Dataset, objective: Objective, columns: list[int], fold: Fold) -> tuple[float, float]:
    """The score, and the loss as a share of that with no columns. NaN if the fit fails: the trials will report why.

    How many columns matter is part of their ranking, so one wild target must not decide it.
    """
    data = tamed(data)

    def fit() -> tuple[float, float]:
        predictions = objective.predictions(data, columns, {}, fold)
        return objective.scoring(predictions, data, fold[1]), loss_shares(data, predictions, fold).mean()

    outcome = attempt(fit, objective)
    return (np.nan, np.nan) if isinstance(outcome, Failure) else outcome


def prefix(space: SearchSpace, order: list[int], size: int) -> list[int]:
    """The columns of the first switches of `order`, or as near to them as the limits allow."""
    mask = sum(1 << switch for switch in order[:size])
    for others_too in ((), range(len(space))):
        if space.allows(space.on(mask)):
            break
        mask = space.nearest_allowed(order[:size], dict.fromkeys([*order, *others_too]))
    return space.positions(mask)
