"""Columns that tell of the target only as a pair, which no model finds among many others."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.data.table import blocks
from optsel.relevance.terms import normal_scores, standardised

# The scan is quadratic in the columns, so these bound its work.
_MOST_COLUMNS, _MOST_PRODUCTS, _ROWS, _MOST_PAIRS = 3000, 3e9, (1000, 4000), 16


def paired_columns(data: Dataset, rows: np.ndarray, columns: list[int], seed: int) -> list[int]:
    """Those whose product with another follows the target more closely than the luckiest pair would."""
    columns = columns[:_MOST_COLUMNS]
    rows = stratified_sample(data, rows, int(np.clip(_MOST_PRODUCTS / len(columns) ** 2, *_ROWS)), seed)
    scores = standardised(normal_scores(data.table.cells(rows, columns)))
    outcome = normal_scores(data.target.rows(rows).outcome())
    response = standardised(outcome @ np.cos(np.arange(outcome.shape[1], dtype=np.float32)))  # One mix of the classes.
    if not response.any():
        return []
    partners = np.concatenate([_best_partners(scores, response, block) for block in blocks(len(columns), len(columns))])
    products = standardised(scores * scores[:, partners])
    for part in (scores, scores[:, partners]):  # Of skewed columns, a product is mostly each of them again.
        products -= part * (products * part).mean(axis=0)
    terms = products * response[:, None]
    z = np.abs(terms.sum(axis=0)) / np.sqrt(np.square(terms).sum(axis=0) + 1)
    # The largest of m normal draws seldom passes sqrt(2 log m).
    best = np.argsort(-z, kind="stable")[:_MOST_PAIRS]
    best = best[(z[best] > np.sqrt(4 * np.log(len(columns) + 1))) & (partners[best] != best)]
    return list(dict.fromkeys(columns[at] for pair in zip(best, partners[best]) for at in pair))


def _best_partners(scores: np.ndarray, response: np.ndarray, block: slice) -> np.ndarray:
    """Among the columns from the block on, since a pair needs finding only once."""
    sums = np.abs((scores[:, block] * response[:, None]).T @ scores[:, block.start :])
    np.fill_diagonal(sums, 0)
    return np.asarray(block.start + sums.argmax(axis=1))
