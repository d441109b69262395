"""Events that rule out the one of interest, as death of another cause does. Its risk then needs a model of them too."""

from dataclasses import replace
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.table import blocks, take
from optsel.models.families.linear import Linear
from optsel.targets.predictions import Predictions

_MOST_STEPS = 400  # Of the sum over time.


def competing_model(data: Dataset, columns: list[int], rows: np.ndarray | None = None) -> Any:
    """Cox's model for the competing events together, on the same columns; None if there are none to speak of."""
    target = data.target.of_competing_events()
    if target is None or ((target if rows is None else target.rows(rows)).n_events or 0) < 2:
        return None
    return Linear().fit(replace(data, target=target), columns, {}, rows)


def incidence(own: Predictions, competing: Any, X: Any, times: np.ndarray) -> np.ndarray | None:
    """Rows by times: the chance of the event by then, before any competing one. None if `own` has no curves."""
    if competing is None or not X.shape[0]:
        return None if (lasting := own.survival(times)) is None else 1 - lasting
    knots = competing.times_[:: 1 + len(competing.times_) // _MOST_STEPS]
    steps, parts = np.union1d(knots[knots < times.max(initial=0)], times), []
    for rows in map(np.arange(X.shape[0]).__getitem__, blocks(X.shape[0], len(steps))):
        if (lasting := own.rows(rows).survival(steps)) is None:
            return None
        spared = np.insert(competing.predict_survival(take(X, rows), steps), 0, 1, axis=1)
        risks = np.diff(1 - lasting, axis=1, prepend=0) * (spared[:, 1:] + spared[:, :-1]) / 2
        parts.append(risks.cumsum(axis=1)[:, np.searchsorted(steps, times)])
    return np.concatenate(parts)
