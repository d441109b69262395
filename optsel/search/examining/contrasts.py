"""Other subsets against the chosen one, on the loss of each row, which is far tighter than a few fold scores."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold, independent_parts
from optsel.models.objective import Failure, Objective, attempt
from optsel.models.scoring import no_column_predictions
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.equivalence import CLEAR_ERRORS
from optsel.structure.wild import tamed
from optsel.targets.predictions import Predictions

# A comparison may end early once it has this many rows and independent parts, and does end with ample rows.
_FEWEST_ROWS, _FEWEST_PARTS, _AMPLE_ROWS = 300, 25, 12_000
SETTLED_ERRORS = 3.5  # Enough to end a comparison that is looked at again and again.
# The noise of refitting is read off this many twins of a fit, each of which lacks one training row in so many.
_TWINS, _ROWS_PER_LEFT_OUT = 4, 50


@dataclass(eq=False)
class Run:
    """One subset on the first folds. `losses` holds, for each fold, the sum over each independent part of its rows."""

    columns: list[int]
    scores: list[float] = field(default_factory=list)
    losses: list[np.ndarray] = field(default_factory=list)
    failure: Failure | None = None


@dataclass(frozen=True)
class Contrast:
    """What one subset loses against another, as a share of the loss with no columns. `gap` is in the metric's units."""

    loss: float
    error: float
    gap: float = np.nan
    is_at_top: bool = False  # Whether it comes from the ladder's largest sample.

    @classmethod
    def of(cls, lost: np.ndarray, chance: np.ndarray, inflation: float = 1.0) -> Contrast:
        """From sums over independent parts of the rows. `inflation` multiplies the variance."""
        chance = chance + np.finfo(float).tiny
        loss = lost.sum() / chance.sum()
        variance = np.square((lost - loss * chance) / chance.sum()).sum() * len(lost) / max(len(lost) - 1, 1)
        return cls(float(loss), float(np.sqrt(variance * inflation)) if len(lost) > 1 else np.inf)

    def overrules(self, closer: Contrast) -> bool:
        """Whether a refit clearly loses more than the ladder's smoother model could see."""
        return self.exceeds(closer.loss, CLEAR_ERRORS)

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
        self._chance = [losses_by_part(data, no_column_predictions(data, fold), fold[1]) for fold in folds]
        self._n_rows = np.cumsum([len(test) for _, test in folds])
        # Repeated folds validate the same rows again, which adds no evidence.
        self._n_distinct = len(np.unique(np.concatenate([test for _, test in folds])))
        enough = (self._n_rows >= _FEWEST_ROWS) & (np.cumsum(list(map(len, self._chance))) >= _FEWEST_PARTS)
        self._may_end = enough & stops_early & (data.time is None)  # In time, the first folds are the least typical.
        self._n_run = 1 + min(np.flatnonzero(self._may_end & (self._n_rows >= _AMPLE_ROWS)), default=len(folds) - 1)
        self._refit_variance: float | None = None

    def run(self, runs: Sequence[Run], is_decided: Callable[[Run], bool] = lambda run: False) -> None:
        def job(step: tuple[Run, int]) -> tuple[Any, ...]:
            return _fit, self._objective, step[0].columns, self._params, self.folds[step[1]]

        with Lookahead(self._pool, job) as fits:
            for number in range(len(self.folds)):
                fits.start((run, number) for run in runs)
                for run in runs:
                    started = time.monotonic()
                    if self.is_late or self._clock.seconds_left < self._seconds_per_fit:
                        self.is_late = True
                        return
                    likely = ((other, later) for later in range(number + 1, self._n_run) for other in runs)
                    if isinstance(outcome := fits.take((run, number), likely), Failure):
                        run.failure = outcome
                    else:
                        run.scores.append(outcome[0])
                        run.losses.append(outcome[1])
                    self._seconds_per_fit = max(time.monotonic() - started, self._seconds_per_fit / 2)
                if number + 1 == self._n_run:
                    return
                runs = [run for run in runs if run.failure is None and not (self._may_end[number] and is_decided(run))]

    def measure_refit_noise(self, reference: Run) -> None:
        """Trees move with any change to their input, whatever the rows. Among few rows, the rows' noise hides that."""
        train, test = self.folds[0]
        if self._refit_variance is not None or len(test) < _FEWEST_ROWS or not reference.losses or self.is_late:
            return
        twins = [(np.delete(train, slice(twin, None, _ROWS_PER_LEFT_OUT)), test) for twin in range(_TWINS)]
        fits = self._pool.gather(_fit, ((self._objective, reference.columns, self._params, fold) for fold in twins))
        losses = [fit[1] for fit in fits if not isinstance(fit, Failure)]
        moves = [Contrast.of(own - reference.losses[0], self._chance[0]) for own in losses]
        # So few twins may all lie close by luck. Two fewer in the divisor allow for that, as in Student's variance.
        self._refit_variance = max(0.0, sum(move.loss**2 - move.error**2 for move in moves) / (_TWINS - 2))

    def contrast(self, run: Run, reference: Run) -> Contrast:
        """On the folds that both ran."""
        differences = [own - other for own, other in zip(run.losses, reference.losses)]
        n_folds = len(differences)
        repeats = max(1, self._n_rows[n_folds - 1] / self._n_distinct)
        found = Contrast.of(np.concatenate(differences), np.concatenate(self._chance[:n_folds]), repeats)
        return replace(found, error=float(np.sqrt(found.error**2 + (self._refit_variance or 0) / n_folds)))


def _fit(
    data: Dataset, objective: Objective, columns: list[int], params: Mapping[str, Any], fold: Fold
) -> tuple[float, np.ndarray] | Failure:
    def fit() -> tuple[float, np.ndarray]:
        predictions = objective.predictions(data, columns, params, fold)
        score = objective.scoring(predictions, data, fold[1])
        if (steady := tamed(data)) is not data:  # What a column does is part of the ranking, unlike a trial's score.
            predictions = objective.predictions(steady, columns, params, fold)
        return score, losses_by_part(steady, predictions, fold[1])

    return attempt(fit, objective)


def losses_by_part(data: Dataset, predictions: Predictions, rows: np.ndarray) -> np.ndarray:
    losses = data.target.rows(rows).row_losses(predictions)
    return np.bincount(independent_parts(data, rows), losses if data.weight is None else losses * data.weight[rows])
