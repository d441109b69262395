"""Rank correlations: of columns with the target, and with each other."""

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.data.table import blocks
from optsel.relevance.sparse_terms import sparse_terms
from optsel.relevance.terms import normal_scores, standardised

# A sample this large orders columns nearly as the whole table does. A very wide table gives fewer rows.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 400, 20_000_000
_MOST_COMPARED_COLUMNS = 500
NEAR_COPY, _FEWEST_ROWS_FOR_COPIES, _MOST_DEVIATIONS = 0.97, 30, 5
_MOST_SIMILAR, _LEAST_CORRELATION = 3, 0.5


def by_association(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> list[int]:
    """`columns`, from the one that follows the target most closely on these rows."""
    if not columns:
        return []
    if (cells := data.table.sparse_cells) is None:
        rows = stratified_sample(data, rows, int(np.clip(_MOST_CELLS // len(columns), _FEWEST_ROWS, _MOST_ROWS)), seed)
    own = data.target.rows(rows)
    target = standardised(normal_scores(own.encoded()) if own.exposure is None else own.outcome())
    if cells is None:
        parts = (_scores(data, rows, columns[block]) for block in blocks(len(columns), len(rows)))
        strength = np.concatenate([np.square(target.T @ part / len(rows)).sum(axis=0) for part in parts])
    else:
        terms = sparse_terms(cells[:, columns][rows])
        strength = sum(np.square(basis @ target).sum(axis=1) / np.where(size, size, np.inf) for basis, size in terms)
    return [columns[i] for i in np.argsort(-strength.round(5), kind="stable")]


def association_z(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> np.ndarray:
    """For each column, by how many standard errors the target differs between its levels, or follows its ranks."""
    rows = stratified_sample(data, rows, 10 * _MOST_ROWS, seed)
    outcome, found = standardised(normal_scores(data.target.rows(rows).outcome())).astype(float), []
    for column in columns:
        values = data.table.cells(rows, [column])
        ranks = standardised(normal_scores(values))
        bins = (
            values[:, 0] if data.table.categorical[column] else np.where(np.isnan(values), np.nan, ranks.round())[:, 0]
        )
        codes = np.unique(bins, return_inverse=True)[1]
        between = np.array([(np.bincount(codes, part) ** 2 / np.bincount(codes)).sum() for part in outcome.T])
        chances = [*chdtrc(max(codes.max(), 1), between), *chdtrc(1, (ranks[:, 0] @ outcome) ** 2 / len(rows))]
        found.append(-ndtri(min(min(chances) * len(chances), 1) / 2))
    return np.array(found)


def similar_columns(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> dict[int, list[int]]:
    """For each of the leading `columns`, a few that it is clearly correlated with, closest first."""
    columns = columns[:_MOST_COMPARED_COLUMNS]
    closeness = correlations(data, rows, columns, seed)
    nearest = np.argsort(-closeness, axis=1, kind="stable")[:, :_MOST_SIMILAR]
    found = {
        columns[i]: [columns[j] for j in row if closeness[i, j] >= _LEAST_CORRELATION] for i, row in enumerate(nearest)
    }
    return {column: others for column, others in found.items() if others}


def near_copies(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> dict[int, list[int]]:
    """For each of the most promising numeric columns, those that say nearly the same, on whatever scale."""
    dates = set(data.table.encoding.dates_and_texts)  # A counter tells their order, but not their calendar.
    columns = [column for column in columns if not data.table.categorical[column] and column not in dates]
    if len(columns) > _MOST_COMPARED_COLUMNS:
        columns = by_association(data, rows, columns, seed)[:_MOST_COMPARED_COLUMNS]
    if len(columns) < 2 or len(rows) < _FEWEST_ROWS_FOR_COPIES:
        return {}
    ranks, own = even_and_own(data.table.cells(stratified_sample(data, rows, _MOST_ROWS // 2, seed), columns))
    across = np.abs(ranks.T @ own)
    closeness = np.maximum(np.abs(ranks.T @ ranks), np.maximum(across, across.T)) / len(ranks)
    np.fill_diagonal(closeness, 0)
    is_copy = closeness.round(4) >= NEAR_COPY
    return {columns[i]: [columns[j] for j in np.flatnonzero(is_copy[i])] for i in np.flatnonzero(is_copy.any(axis=1))}


def even_and_own(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns as evenly spread ranks, and on their own scale. A noisy copy loses the ties only in its ranks."""
    is_known = np.isfinite(cells)
    own = np.where(is_known, cells, 0.0).astype(float)
    own /= np.maximum(np.abs(own).max(axis=0), np.finfo(float).tiny)
    own = standardised(np.where(is_known, own, own.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)))
    return standardised(ndtr(normal_scores(cells))), standardised(np.clip(own, -_MOST_DEVIATIONS, _MOST_DEVIATIONS))


def correlations(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> np.ndarray:
    """Absolute, with zeros on the diagonal."""
    scores = _scores(data, stratified_sample(data, rows, _MOST_ROWS, seed), columns).astype(float)
    closeness = np.abs(scores.T @ scores / len(scores)).round(5)
    np.fill_diagonal(closeness, 0)
    return np.asarray(closeness)


def _scores(data: Dataset, rows: np.ndarray, columns: list[int]) -> np.ndarray:
    return standardised(normal_scores(data.table.cells(rows, columns)))
