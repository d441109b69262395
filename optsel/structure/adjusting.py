"""Taking a batch out of a table: each column is spread alike in every batch, so that none can tell the batch.

A cell keeps its rank within its batch, and takes the value that has that rank in the whole column. That removes
a batch's level, spread and ties at once, and never looks at the target.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.degenerate import unusable_columns
from optsel.data.names import positions
from optsel.data.table import Table, blocks, gathered
from optsel.structure.own_effects import means_by

_ROWS_PER_LEVEL = 5  # Numbers that repeat so often each name a batch.
_FEWEST_ROWS_PER_BAND = 15  # Other numbers are cut into bands.


def adjusted(data: Dataset, names: Sequence[Any]) -> Dataset:
    table = data.table
    columns = sorted(set(positions(names, table.names, "adjust_for")))
    if table.is_lazy:
        raise ValueError(
            "adjust_for needs a dense table in memory. Pass a frame, with fewer rows or columns if need be."
        )
    batches, rng = [_batches(table, column) for column in columns], np.random.default_rng(0)
    turns = batches * min(len(batches), 2)  # Evening out one column disturbs another a little.
    donors = np.empty(table.values.shape, np.int32)
    for block in blocks(len(table.names), data.n_rows):
        donors[:, block] = _donors(table.values[:, block], turns, rng)
    # A row id must stay one to be set aside, and a text's order means nothing.
    kept = [*columns, *unusable_columns(table, data.y)[0], *(j for j, kind in enumerate(table.kinds) if kind == "text")]
    donors[:, kept] = np.arange(data.n_rows)[:, None]
    for column in np.setdiff1d(np.flatnonzero(table.categorical), kept):
        donors[:, column] = _donors_of_levels(table.values[:, column], turns, rng)
    source = gathered(table.source, donors)
    source = source.set_axis(table.source.index) if isinstance(source, pd.DataFrame) else source
    return replace(
        data,
        table=Table(table.names, table.encoding, np.take_along_axis(table.values, donors, axis=0), source),
        adjusted_for=tuple(table.names[column] for column in columns),
        confounded=_share_explained(data.target.outcome(), batches),
    )


def _batches(table: Table, column: int) -> np.ndarray:
    """Codes from 0. Gaps are a batch of their own."""
    values = table.values[:, column]
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if table.categorical[column] or len(counts) * _ROWS_PER_LEVEL <= len(codes):
        return np.asarray(codes)
    bands = (counts.cumsum() - counts) // max(_FEWEST_ROWS_PER_BAND, np.sqrt(len(codes)))
    return np.asarray(np.unique(np.where(np.isnan(values), -1, bands[codes]), return_inverse=True)[1])


def _donors(cells: np.ndarray, batches: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """For each cell, the row whose value it takes. Gaps are evened out apart from the values."""
    is_gap, quantiles = np.isnan(cells), cells
    n_filled, gaps = len(cells) - is_gap.sum(axis=0), is_gap
    for codes in batches:
        quantiles = _quantiles_within(quantiles, 2 * codes[:, None] + is_gap, rng)
        gaps = _quantiles_within(gaps, np.broadcast_to(codes[:, None], cells.shape), rng) if is_gap.any() else gaps
    places = np.where(gaps * len(cells) > n_filled, len(cells) - 1, quantiles * n_filled).astype(int)
    return np.take_along_axis(np.argsort(cells, axis=0, kind="stable"), places, axis=0)


def _donors_of_levels(cells: np.ndarray, batches: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Levels have no ranks. A cell keeps its own unless its batch has too many, and then takes one that is lacking."""
    _, first, levels = np.unique(cells, return_index=True, return_inverse=True)
    shares = np.bincount(levels) / len(levels)
    for codes in batches:
        for rows in np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]):
            own = np.bincount(levels[rows], minlength=len(shares)) / len(rows)
            quantiles = _quantiles_within(np.zeros((len(rows), 1)), levels[rows, None], rng)[:, 0]
            if (moved := rows[quantiles * own[levels[rows]] > shares[levels[rows]]]).size:
                lacking = (shares - own).clip(0)
                levels[moved] = rng.choice(len(shares), moved.size, p=lacking / lacking.sum())
    return np.asarray(first[levels])


def _quantiles_within(cells: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Even from 0 to 1 among the cells of a column that share a code. Ties are broken at random."""
    order, place = np.lexsort((rng.random(cells.shape), cells, codes), axis=0), np.arange(len(cells))[:, None]
    ordered = np.take_along_axis(codes, order, axis=0)
    start = np.maximum.accumulate(place * (np.diff(ordered, axis=0, prepend=-1) != 0))
    end = np.minimum.accumulate(np.where(np.diff(ordered, axis=0, append=-1) != 0, place, len(cells))[::-1])[::-1]
    quantiles = np.empty(cells.shape)
    np.put_along_axis(quantiles, order, (place - start + rng.random(cells.shape)) / (end - start + 1), axis=0)
    return quantiles


def _share_explained(outcome: np.ndarray, batches: list[np.ndarray]) -> float:
    """Of the outcome's variance, beyond what so many batches would explain by chance."""
    left, freedom = outcome, len(outcome) - 1 - sum(int(codes.max()) for codes in batches)
    for codes in batches:
        left = left - means_by(codes, left)[codes]
    variance = outcome.var(axis=0, ddof=1).sum()
    return float(np.clip(1 - np.square(left).sum() / freedom / variance, 0, 1)) if freedom > 0 and variance else 1.0
