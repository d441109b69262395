"""A date's calendar, or a text's words, as one number that the filter can test like any column.

The rows are cut into blocks, and each block is scored by a model of the blocks before it. A row's score then owes
nothing to its own outcome, nor to one that it is later used to predict, so noise scores no better than its shadows.
Scores from all other folds would: each pair of rows would count twice.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtr
from sklearn.preprocessing import OneHotEncoder

from optsel.data.dataset import Dataset
from optsel.data.table import Table
from optsel.models.terms.cycles import Cycles
from optsel.models.terms.words import Words, word_effects

_BLOCKS = 10


@dataclass(frozen=True)
class ForwardScores:
    """`values` is rows by the table's `columns`, and `block` numbers each row's."""

    columns: list[int]
    values: np.ndarray
    block: np.ndarray

    @classmethod
    def of(cls, data: Dataset, tested: np.ndarray, seed: int) -> ForwardScores:
        columns = sorted(set(data.table.encoding.dates_and_texts).intersection(tested.tolist()))
        values = np.zeros((data.n_rows, len(columns)))
        if not columns:
            return cls(columns, values, np.zeros(0, int))
        block, outcome = _blocks(data, seed), _one_mix(data.target.scanned().outcome())[:, None]
        weight = data.target.exposed(data.weight)
        for own, column in zip(values.T, columns):
            features = _features(data.table, column)
            for number in range(1, block.max() + 1):
                own[block == number] = (
                    features[block == number] @ word_effects(features, outcome, weight, block < number)[:, 0]
                )
        return cls(columns, values, block)

    def p_value(self, at: int, outcome: np.ndarray) -> float:
        """Student's test that a score goes with the outcome inside block after block.

        In a series a shadow is the same column at a later time, and a week later it has the same weekdays.
        """
        own, y = self.values[:, at], _one_mix(outcome)
        parts = [self.block == number for number in np.unique(self.block)[1:]]
        sums = np.array(
            [(own[part] - own[part].mean()) @ (y[part] - y[part].mean()) / (own[part].std() or 1) for part in parts]
        )
        if len(sums) < 3 or not sums.std():
            return 1.0
        return float(stdtr(len(sums) - 1, -sums.mean() / sums.std(ddof=1) * np.sqrt(len(sums))))


def _one_mix(outcome: np.ndarray) -> np.ndarray:
    return np.asarray(outcome @ np.cos(np.arange(outcome.shape[1])))


def _blocks(data: Dataset, seed: int) -> np.ndarray:
    """Of whole groups, or else of times."""
    if data.groups is None and data.time is not None:
        return np.asarray(data.time * _BLOCKS // (data.time.max() + 1))
    units = np.arange(data.n_rows) if data.groups is None else data.groups
    return np.asarray(np.random.default_rng(seed).permutation(units.max() + 1)[units] % _BLOCKS)


def _features(table: Table, column: int) -> sparse.csr_array:
    rows = np.arange(len(table.values))
    if table.kinds[column] == "text":
        return Words.common(table, column, rows).features(table, column, rows)
    cycles = Cycles.learn(table, column, rows)
    codes = cycles.apply(table, column, rows)[:, [labels is not None for labels in cycles.labels]]
    return sparse.csr_array(OneHotEncoder().fit_transform(codes) if codes.size else codes)
