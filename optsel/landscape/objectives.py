"""Which of a study's objectives is the score."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from optsel.plugin.history import History

_COUNT_LIKE, _MOST = 0.9, 0.5  # A rank correlation; a share of the trials, since some may return a stand-in value.


def score_objective(history: History, names: Sequence[str] | None, stated: int | str | None) -> int:
    """The one that is `stated` by number or name, or else the first that does not merely count the columns."""
    count = len(history.signs)
    if stated is None:
        return 0 if count == 1 else _first_score(history)
    if isinstance(stated, str) and stated in (names or ()):
        return list(names or ()).index(stated)
    if isinstance(stated, int | np.integer) and 0 <= stated < count:
        return int(stated)
    raise ValueError(f"objective must be one of {[*range(count), *(names or ())]}, not {stated!r}.")


def _first_score(history: History) -> int:
    assert history.space is not None
    finished = np.isfinite(history.measured).all(axis=1)
    if not finished.any():
        return 0
    rows = np.flatnonzero(finished)
    amounts = (history.sizes[rows], history.costs[rows], history.switched_on(rows).sum(axis=1))
    likeness = [
        max(_likeness(values, amount, len(history.space.columns)) for amount in amounts)
        for values in history.measured[rows].T
    ]
    if min(likeness) >= 1:
        raise ValueError("Every objective of this study follows the number of columns. Name the score with objective=.")
    return next((objective for objective, own in enumerate(likeness) if own < _COUNT_LIKE), int(np.argmin(likeness)))


def _likeness(values: np.ndarray, amounts: np.ndarray, n_columns: int) -> float:
    """To a count, by how steadily the signed `values` fall as the amount rises. 1 is a count itself."""
    if any(
        np.isclose(np.abs(values), amounts / unit).mean() > _MOST and np.median(values) < 0 for unit in (1, n_columns)
    ):
        return 1.0
    if not (np.ptp(values) and np.ptp(amounts)):
        return 0.0
    return float(np.corrcoef(rankdata(-values), rankdata(amounts))[0, 1].round(9))
