"""Which columns outside a subset say what one inside it says, beyond what the rest of the subset says already."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.plugin.search_space import SearchSpace, bits_of
from optsel.relevance.association import NEAR_COPY, even_and_own
from optsel.relevance.terms import standardised

CLOSE_COPY = 0.95
# The partial correlation that makes the likeliest outsider worth a trial, and a second one. Close copies always are.
_WORTH_A_TRIAL, _MOST_TRIALS = (0.35, 0.6), 3
_MOST_ROWS, _MOST_OUTSIDERS, _FEW_VALUES, _RIDGE = 2000, 500, 12, 1e-5


@dataclass(frozen=True)
class Likeness:
    """Correlations, by switch inside the subset and then by any switch. `blocks` stand for unrelated columns."""

    partial: dict[int, np.ndarray]
    plain: dict[int, np.ndarray]
    blocks: frozenset[int] = frozenset()

    def marginal(self, i: int, other: int) -> float:
        return float(self.plain[i][other])

    def is_nearest_copy(self, i: int, other: int) -> bool:
        return bool(self.plain[i][other] >= max(NEAR_COPY, np.delete(self.plain[i], i).max()))

    def has_copy(self, i: int) -> bool:
        return bool(np.delete(self.plain[i], i).max(initial=0) >= CLOSE_COPY)

    def outsiders(self, i: int, most: int) -> list[int]:
        order = np.argsort(-(self.partial[i] + (self.plain[i] >= CLOSE_COPY)), kind="stable").tolist()
        return [other for other in order if other not in self.partial and other not in self.blocks][:most]

    def likely_stand_ins(self, i: int) -> list[int]:
        bars = (*_WORTH_A_TRIAL, *[np.inf] * _MOST_TRIALS)
        found = zip(self.outsiders(i, _MOST_TRIALS), bars)
        return [other for other, bar in found if self.partial[i][other] >= bar or self.plain[i][other] >= CLOSE_COPY]


def likeness_to(
    data: Dataset, rows: np.ndarray, space: SearchSpace, mask: int, order: Sequence[int], seed: int
) -> Likeness:
    """`order` holds columns, the most promising first."""
    inside = space.positions(mask)
    columns = list(dict.fromkeys([*inside, *order[:_MOST_OUTSIDERS]]))
    owner = np.array([space.switch_of.get(column, -1) for column in columns])
    partial, plain = ({i: np.zeros(len(space)) for i in bits_of(mask)} for _ in range(2))
    if not mask:
        return Likeness(partial, plain)
    rows, n_inside = stratified_sample(data, rows, _MOST_ROWS, seed), len(inside)
    codings, has_switch = _codings(data, rows, columns), owner >= 0
    # The inside columns in one coding meet the others in each.
    for first, second in product(codings, repeat=2):
        inner = first[:, :n_inside]
        along = (inner.T @ second).astype(float) / len(rows)
        precision = np.linalg.inv((inner.T @ inner).astype(float) / len(rows) + _RIDGE * np.eye(n_inside))
        slopes = precision @ along
        # What an inside column alone explains of another, against that and what none of them explains.
        own, unexplained = slopes**2 / precision.diagonal()[:, None], np.maximum(1 - (slopes * along).sum(axis=0), 0)
        for found, correlations in ((partial, np.sqrt(own / (own + unexplained + _RIDGE))), (plain, np.abs(along))):
            for at in np.flatnonzero(has_switch[:n_inside]):
                np.maximum.at(found[int(owner[at])], owner[has_switch], correlations[at, has_switch].round(4))
    return Likeness(partial, plain)


def _codings(data: Dataset, rows: np.ndarray, columns: list[int]) -> list[np.ndarray]:
    """As ranks, and on their own scale. A third makes a few values their mean outcome, which any recoding shares."""
    cells, is_category = data.table.cells(rows, columns), data.table.categorical[columns]
    (ranks, own), outcome = even_and_own(cells), data.target.rows(rows).outcome()
    outcome = outcome @ (1 / np.arange(1, outcome.shape[1] + 1))
    n_values = 1 + (np.diff(np.sort(ranks, axis=0), axis=0) > 0).sum(axis=0)
    has_few, by_outcome = is_category | ((n_values > 2) & (n_values <= _FEW_VALUES)), own.copy()
    for j in np.flatnonzero(has_few):
        _, codes, counts = np.unique(cells[:, j], return_inverse=True, return_counts=True)
        codes = np.unique(np.where(counts[codes] > 1, codes, -1), return_inverse=True)[1]  # One row's mean is its own.
        by_outcome[:, j] = standardised((np.bincount(codes, outcome) / np.bincount(codes))[codes])
    own[:, is_category] = ranks[:, is_category] = by_outcome[:, is_category]
    return [ranks, own, by_outcome] if (has_few & ~is_category).any() else [ranks, own]
