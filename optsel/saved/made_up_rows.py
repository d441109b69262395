"""Rows that are spread like the training rows, for a model that may keep none of those."""

from typing import Any

import numpy as np
import pandas as pd

from optsel.data.table import Table, as_pandas, gathered
from optsel.models.terms.term_model import encoded_terms
from optsel.saved.distributions import rounded

_MADE_UP_ROWS, _SAMPLED_ROWS = 200, 1000
_WEEK = 7 * 86_400


def made_up_rows(estimator: Any, table: Table, is_built_in: bool) -> Any:
    """Each cell comes from a row of its own, so that the columns keep their spread and their rank correlations.

    For a built-in model they are encoded and blurred, so that its file holds no cell and no text.
    """
    if not table.names:
        return np.empty((1, 0))
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(table.values))[:_SAMPLED_ROWS]
    donors = rows[_donors(table.values[rows], rng)]
    made_up = gathered(table.source, donors)
    if not is_built_in:
        return made_up
    for column in table.encoding.clocks or ():  # Its calendar would give a date away.
        seconds = table.values[donors[:, column], column] + _WEEK * rng.choice([-2, -1, 1, 2], len(donors))
        made_up = as_pandas(made_up)
        made_up.isetitem(column, pd.to_datetime(seconds, unit="s", utc=True))
    cells, _, encoding = encoded_terms(estimator, made_up)
    cells = cells.astype(float)
    for term, own in enumerate(cells.T):
        if term not in encoding.levels and (is_finite := np.isfinite(own)).any():
            own[is_finite] = rounded(own[is_finite], own[is_finite])
    return cells


def _donors(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each made-up cell, the row at its quantile under a Gaussian copula. The extremes are left out."""
    ranks = pd.DataFrame(values).rank(na_option="bottom").to_numpy()
    draws = rng.normal(size=(_MADE_UP_ROWS, len(ranks))) @ (ranks - ranks.mean(axis=0))
    places = (draws.argsort(axis=0).argsort(axis=0) + 0.5) / _MADE_UP_ROWS * len(ranks)
    return np.take_along_axis(values.argsort(axis=0), places.astype(int).clip(1, len(ranks) - 2), axis=0)
