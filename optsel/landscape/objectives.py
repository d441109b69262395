"""Which of a study's objectives is the score."""

from collections.abc import Sequence

import numpy as np

from optsel.plugin.history import History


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
    amounts = (history.sizes[finished], history.costs[finished])
    for objective, values in enumerate(history.measured[finished].T):
        if not any(_counts(values, amount, len(history.space.columns)) for amount in amounts):
            return objective
    raise ValueError("Every objective of this study follows the number of columns. Say which is the score: objective=.")


def _counts(values: np.ndarray, amounts: np.ndarray, n_columns: int) -> bool:
    """`values` are signed, so that a count is one that falls as the amount rises."""
    if any(np.allclose(np.abs(values), amounts / unit) for unit in (1, n_columns)):
        return True
    sizes, first, size_of = np.unique(amounts, return_index=True, return_inverse=True)
    steps = np.diff(values[first])
    is_line = len(sizes) > 2 and np.allclose(steps / np.diff(sizes), steps[0] / (sizes[1] - sizes[0]))
    is_function = 1 < len(sizes) < len(values) and np.allclose(values, values[first][size_of])
    return bool((is_line or is_function) and (steps < 0).all())
