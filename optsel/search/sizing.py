"""Reading the curve: what a column must gain to be worth keeping, and so which contender and size win.

`results` maps a size to an array of contenders by folds by (score, loss).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from optsel.plugin.equivalence import Rule, mean_and_error

type Results = Mapping[int, np.ndarray]

# What e times as many columns must gain near the usual size, as a share of the way from chance to perfect.
# It follows the noise of a score, which falls with the root of the rows, within these bounds.
_PRICE, _LEAST_PRICE, _MOST_PRICE = 0.28, 0.0065, 0.021
_USUAL_SIZE = 8
# The smooth loss steadies a metric that counts or ranks, and still tells models apart where that one is perfect.
_SHARE_OF_LOSS = 0.4
# A contender is judged by its few best sizes together, since one alone is often luck.
_SIZES_JUDGED = 4
# Two sizes are compared precisely if the standard error is below this. The larger then gives way if it wins by a hair.
# A noisier curve peaks early by chance, so up to the usual size, the smaller must win by errors beyond that.
_PRECISE, _HAIR, _NOISY_ERRORS = 0.01, 0.25, 2.0
_MOST_INDEPENDENT_FOLDS = 5
_GROWTH = 1.37


def next_size(size: int) -> int:
    return size + 1 if size < 4 else round(size * _GROWTH + 0.3)


@dataclass(frozen=True)
class Sizing:
    """`span` is the distance from a model with no columns to a perfect one, in the metric's units, if known."""

    rule: Rule
    span: float | None
    n_rows: int
    price_factor: float

    def merits(self, results: Results) -> np.ndarray:
        """Sizes, in order, by contenders. Higher is better, and a failure is lowest."""
        return np.asarray(self._merits_by_fold(results).mean(axis=2))

    def _merits_by_fold(self, results: Results) -> np.ndarray:
        sizes = np.array(sorted(results))
        scores, losses = np.moveaxis(np.array([results[size] for size in sorted(results)]), 3, 0)
        span = self._span(results)
        merits = scores / span
        if np.isfinite(losses[np.isfinite(scores)]).all():
            merits = (1 - _SHARE_OF_LOSS) * merits - _SHARE_OF_LOSS * losses
        merits = merits - self.price(results) / span * np.sqrt(sizes)[:, None, None]
        return np.asarray(np.where(np.isfinite(merits), merits, -np.inf))

    def _span(self, results: Results) -> float:
        if self.span:
            return self.span
        means = np.array([found[:, :, 0].mean(axis=1) for found in results.values()])
        return abs(float(np.nan_to_num(np.fmax.reduce(means, axis=None)))) or 1.0

    def price(self, results: Results) -> float:
        """In the metric's units, for each unit of the root of the size. The user's own tolerance replaces it."""
        if self.rule.tolerance != "auto":
            return 0.0
        share = self.price_factor * np.clip(_PRICE / np.sqrt(self.n_rows), _LEAST_PRICE, _MOST_PRICE)
        return float(2 * share / np.sqrt(_USUAL_SIZE) * self._span(results))

    def best_contender(self, results: Results) -> int:
        return _best_contender(self.merits(results))

    def best_size(self, results: Results) -> int:
        """For one contender. Under the user's own tolerance, the smallest size that comes within it of the best."""
        sizes = np.array(sorted(results))
        if self.rule.tolerance != "auto":
            scores = np.nan_to_num([results[size][0, :, 0].mean() for size in sorted(results)], nan=-np.inf)
            return int(sizes[np.argmax(scores >= scores.max() - self.rule.stated_tolerance(scores.max()))])
        merits = self._merits_by_fold(results)[:, 0]
        best, worked = merits.mean(axis=1).argmax(), np.isfinite(merits).all(axis=1)
        gap, error = mean_and_error(merits[best] - np.where(worked[:, None], merits, np.nan), _MOST_INDEPENDENT_FOLDS)
        too_noisy = (sizes > sizes[best]) & (sizes <= _USUAL_SIZE + 1) & (gap <= _NOISY_ERRORS * (error - _PRECISE))
        if too_noisy.any():
            return int(sizes[too_noisy].max())
        return int(sizes[np.argmax(gap <= _HAIR * error * (error < _PRECISE))])

    def luck_of_choosing(self, results: Results) -> float:
        """How much the chosen point's score owes to being the best of many: choose without a fold, and score on it."""
        merits = self._merits_by_fold(results)
        scores, n_folds = np.array([results[size][:, :, 0] for size in sorted(results)]), merits.shape[2]
        if n_folds < 2:
            return 0.0

        def point(folds: np.ndarray) -> tuple[int, int]:
            mean = merits[:, :, folds].mean(axis=2)
            contender = _best_contender(mean)
            return int(mean[:, contender].argmax()), contender

        every = np.arange(n_folds)
        unseen = [scores[point(np.delete(every, fold))][fold] for fold in every]
        return float(max(0.0, np.nan_to_num(scores[point(every)].mean() - np.mean(unseen))))


def _best_contender(merits: np.ndarray) -> int:
    best_sizes = np.sort(merits, axis=0)[-min(_SIZES_JUDGED, 1 + len(merits) // 2) :]
    standing = best_sizes.mean(axis=0)
    return int((standing if np.isfinite(standing).any() else best_sizes[-1]).argmax())
