"""Rows that are spread like the training rows, for a model that may keep none of those."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from optsel.data.table import Table, as_pandas, gathered
from optsel.data.texts import FEWEST_ROWS_WORDED, FRAGMENT
from optsel.models.terms.term_model import encoded_terms
from optsel.saved.distributions import rounded

_MADE_UP_ROWS, _SAMPLED_ROWS = 200, 1000
_WEEK = 7 * 86_400


def made_up_rows(estimator: Any, table: Table, is_built_in: bool) -> Any:
    """Each cell comes from a row of its own, so that the columns keep their spread and their rank correlations.

    Then they are blurred. For a built-in model they are also encoded, so that its file holds no text at all.
    """
    if not table.names:
        return np.empty((1, 0))
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(table.values))[:_SAMPLED_ROWS]
    donors = rows[_donors(table.values[rows], rng)]
    return _encoded(estimator, table, donors, rng) if is_built_in else _as_given(table, donors, rng)


def _encoded(estimator: Any, table: Table, donors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    made_up = gathered(table.source, donors)
    for column in table.encoding.clocks or ():  # Its calendar would give a date away.
        seconds = table.values[donors[:, column], column] + _WEEK * rng.choice([-2, -1, 1, 2], len(donors))
        made_up = as_pandas(made_up)
        made_up.isetitem(column, pd.to_datetime(seconds, unit="s", utc=True))
    cells, _, encoding = encoded_terms(estimator, made_up)
    return np.column_stack([own if term in encoding.levels else _blurred(own) for term, own in enumerate(cells.T)])


def _as_given(table: Table, donors: np.ndarray, rng: np.random.Generator) -> Any:
    """In the user's dtypes. A rare category gives way to a common one, and a text to common words at random."""
    kept = table.pooled()
    for column in kept.encoding.categories:
        is_rare = np.isnan(kept.values[:, column]) & ~np.isnan(table.values[:, column])
        if not is_rare.all():
            own = donors[:, column]
            donors[:, column] = np.where(is_rare[own], rng.choice(np.flatnonzero(~is_rare), len(own)), own)
    made_up = as_pandas(gathered(table.source, donors))
    for column, (kind, dtype) in enumerate(zip(table.kinds, made_up.dtypes)):
        if kind == "text":
            made_up.isetitem(column, _scrambled(table, column, donors[:, column], rng))
        elif dtype.kind == "f":
            made_up.isetitem(column, pd.array(_blurred(table.values[donors[:, column], column])).astype(dtype))
    if hasattr(table.source, "columns"):
        return made_up
    return type(table.source)(made_up.to_numpy()) if sparse.issparse(table.source) else made_up.to_numpy()


def _blurred(values: np.ndarray) -> np.ndarray:
    values, is_finite = values.astype(float), np.isfinite(values)
    if is_finite.any():
        values[is_finite] = rounded(values[is_finite], values[is_finite])
    return values


def _scrambled(table: Table, column: int, rows: np.ndarray, rng: np.random.Generator) -> list[str]:
    """As many texts, in which each common word comes as often as in these."""
    has, words = table.words(column, rows)
    counts = table.words(column, np.arange(len(table.values))).has.sum(axis=0)
    is_common = (counts >= FEWEST_ROWS_WORDED) & ~words.str.startswith(FRAGMENT)
    chances = has.mean(axis=0)[is_common]
    common = words[is_common]
    return [" ".join(common[rng.random(len(chances)) < chances]) for _ in rows]


def _donors(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each made-up cell, the row at its quantile under a Gaussian copula. The extremes are left out."""
    ranks = pd.DataFrame(values).rank(na_option="bottom").to_numpy()
    draws = rng.normal(size=(_MADE_UP_ROWS, len(ranks))) @ (ranks - ranks.mean(axis=0))
    places = (draws.argsort(axis=0).argsort(axis=0) + 0.5) / _MADE_UP_ROWS * len(ranks)
    return np.take_along_axis(values.argsort(axis=0), places.astype(int).clip(1, len(ranks) - 2), axis=0)
