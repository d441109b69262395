"""What the search knows before its first trial: how much each column is worth, and which are alike."""

import time

import numpy as np
from scipy.stats import rankdata

from optsel.data.dataset import Dataset
from optsel.search.boosting import cells, sized_params, train_booster
from optsel.search.sampling import sample_rows

_FITTED_ROWS = 6000
_EXPLAINED_ROWS = 200
_CORRELATED_ROWS = 2000
_MOST_FITTED_COLUMNS = 2000
_MOST_COMPARED_COLUMNS = 500
_KEPT_EACH_ROUND = 0.7


def importance(
    data: Dataset, rows: np.ndarray, columns: list[int], always: list[int], seed: int, deadline: float | None
) -> tuple[np.ndarray, bool]:
    """A weight for each of `columns`, and whether there was time to finish.

    Columns are eliminated in rounds, by SHAP value, so that of two copies one rises as the other drops out.
    """
    fitted = sample_rows(data, rows, _FITTED_ROWS, seed)
    explained = np.random.default_rng(seed).permutation(fitted)[:_EXPLAINED_ROWS]
    weight = None if data.weight is None else data.weight[fitted]
    params = sized_params(data.y[fitted], data.n_classes, seed)
    positions = np.array(columns, dtype=int)
    # Columns that no tree uses keep this order.
    order = np.argsort(-_association(data, sample_rows(data, fitted, _CORRELATED_ROWS, seed), positions), kind="stable")
    shares = np.zeros(len(columns))
    alive, took, complete = min(len(columns), _MOST_FITTED_COLUMNS), 0.0, True
    while alive > 1:
        started = time.monotonic()
        if not (complete := deadline is None or started + took < deadline):
            break
        used = [*positions[order[:alive]], *always]
        booster = train_booster(data, fitted, used, params, weight)
        contributions = np.asarray(booster.predict(cells(data, explained, used), pred_contrib=True, num_threads=1))
        sizes = np.abs(contributions.reshape(len(explained), -1, len(used) + 1)).sum(axis=(0, 1))[:alive]
        shares[order[:alive]] = sizes / (sizes.sum() or 1.0)
        order[:alive] = order[:alive][np.argsort(-sizes, kind="stable")]
        alive = min(int(alive * _KEPT_EACH_ROUND), max(int(np.count_nonzero(sizes)), alive // 4)) if alive > 3 else 0
        took = time.monotonic() - started
    # Whatever survived longer weighs more.
    ranked = np.maximum.accumulate(shares[order][::-1])[::-1] + 1e-3 / np.arange(1, len(order) + 1)
    return ranked[np.argsort(order)], complete


def screened(data: Dataset, rows: np.ndarray, most: int, seed: int) -> list[int]:
    """All columns or, on a wide table, those most associated with the target on these rows."""
    columns = np.arange(len(data.table.names))
    if len(columns) > most:
        columns = np.sort(
            np.argsort(-_association(data, sample_rows(data, rows, _CORRELATED_ROWS, seed), columns))[:most]
        )
    return list(map(int, columns))


def similar_columns(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> dict[int, list[int]]:
    """For each of the leading `columns`, up to three that it is clearly correlated with, closest first."""
    columns = columns[:_MOST_COMPARED_COLUMNS]
    closeness = correlations(data, rows, columns, seed)
    nearest = np.argsort(-closeness, axis=1, kind="stable")[:, :3]
    found = {columns[i]: [columns[j] for j in row if closeness[i, j] >= 0.5] for i, row in enumerate(nearest)}
    return {column: others for column, others in found.items() if others}


def correlations(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> np.ndarray:
    """Absolute rank correlations, with zeros on the diagonal."""
    ranks = _standard_ranks(cells(data, sample_rows(data, rows, _CORRELATED_ROWS, seed), columns))
    closeness = np.abs(ranks.T @ ranks).round(6)
    np.fill_diagonal(closeness, 0)
    return np.asarray(closeness)


def _association(data: Dataset, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    y = data.y[rows, None]
    targets = _standard_ranks(y if data.classes is None else (y == np.arange(data.n_classes)).astype(float))
    blocks = np.array_split(columns, 1 + len(columns) // 2000)
    return np.concatenate(
        [np.abs(targets.T @ _standard_ranks(cells(data, rows, b))).max(axis=0).round(9) for b in blocks]
    )


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    ranks = rankdata(np.nan_to_num(values, nan=-np.inf), axis=0)
    ranks -= ranks.mean(axis=0)
    return np.asarray(ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-12))
