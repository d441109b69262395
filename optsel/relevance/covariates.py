"""Taking what the given columns explain out of both the target and the other columns.

What is left of a column is then shadowed. A false finding needs both adjustments to miss in the same way.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from optsel.data.dataset import Dataset
from optsel.data.table import blocks
from optsel.parallel.threads import TimedExecutor
from optsel.relevance.dependence import block_means
from optsel.relevance.interactions import factors_of, with_products
from optsel.relevance.terms import Terms, make_terms, standardised

_ROWS_PER_TERM, _MOST_TERMS, _MOST_LEVELS = 4, 400, 100
_FEWEST_PIECES, _MOST_PIECES, _DEGREE = 2, 16, 3
_MOST_IN_PRODUCTS, _ROWS_PER_PRODUCT = 12, 12
_MOST_STEPS, _LEAST_STEP_Z, _MOST_BANDS, _ROWS_FOR_BANDS = 2, 2.5, 12, 2000
_COMMON_PARTS = 3
_NOTHING_LEFT = 1e-4  # As a share of a term's variance.


@dataclass(frozen=True)
class Covariates:
    """`basis` is orthonormal, and so to the levels of `absorbed`, a category that may have too many for a term each."""

    values: np.ndarray
    terms: Terms
    basis: np.ndarray
    absorbed: np.ndarray

    @classmethod
    def of(cls, data: Dataset, given: list[int], tested: Terms, executor: TimedExecutor) -> Covariates:
        values, n_rows = data.table.values[:, given], data.n_rows
        terms = make_terms(values, data.table.categorical[given], executor)
        n_levels = terms.n_bins * terms.categorical
        largest = int(n_levels.argmax()) if n_levels.max() > _MOST_LEVELS else None
        absorbed = np.zeros(n_rows, int) if largest is None else terms.bins[:, largest].astype(int)
        room = min(_MOST_TERMS, n_rows // _ROWS_PER_TERM)
        n_pieces = int(np.clip(min(n_rows ** (1 / 3) / 2, room / len(given) - _DEGREE), 0, _MOST_PIECES))
        parts = [terms.values]
        for j in range(len(given)):
            if j != largest and (n_pieces >= _FEWEST_PIECES or terms.categorical[j]):
                parts.append(_shapes(values[:, j], terms, j, n_pieces))
        numeric, lines = (
            np.flatnonzero(~terms.categorical)[:_MOST_IN_PRODUCTS],
            terms.values[:, :_MOST_IN_PRODUCTS].copy(),
        )
        for j in numeric[numeric < _MOST_IN_PRODUCTS].tolist():
            lines[:, j] = _on_own_scale(values[:, j])
        pairs = [pair for pair in combinations_with_replacement(range(lines.shape[1]), 2) if n_pieces >= _FEWEST_PIECES]
        first, second = np.array(pairs[: n_rows // _ROWS_PER_PRODUCT], int).reshape(-1, 2).T
        products = lines[:, first] * lines[:, second]
        parts += [lines, products]
        found = cls(values, terms, np.empty((n_rows, 0), np.float32), absorbed)._with(np.hstack(parts))
        if n_pieces < _FEWEST_PIECES:
            return found
        steps: list[np.ndarray] = []
        for _ in range(_MOST_STEPS):
            if not (more := found._steps(data, numeric)):
                break
            found, steps = found._with(np.column_stack(more)), steps + more
        outputs = np.hstack([data.target.outcome(), found._common_parts(tested)]).astype(np.float32)
        return with_products(found, factors_of(terms, lines, steps), products, outputs, cls.remainder, cls._with)

    def _common_parts(self, tested: Terms) -> np.ndarray:
        """What the tested columns still share. Echoes show a joint effect more clearly than a noisy target does."""
        left = self.remainder(tested.scores[:, :: 1 + tested.n_columns // _MOST_TERMS])
        return np.asarray(left @ np.linalg.eigh(left.T @ left)[1][:, -_COMMON_PARTS:])

    def seen_as(self, transform: Callable[[np.ndarray], np.ndarray]) -> Covariates:
        """For a response that is compared by its changes, or within groups."""
        none = replace(self, basis=self.basis[:, :0], absorbed=np.zeros_like(self.absorbed))
        return none._with(transform(self.basis))

    def _with(self, terms: np.ndarray) -> Covariates:
        design = self.remainder(standardised(terms.astype(np.float32))).astype(float)
        sizes, axes = np.linalg.eigh(design.T @ design)
        kept = np.flatnonzero(sizes > 1e-6 * len(design))[::-1][: max(0, len(design) // 2 - self.basis.shape[1])]
        added = design @ (axes[:, kept] / np.sqrt(sizes[kept]))
        return replace(self, basis=np.hstack([self.basis, added.astype(np.float32)]))

    def _steps(self, data: Dataset, columns: np.ndarray) -> list[np.ndarray]:
        """Marks of the rows past a threshold at which the target jumps, as at 65 years. A spline cannot follow that."""
        outcome, found, counts = data.target.outcome(), [], np.arange(1, data.n_rows)
        basis, left = self.basis, standardised(self.remainder(outcome))
        if data.time is not None:  # A drift blurs the threshold, but not the changes where a row crosses it.
            in_time = np.lexsort((data.time, data.time if data.groups is None else data.groups))
            local = self.seen_as(partial(_changes, in_time))
            left = standardised(local.remainder(_changes(in_time, outcome)))
            basis, left = _by_row(in_time, local.basis), _by_row(in_time, left)
        for j in columns:
            order = np.argsort(self.values[:, j], kind="stable")
            ordered, sizes = self.values[order, j], counts * (1 - counts / data.n_rows)
            if data.time is not None:
                sizes = -_by_row(in_time, np.sign(_changes(in_time, np.argsort(order))))[order[:-1]].cumsum()
            spread = np.maximum(1, sizes - np.square(basis[order[:-1]].cumsum(axis=0)).sum(axis=1))
            z = np.abs(left[order[:-1]].cumsum(axis=0)).max(axis=1) / np.sqrt(spread) * (ordered[1:] > ordered[:-1])
            found += [self.values[:, j] > ordered[z.argmax()]] if z.max() > _LEAST_STEP_Z else []
        return found

    def remainder(self, values: np.ndarray) -> np.ndarray:
        """Rows by parts."""
        values = values - block_means(values, self.absorbed)
        return np.asarray(values - self.basis @ (self.basis.T @ values))

    def adjusted(self, terms: Terms, values: np.ndarray) -> tuple[Terms, np.ndarray]:
        """The remainders of the terms of these columns, and which columns have none."""
        left, has_more = np.empty_like(terms.values), np.empty(len(terms.owner), bool)
        rows = slice(None, None, 1 + len(left) // _ROWS_FOR_BANDS)
        orders = np.argsort(self.values[rows, :_MOST_IN_PRODUCTS], axis=0).T
        is_band = np.concatenate(
            [_are_bands(values[rows, block], orders) for block in blocks(terms.n_columns, orders.shape[1])]
        )
        for block in blocks(len(terms.owner), len(left)):
            part = self.remainder(terms.values[:, block])
            has_more[block] = (part.var(axis=0) > _NOTHING_LEFT) & ~is_band[terms.owner[block]]
            left[:, block] = standardised(part * has_more[block])
        is_echo = np.bincount(terms.owner, has_more) == 0
        return replace(terms, values=left, bins=terms.bins * ~is_echo), is_echo


def _changes(order: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.diff(values[order], axis=0, prepend=values[order[:1]])


def _by_row(order: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The transpose of `_changes`."""
    return np.asarray(-np.diff(changes[1:], axis=0, prepend=0, append=0)[np.argsort(order)])


def _are_bands(values: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Which columns change only a few times along one given column, as an age group does."""

    def n_changes(order: np.ndarray) -> np.ndarray:
        filled = pd.DataFrame(values[order]).ffill().to_numpy()
        return np.asarray(((filled[1:] > filled[:-1]) | (filled[1:] < filled[:-1])).sum(axis=0))

    fewest = np.min(list(map(n_changes, orders)), axis=0)
    return np.asarray(
        (fewest <= _MOST_BANDS) & (5 * fewest < n_changes(np.random.default_rng(0).permutation(len(values))))
    )


def _shapes(column: np.ndarray, terms: Terms, j: int, n_pieces: int) -> np.ndarray:
    """A mark for each of a few values; else a cubic spline in the ranks."""
    codes = terms.bins[:, j] if terms.categorical[j] else np.unique(column, return_inverse=True)[1]
    if terms.categorical[j] or codes.max() <= n_pieces + 2 * _DEGREE:
        return np.asarray(codes[:, None] == np.arange(min(codes.max() + 1, _MOST_LEVELS)), np.float32)
    score = terms.scores[:, j].astype(float)
    inner = np.unique(np.append(np.quantile(score, np.linspace(0, 1, n_pieces + 1)), [score.min(), score.max()]))
    return np.asarray(BSpline.design_matrix(score, np.pad(inner, _DEGREE, "edge"), _DEGREE).toarray())


def _on_own_scale(column: np.ndarray) -> np.ndarray:
    finite = np.append(column[np.isfinite(column)], [0] * (not np.isfinite(column).any())).astype(float)
    filled = np.nan_to_num(column.astype(float), nan=np.median(finite), posinf=finite.max(), neginf=finite.min())
    return standardised(filled / (np.abs(finite).max() or 1))
