"""What each column is worth, on a fold's training rows alone: in trees by SHAP, to a ridge model, and by itself."""

from collections.abc import Sequence

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.models import Learner
from optsel.models.families.fold_view import view_of
from optsel.models.learner import Voter
from optsel.models.scoring import loss_shares
from optsel.relevance.association import by_association
from optsel.search.ranking.pairs import paired_columns

_FEWEST_ROWS = 12  # For a third of them to be a test.
MOST_VOTED = 600  # This bounds the work. They are the best by the filter's two scans, of single columns and of pairs.
_KEPT_EACH_ROUND, _LAST_ROUND = 1 / 3, 12


def votes(data: Dataset, fold: Fold, columns: list[int], given: list[int], learner: Learner) -> np.ndarray:
    """A share for every column of the table, above 0 for `columns`. The weaker ones leave, and the rest vote again."""
    view, voters = view_of(data, fold, learner.balance), learner.voters()
    order = by_association(data, fold[0], columns, learner.seed)
    paired = paired_columns(data, fold[0], order, learner.seed) if len(order) > _LAST_ROUND else []
    # No scan sees what the terms of a date, a text or an id tell.
    alive = np.array(
        list(dict.fromkeys([*sorted(view.expanded.intersection(columns)), *paired, *order]))[:MOST_VOTED], int
    )
    ballots = np.zeros((len(voters), len(data.table.names)))
    while len(alive) > 1:
        seen = [*alive.tolist(), *given]
        found = np.array([_ballot(voter.importance(view, seen)[: len(alive)]) for voter in voters])
        ballots[:, alive] += found
        if len(alive) <= _LAST_ROUND:
            break
        # Trees see a pair only among few other columns.
        is_paired = np.isin(alive, paired[: _LAST_ROUND // 2])
        n_kept = max(_LAST_ROUND, int(len(alive) * _KEPT_EACH_ROUND))
        alive = alive[np.lexsort((-found.sum(axis=0), ~is_paired))[:n_kept]]
    shares = _say(data, fold[0], voters, [*alive.tolist(), *given]) @ ballots
    shares[order] += np.finfo(float).eps / np.arange(1, len(order) + 1)  # Those that no model saw keep this order.
    return np.asarray(shares / (shares.sum() or 1))


def _say(data: Dataset, rows: np.ndarray, voters: Sequence[Voter], columns: list[int]) -> np.ndarray:
    """Each voter's weight, from how much it predicts of one third of these rows after a fit on the others."""
    if len(voters) == 1 or len(columns) < 2 or len(rows) < _FEWEST_ROWS:
        return np.ones(len(voters))
    is_tested = np.arange(len(rows)) % 3 == 0
    fold = rows[~is_tested], rows[is_tested]
    skills = np.array(
        [1 - loss_shares(data, voter.predictions(data, columns, {}, fold), fold).mean() for voter in voters]
    )
    noise = 1 / np.sqrt(len(fold[1]))  # Of a skill. Voters that differ by less count about alike.
    return np.asarray(np.square(np.nan_to_num(skills).clip(0) + noise))


def _ballot(importance: np.ndarray) -> np.ndarray:
    """Shares that sum to 1. A model lends every column some weight, so what is near the median counts for less."""
    tiny = np.finfo(float).tiny
    beyond = importance * (importance / (importance + np.median(importance) + tiny))
    return np.asarray(beyond / (beyond.sum() + tiny))
