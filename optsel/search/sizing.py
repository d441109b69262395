"""One rule for the size: the held-out loss, plus a price for each doubling of the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from optsel.plugin.equivalence import Rule

# What doubling the columns must gain, as a share of the loss with no columns. It follows the noise of a loss, which
# falls with the root of the rows. studies/ablations.py shows what other prices do.
_PRICE, _ROWS = 0.014, 1000
# Each column also uses up rows, as in Akaike's criterion: one for every so many rows costs a further doubling.
_ROWS_PER_COLUMN = 5


@dataclass(frozen=True)
class Point:
    """One size, by fold: the score, and the loss as a share of that with no columns."""

    scores: np.ndarray
    losses: np.ndarray


@dataclass(frozen=True)
class Sizing:
    """`span` is the distance from a model with no columns to a perfect one, in the metric's units, if known.

    `trusts_loss` gives the smooth loss a say beside the metric.
    """

    rule: Rule
    span: float | None
    n_rows: int
    trusts_loss: bool
    price_share: float = 1.0

    @property
    def price(self) -> float:
        """As a share of the span. The user's own tolerance replaces it."""
        return self.price_share * _PRICE / np.sqrt(1 + self.n_rows / _ROWS) if self.rule.tolerance == "auto" else 0.0

    def unit(self, scores: Sequence[float] | np.ndarray) -> float:
        return self.span or abs(float(np.nan_to_num(np.fmax.reduce(scores)))) or 1.0

    def merit(self, scores: Any, losses: Any, unit: float) -> Any:
        """In the metric's units. The smooth loss steadies a metric that ranks, even one that is perfect."""
        is_known = np.isfinite(losses) | ~np.isfinite(scores)
        return (scores - unit * losses) / 2 if self.trusts_loss and np.all(is_known) else scores

    def best_size(self, curve: Mapping[int, Point], folds: Sequence[int] | slice = slice(None)) -> int:
        """As these folds choose. Under the user's own tolerance, the smallest that comes within it of the best."""
        sizes = np.array(sorted(curve))
        scores = np.array([curve[size].scores[folds].mean() for size in sorted(curve)])
        losses = np.array([curve[size].losses[folds].mean() for size in sorted(curve)])
        if self.rule.tolerance != "auto":
            scores = np.nan_to_num(scores, nan=-np.inf)
            return int(sizes[np.argmax(scores >= scores.max() - self.rule.stated_tolerance(scores.max()))])
        unit = self.unit(scores)
        doublings = np.log2(np.maximum(sizes, 1 / 2)) + _ROWS_PER_COLUMN * sizes / self.n_rows
        costs = self.price * doublings - self.merit(scores, losses, unit) / unit
        return int(sizes[np.nan_to_num(costs, nan=np.inf).argmin()])
