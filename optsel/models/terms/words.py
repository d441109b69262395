"""What a text's words say of the outcome, by ridge regression on their TF-IDF weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from optsel.data.table import Table
from optsel.data.texts import FEWEST_ROWS_WORDED

_PENALTY = 2.0  # On rows of length 1.
_FOLDS = 10
# Leading components, by which trees can tell kinds of text apart. More gained little, and each uses up rows.
_MOST_TOPICS, _ROWS_PER_TOPIC = 8, 200


@dataclass(frozen=True)
class Words:
    """`rarity` is each word's inverse document frequency. `effects` and `topics` are words by terms."""

    words: pd.Index
    rarity: np.ndarray
    effects: np.ndarray
    topics: np.ndarray

    @classmethod
    def learn(
        cls, table: Table, column: int, rows: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None
    ) -> tuple[Words, np.ndarray]:
        """Also the terms to train on. A row gets its score from the other folds: its own outcome would flatter it."""
        unfitted = cls.common(table, column, rows)
        features = unfitted.features(table, column, rows)
        scores = np.zeros(outputs.shape)
        folds = np.random.default_rng(0).permutation(len(rows)) % _FOLDS
        by_fold = [word_effects(features, outputs, weight, folds != fold) for fold in range(_FOLDS)]
        for fold, effects in enumerate(by_fold):
            scores[folds == fold] = features[folds == fold] @ effects
        words = cls(unfitted.words, unfitted.rarity, np.mean(by_fold, axis=0), _topics(features))
        return words, np.column_stack([scores, features @ words.topics, _lengths(table, column, rows)])

    @classmethod
    def common(cls, table: Table, column: int, rows: np.ndarray) -> Words:
        """The words that enough of these rows have, with no effects yet."""
        has, words = table.words(column, rows)
        n_rows = has.sum(axis=0, dtype=float)
        is_common = n_rows >= FEWEST_ROWS_WORDED
        return cls(words[is_common], 1 + np.log(len(rows) / n_rows[is_common]), np.empty((0, 0)), np.empty((0, 0)))

    @property
    def names(self) -> tuple[str, ...]:
        return (*["words"] * self.effects.shape[1], *["topics"] * self.topics.shape[1], "length")

    @property
    def labels(self) -> list[None]:
        return [None] * len(self.names)

    def features(self, table: Table, column: int, rows: np.ndarray) -> sparse.csr_array:
        """Rows by its own words."""
        has, words = table.words(column, rows)
        own = self.words.get_indexer(words)
        known = np.flatnonzero(own >= 0)
        to_own = sparse.csr_array((self.rarity[own[known]], (known, own[known])), (len(words), len(self.words)))
        features = has @ to_own
        return sparse.csr_array(normalize(features)) if features.nnz else features

    def apply(self, table: Table, column: int, rows: np.ndarray) -> np.ndarray:
        features = self.features(table, column, rows)
        return np.column_stack([features @ self.effects, features @ self.topics, _lengths(table, column, rows)])

    def strongest(self, count: int) -> list[str]:
        """A word counts by its effect and by how many rows have it."""
        sizes = np.abs(self.effects).sum(axis=1) * self.rarity * np.exp(-self.rarity / 2)
        by_size = self.words[np.argsort(-sizes, kind="stable")]
        return [word for word in by_size if word[0].isalnum()][:count]  # No fragment, and no mark.


def word_effects(
    features: sparse.csr_array, outputs: np.ndarray, weight: np.ndarray | None, rows: np.ndarray
) -> np.ndarray:
    """Features by outputs, from the rows of this mask."""
    if not (features.shape[1] and rows.any() and (weight is None or weight[rows].any())):
        return np.zeros((features.shape[1], outputs.shape[1]))
    unit = np.abs(outputs).max() or 1.0
    model = Ridge(_PENALTY, solver="sparse_cg", tol=1e-3)
    model.fit(features[rows], outputs[rows] / unit, None if weight is None else weight[rows])
    return np.asarray(unit * model.coef_.reshape(outputs.shape[1], -1).T)


def _topics(features: sparse.csr_array) -> np.ndarray:
    count = min(_MOST_TOPICS, features.shape[0] // _ROWS_PER_TOPIC, features.shape[1])
    return randomized_svd(features, count, n_iter=2, random_state=0)[2].T if count else np.empty((features.shape[1], 0))


def _lengths(table: Table, column: int, rows: np.ndarray) -> np.ndarray:
    """The logarithm of the number of different words and fragments."""
    return np.log1p(np.diff(table.words(column, rows).has.indptr))
