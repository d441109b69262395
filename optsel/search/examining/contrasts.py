"""Other subsets against the chosen one, on the loss of each row, which is far tighter than a few fold scores."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold, independent_parts
from optsel.models.objective import Failure, Objective, attempt
from optsel.models.scoring import no_column_predictions
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.structure.wild import tamed
from optsel.targets.predictions import Predictions

# A comparison may end early once it has this many rows and independent parts, and does end with ample rows.
_FEWEST_ROWS, _FEWEST_PARTS, _AMPLE_ROWS = 300, 25, 12_000


@dataclass(eq=False)
class Run:
    """One subset on the first folds. `losses` holds, for each fold, the sum over each independent part of its rows."""

    columns: list[int]
    scores: list[float] = field(default_factory=list)
    losses: list[np.ndarray] = field(default_factory=list)
    failure: Failure | None = None


@dataclass(frozen=True)
class Contrast:
    """What one subset loses against another, as a share of the loss with no columns."""

    loss: float
    error: float

    def exceeds(self, bound: float, errors: float) -> bool:
        return self.loss - errors * self.error > bound

    def is_within(self, bound: float, errors: float) -> bool:
        return self.loss + errors * self.error <= bound


class PairedFits:
    """Fits subsets fold by fold. Past the deadline it fits nothing more, and `is_late`."""

    def __init__(
        self,
        pool: Pool,
        objective: Objective,
        params: Mapping[str, Any],
        folds: Sequence[Fold],
        clock: TimedExecutor,
        stops_early: bool,
        seconds_per_fit: float = 0.0,
    ) -> None:
        self._pool, self._objective, self._params, self.folds, self._clock = pool, objective, params, folds, clock
        self._seconds_per_fit, self.is_late = seconds_per_fit, False
        data = tamed(pool.data)
        self._chance = [_by_part(data, no_column_predictions(data, fold), fold[1]) for fold in folds]
        self._n_rows = np.cumsum([len(test) for _, test in folds])
        # Repeated folds validate the same rows again, which adds no evidence.
        self._n_distinct = len(np.unique(np.concatenate([test for _, test in folds])))
        enough = (self._n_rows >= _FEWEST_ROWS) & (np.cumsum(list(map(len, self._chance))) >= _FEWEST_PARTS)
        self._may_end = enough & stops_early & (data.time is None)  # In time, the first folds are the least typical.

    def run(self, runs: Sequence[Run], is_decided: Callable[[Run], bool] = lambda run: False) -> None:
        for number, fold in enumerate(self.folds):
            slots = self._pool.slots()
            for batch in batched(runs, slots):
                started = time.monotonic()
                if self.is_late or self._clock.seconds_left < self._seconds_per_fit:
                    self.is_late = True
                    return
                fits = [self._pool.submit(_fit, self._objective, run.columns, self._params, fold) for run in batch]
                for run, outcome in zip(batch, (fit.result() for fit in fits)):
                    if isinstance(outcome, Failure):
                        run.failure = outcome
                    else:
                        run.scores.append(outcome[0])
                        run.losses.append(outcome[1])
                self._seconds_per_fit = max(time.monotonic() - started, self._seconds_per_fit / 2)
            if self._may_end[number] and self._n_rows[number] >= _AMPLE_ROWS:
                return
            runs = [run for run in runs if run.failure is None and not (self._may_end[number] and is_decided(run))]

    def contrast(self, run: Run, reference: Run) -> Contrast:
        """On the folds that both ran."""
        differences = [own - other for own, other in zip(run.losses, reference.losses)]
        n_folds, parts = len(differences), np.concatenate(differences)
        chance = np.concatenate(self._chance[:n_folds]) + np.finfo(float).tiny
        loss, repeats = parts.sum() / chance.sum(), max(1, self._n_rows[n_folds - 1] / self._n_distinct)
        variance = np.square((parts - loss * chance) / chance.sum()).sum() * len(parts) / max(len(parts) - 1, 1)
        return Contrast(float(loss), float(np.sqrt(variance * repeats)) if len(parts) > 1 else np.inf)


def _fit(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> tuple[float, np.ndarray] | Failure:
    def fit() -> tuple[float, np.ndarray]:
        predictions = objective.predictions(data, columns, params, fold)
        score = objective.scoring(predictions, data, fold[1])
        if (steady := tamed(data)) is not data:  # What a column does is part of the ranking, unlike a trial's score.
            predictions = objective.predictions(steady, columns, params, fold)
        return score, _by_part(steady, predictions, fold[1])

    return attempt(fit, objective)


def _by_part(data: Dataset, predictions: Predictions, rows: np.ndarray) -> np.ndarray:
    losses = data.target.rows(rows).row_losses(predictions)
    return np.bincount(independent_parts(data, rows), losses if data.weight is None else losses * data.weight[rows])
