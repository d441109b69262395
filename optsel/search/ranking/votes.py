"""What each column is worth, on a fold's training rows alone: by its SHAP values in trees, and to a ridge model."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models import Learner
from optsel.models.families.fold_view import view_of
from optsel.relevance.association import by_association
from optsel.search.ranking.pairs import paired_columns

_MOST_VOTED = 600  # This bounds the work. They are the best by the filter's two scans, of single columns and of pairs.
_KEPT_EACH_ROUND, _LAST_ROUND = 1 / 3, 12


def votes(data: Dataset, fold: Fold, columns: list[int], given: list[int], learner: Learner) -> np.ndarray:
    """A share for every column of the table, above 0 for `columns`. The weaker ones leave, and the rest vote again."""
    view, shares = view_of(data, fold, learner.balance), np.zeros(len(data.table.names))
    order = by_association(data, fold[0], columns, learner.seed)
    shares[order] = np.finfo(float).eps / np.arange(1, len(order) + 1)  # Those that no model sees keep this order.
    paired = paired_columns(data, fold[0], order, learner.seed) if len(order) > _LAST_ROUND else []
    alive = np.array(list(dict.fromkeys([*paired, *order]))[:_MOST_VOTED], int)
    voters = learner.voters()
    while len(alive) > 1:
        seen = [*alive.tolist(), *given]
        found = np.sum([_ballot(voter.importance(view, seen)[: len(alive)]) for voter in voters], axis=0)
        shares[alive] += found
        if len(alive) <= _LAST_ROUND:
            break
        # Trees see a pair only among few other columns.
        is_paired = np.isin(alive, paired[: _LAST_ROUND // 2])
        alive = alive[np.lexsort((-found, ~is_paired))[: max(_LAST_ROUND, int(len(alive) * _KEPT_EACH_ROUND))]]
    return shares / (shares.sum() or 1)


def _ballot(importance: np.ndarray) -> np.ndarray:
    """Shares that sum to 1. A model lends every column some weight, so what is near the median counts for less."""
    tiny = np.finfo(float).tiny
    beyond = importance * (importance / (importance + np.median(importance) + tiny))
    return np.asarray(beyond / (beyond.sum() + tiny))
