"""What the search knows before its first trial: how much each column is worth, and which are alike."""

import time

import numpy as np
from scipy.stats import rankdata

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.models.trees import Trees
from optsel.parallel.threads import deadline_in
from optsel.plugin.search_space import SearchSpace
from optsel.store.schema import Prior

# Samples this large rank columns nearly as the whole table does.
_FITTED_ROWS, _EXPLAINED_ROWS, _CORRELATED_ROWS = 6000, 200, 2000
_MOST_FITTED_COLUMNS = 2000
_MOST_COMPARED_COLUMNS = 500
_KEPT_EACH_ROUND = 0.7
_MOST_SIMILAR, _LEAST_CORRELATION = 3, 0.5


def make_prior(data: Dataset, rows: np.ndarray | None, space: SearchSpace, seed: int, seconds: float | None) -> Prior:
    rows = np.arange(data.n_rows) if rows is None else rows
    columns, names = [column for members in space.members for column in members], space.columns
    if not columns:
        return Prior({}, {}, True)
    weights, complete = _importance(data, rows, columns, space.always, seed, deadline_in(seconds))
    similar = _similar_columns(data, rows, [columns[i] for i in np.argsort(-weights, kind="stable")], seed)
    return Prior(
        {names[column]: float(f"{weight:.6g}") for column, weight in zip(columns, weights)},
        {names[column]: [names[other] for other in others] for column, others in similar.items()},
        complete,
    )


def _importance(
    data: Dataset, rows: np.ndarray, columns: list[int], always: list[int], seed: int, deadline: float | None
) -> tuple[np.ndarray, bool]:
    """A weight for each of `columns`, and whether there was time to finish.

    Columns are eliminated in rounds, by SHAP value, so that of two copies one rises as the other drops out.
    """
    fitted = stratified_sample(data, rows, _FITTED_ROWS, seed)
    explained = np.random.default_rng(seed).permutation(fitted)[:_EXPLAINED_ROWS]
    positions = np.array(columns, dtype=int)
    # Columns that no tree uses keep this order.
    order = np.argsort(
        -_association(data, stratified_sample(data, fitted, _CORRELATED_ROWS, seed), positions), kind="stable"
    )
    shares = np.zeros(len(columns))
    alive, took, complete = min(len(columns), _MOST_FITTED_COLUMNS), 0.0, True
    while alive > 1:
        started = time.monotonic()
        complete = deadline is None or started + took < deadline
        if not complete:
            break
        used = [*positions[order[:alive]], *always]
        sizes = Trees(seed=seed).shap_importance(data, used, fitted, explained)[:alive]
        shares[order[:alive]] = sizes / (sizes.sum() or 1.0)
        order[:alive] = order[:alive][np.argsort(-sizes, kind="stable")]
        if alive <= 3:
            break
        # Unused columns go at once, but never more than three quarters in a round.
        alive = min(int(alive * _KEPT_EACH_ROUND), max(int(np.count_nonzero(sizes)), alive // 4))
        took = time.monotonic() - started
    # Whatever survived longer weighs more.
    ranked = np.maximum.accumulate(shares[order][::-1])[::-1] + 1e-3 / np.arange(1, len(order) + 1)
    return ranked[np.argsort(order)], complete


def screened(data: Dataset, rows: np.ndarray, most: int, seed: int) -> list[int]:
    """All columns or, on a wide table, those most associated with the target on these rows."""
    columns = np.arange(len(data.table.names))
    if len(columns) > most:
        columns = np.sort(
            np.argsort(-_association(data, stratified_sample(data, rows, _CORRELATED_ROWS, seed), columns))[:most]
        )
    return list(map(int, columns))


def _similar_columns(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> dict[int, list[int]]:
    """For each of the leading `columns`, up to three that it is clearly correlated with, closest first."""
    columns = columns[:_MOST_COMPARED_COLUMNS]
    closeness = correlations(data, rows, columns, seed)
    nearest = np.argsort(-closeness, axis=1, kind="stable")[:, :_MOST_SIMILAR]
    found = {
        columns[i]: [columns[j] for j in row if closeness[i, j] >= _LEAST_CORRELATION] for i, row in enumerate(nearest)
    }
    return {column: others for column, others in found.items() if others}


def correlations(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> np.ndarray:
    """Absolute rank correlations, with zeros on the diagonal."""
    ranks = _standard_ranks(data.table.cells(stratified_sample(data, rows, _CORRELATED_ROWS, seed), columns))
    closeness = np.abs(ranks.T @ ranks).round(6)
    np.fill_diagonal(closeness, 0)
    return np.asarray(closeness)


def _association(data: Dataset, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    targets = _standard_ranks(data.target.rows(rows).encoded())
    blocks = np.array_split(columns, 1 + len(columns) // 2000)
    return np.concatenate(
        [np.abs(targets.T @ _standard_ranks(data.table.cells(rows, b))).max(axis=0).round(9) for b in blocks]
    )


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0)
    ranks -= ranks.mean(axis=0)
    return np.asarray(ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-12))
