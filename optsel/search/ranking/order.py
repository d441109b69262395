"""From votes to an order. Votes say what a column is worth; the order also asks what it adds to those before it."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models import Learner
from optsel.models.families.fold_view import FoldView, view_of
from optsel.relevance.association import near_copies
from optsel.search.ranking.votes import votes
from optsel.structure.wild import tamed

_MOST_COMPARED, _MOST_STEPS = 300, 100  # These bound the work. Later columns go by their votes.
_ROUNDING = 1e-9


def rank_fold(
    data: Dataset, fold: Fold, columns: list[int], given: list[int], learner: Learner
) -> tuple[np.ndarray, list[int]]:
    """The votes and the order of `columns`, from the fold's training rows."""
    # It needs no validation rows. A few cost less than the curve gains by finding this fold's terms ready.
    data, fold = tamed(data), fold if 2 * len(fold[1]) <= len(fold[0]) else (fold[0], fold[1][:0])
    shares = votes(data, fold, columns, given, learner)
    return shares, ordered(data, fold, shares, given, learner)


def merged_order(data: Dataset, rows: np.ndarray, shares: np.ndarray, given: list[int], learner: Learner) -> list[int]:
    """From the folds' votes together, on all these rows."""
    return ordered(tamed(data), (rows, rows[:0]), shares, given, learner)


def ordered(data: Dataset, fold: Fold, shares: np.ndarray, given: list[int], learner: Learner) -> list[int]:
    """Every column that has a vote."""
    by_vote = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist()
    columns = by_vote[:_MOST_COMPARED]
    if len(columns) < 2:
        return by_vote
    view, copies = view_of(data, fold, learner.balance), near_copies(data, fold[0], columns, learner.seed)
    exact, robust = (_Remainders(view, columns, given, compress) for compress in (False, True))
    shares = _pooled(shares, columns, copies)
    order: list[int] = []
    is_open = np.ones(len(columns), bool)
    for _ in range(min(len(columns), _MOST_STEPS)):
        # The first columns must differ. Later, like ones average out each other's noise.
        claims = shares * robust.novelty() ** (1 / (1 + len(order))) * is_open
        # Both terms are shares of what is left: of the votes, and of the target's variance.
        merits = claims / (claims.sum() + np.finfo(float).tiny) + exact.gains()
        best = int(np.argmax(np.where(is_open, merits.round(9), -1)))
        order.append(columns[best])
        is_open[best] = False
        shares[np.isin(columns, copies.get(columns[best], []))] = 0  # A near copy comes only for what it adds.
        exact.take(best)
        robust.take(best)
    return list(dict.fromkeys([*order, *by_vote]))


def _pooled(shares: np.ndarray, columns: list[int], copies: dict[int, list[int]]) -> np.ndarray:
    """Near copies split a vote, so the first of them gets theirs too. `columns` go by vote."""
    pooled, counted = shares.copy(), set()
    for column in columns:
        if column not in counted:
            own = [other for other in copies.get(column, []) if other not in counted]
            pooled[column] += shares[own].sum()
            counted.update([column, *own])
    return np.asarray(pooled[columns])


class _Remainders:
    """Of the columns' terms and of the target, as least squares on the columns taken so far leaves them."""

    def __init__(self, view: FoldView, columns: list[int], given: list[int], compress: bool) -> None:
        by_column = view.terms_by_column([*columns, *given], compress)
        self._owner = np.repeat(np.arange(len(by_column)), list(map(len, by_column)))
        self._n_columns = len(columns)
        terms = np.concatenate(by_column)[:, : len(view.train)]
        outputs = view.outputs[0] / (np.abs(view.outputs[0]).max() or 1)
        if view.weight is not None:
            root = np.sqrt(view.weight)
            terms = (terms - (terms @ view.weight / len(root))[:, None]) * root
            outputs = outputs * root[:, None]
        self._freedom = len(outputs)
        self._covariance = terms @ terms.T / len(outputs)
        self._along = terms @ outputs / len(outputs)
        self._unexplained = float(np.square(outputs).mean(axis=0).sum())
        self._left = self._covariance.diagonal().copy()
        self._factors = np.zeros((0, len(terms)))
        self._variances = self._by_column(self._left) + _ROUNDING
        # The best of m useless columns explains 2 log m times what one does on average.
        self._luck = 2 * np.log(view.table.values.shape[1]) + self._by_column(np.ones(len(terms)))
        for at in range(len(columns), len(by_column)):
            self.take(at)

    def _by_column(self, by_term: np.ndarray) -> np.ndarray:
        return np.bincount(self._owner, by_term, self._n_columns)[: self._n_columns]

    def novelty(self) -> np.ndarray:
        """The share of each column's variance that is left."""
        return np.asarray((self._by_column(self._left).clip(0) + _ROUNDING) / self._variances)

    def gains(self) -> np.ndarray:
        """The share of what is left of the target that each column would explain, beyond luck."""
        if self._freedom < 2 or self._unexplained < _ROUNDING:
            return np.zeros(self._n_columns)
        by_term = np.square(self._along).sum(axis=1) / np.where(self._left > _ROUNDING, self._left, np.inf)
        return np.asarray((self._by_column(by_term) / self._unexplained - self._luck / self._freedom).clip(0, 1))

    def take(self, column: int) -> None:
        for term in np.flatnonzero(self._owner == column):
            if self._left[term] > _ROUNDING:
                root = np.sqrt(self._left[term])
                factor = (self._covariance[term] - self._factors[:, term] @ self._factors) / root
                explained = self._along[term] / root
                self._along = self._along - np.outer(factor, explained)
                self._unexplained -= float(explained @ explained)
                self._left = self._left - np.square(factor)
                self._factors = np.vstack([self._factors, factor])
                self._freedom -= 1
