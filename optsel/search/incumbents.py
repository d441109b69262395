"""Starting from an earlier selection: its columns stay unless these rows speak clearly against them."""

import contextlib
import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.names import listed, positions
from optsel.data.splits import Fold
from optsel.models.objective import Objective
from optsel.parallel.pools import Pool
from optsel.parallel.threads import OutOfTime, TimedExecutor
from optsel.plugin.equivalence import CLEAR_ERRORS, mean_and_error
from optsel.plugin.search_space import SearchSpace
from optsel.relevance.association import association_z, by_association
from optsel.saved.frozen_model import Model, load
from optsel.search.curve import prefix, score_fold, stack_weights
from optsel.search.examining.contrasts import PairedFits, Run
from optsel.search.ranking.order import merged_order, rank_fold
from optsel.search.sizing import Sizing
from optsel.store.schema import Curve

# Noise passes each of these about once in a thousand times.
_STRONG_Z, _CLEAR_LOSS = 3.3, 3.0
_LEAST_LOSS = 0.001  # Of the loss with no columns. A model that hardly moves can differ clearly, by nothing.
_LEANED_ON = 0.5  # Of the largest effect.
_NEWCOMERS = (1, 3, 8)
_LEAST_GAIN = 0.004  # For newcomers, as a share of the way from chance to perfect.


@dataclass(frozen=True)
class Incumbents:
    """`weak` are those whose evidence was weak when they were chosen, so that weak evidence now is no news."""

    columns: tuple[str, ...]
    weak: tuple[str, ...] = ()

    @classmethod
    def of(cls, start: Any) -> Incumbents:
        """From names, a fitted search, a model, or the path of a saved one."""
        start = load(start) if isinstance(start, str | os.PathLike) else getattr(start, "model_", start)
        if isinstance(start, Model):
            return cls(tuple(start.columns), tuple(start.weak))
        if not hasattr(start, "__len__") or not len(start):
            raise ValueError(f"start_from must be column names, a fitted search or a saved model, not {start!r}.")
        return cls(tuple(sorted(map(str, start)) if isinstance(start, set | frozenset) else map(str, start)))

    def positions(self, names: tuple[str, ...], warn: bool = False) -> list[int]:
        known = set(names)
        found = [name for name in self.columns if name in known or (name.isdecimal() and f"x{name}" in known)]
        if warn and found and (gone := [name for name in self.columns if name not in found]):
            warnings.warn(f"The table lacks {listed(gone)} of start_from, so the search goes on without.", stacklevel=3)
        return positions(found or self.columns, names, "start_from")


def weak_columns(data: Dataset, columns: list[int], effects: pd.Series, seed: int) -> list[str]:
    """Those that add little, and alone follow the target so little that another sample might show nothing."""
    names, z = data.table.names, association_z(data, np.arange(data.n_rows), columns, seed)
    leaned_on = effects.index[effects > _LEANED_ON * effects.max()]
    return [names[j] for j, own in zip(columns, z) if own < _STRONG_Z + 2 and names[j] not in leaned_on]


@dataclass(frozen=True)
class Challenge:
    """`rows` are those that rankings may read."""

    pool: Pool
    folds: list[Fold]
    rows: np.ndarray
    space: SearchSpace
    sizing: Sizing
    clock: TimedExecutor

    def curve(
        self, start: Incumbents, objective: Objective, columns: list[int], report: pd.DataFrame | None
    ) -> Curve | None:
        """None if nothing is left to start from."""
        names, space, seed = self.pool.data.table.names, self.space, objective.learner.seed
        held = self.pool.run(by_association, self.rows, start.positions(names), seed)
        order = space.switches_of(held)
        score, weights = np.nan, None
        newcomers: list[int] = []
        with contextlib.suppress(OutOfTime):  # What has been settled by then stands.
            self.clock.check()
            subsets = [prefix(space, order, len(order))] * len(self.folds)
            weights = stack_weights(self.pool, objective, subsets, self.folds)[1]
            objective = replace(objective, learner=objective.learner.weighted(weights))
            excused = set(space.switches_of(j for j in held if names[j] in start.weak))
            stale = self._stale(objective, order, excused, report)
            if len(stale) == len(order):
                return None
            order = [i for i in order if i not in stale]
            newcomers, score = self._newcomers(objective, order, columns)
        pick = prefix(space, [*newcomers, *order], len(newcomers) + len(order))
        return Curve(
            families=objective.learner.stored(),
            weights=None if weights is None else weights[weights > 0].tolist(),
            scores=[] if np.isnan(score) else [[len(pick), score]],
            expected=np.nan,  # They may have been chosen on these very rows.
            price=0.0,
            seeds=[pick],
            sets_size=True,
            started_from=list(start.columns),
        )

    def _stale(
        self, objective: Objective, order: list[int], excused: set[int], report: pd.DataFrame | None
    ) -> set[int]:
        """Switches that show no sign of the target: not alone, and not by what is lost without them."""
        space, seed = self.space, objective.learner.seed
        columns = [j for i in order if i not in excused for j in space.members[i]]
        z = self.pool.run(association_z, self.rows, columns, seed)
        is_rejected = (
            np.zeros(len(space.columns), bool) if report is None else report["status"].to_numpy() == "rejected"
        )
        strong = space.switches_of(j for j, own in zip(columns, z) if own > _STRONG_Z and not is_rejected[j])
        suspects = [i for i in order if i not in excused and i not in strong]
        if not suspects:
            return set()
        mask = sum(1 << i for i in order)
        whole, *drops = (Run(space.positions(own)) for own in (mask, *(mask & ~(1 << i) for i in suspects)))
        fits = PairedFits(self.pool, objective, {}, self.folds, self.clock, stops_early=False)
        fits.run([whole, *drops])
        self.clock.check()
        worked = [(i, run) for i, run in zip(suspects, drops) if run.scores and whole.scores and not run.failure]
        return {i for i, run in worked if not fits.contrast(run, whole).exceeds(_LEAST_LOSS, _CLEAR_LOSS)}

    def _newcomers(self, objective: Objective, order: list[int], columns: list[int]) -> tuple[list[int], float]:
        """Other switches, if the best of them by each fold's own rows clearly add on its other rows; and the score."""
        space, held = self.space, self.space.positions(sum(1 << i for i in order))
        outside = sorted(set(columns).difference(held))
        ranked = self.pool.gather(rank_fold, ((fold, outside, held, objective.learner) for fold in self.folds))
        votes, orders = zip(*ranked)
        by_fold = [space.switches_of(own) for own in orders]

        def results(count: int) -> np.ndarray:
            self.clock.check()
            subsets = (prefix(space, [*new[:count], *order], len(new[:count]) + len(order)) for new in by_fold)
            fits = self.pool.gather(score_fold, ((objective, *each) for each in zip(subsets, self.folds)))
            return np.array([score for score, _ in fits])

        best, scores = 0, results(0)
        span = self.sizing.unit([scores.mean()])
        for count in [count for count in _NEWCOMERS if count < 3 * max(map(len, by_fold))]:
            gain, error = mean_and_error((tried := results(count)) - scores, len(self.folds))
            if gain > max(CLEAR_ERRORS * error, _LEAST_GAIN * span * np.sqrt(count - best)):
                best, scores = count, tried
            elif best < count // 2:
                break
        final = self.pool.run(merged_order, self.rows, np.mean(votes, axis=0), held, objective.learner) if best else []
        return space.switches_of(final)[:best], float(scores.mean())
