"""Shapley values of any model, by sampling: a row's cells replace a background row's one column at a time.

Every background row serves once, so the values add up exactly to the prediction less the background's mean. Each has
an order of the columns, which is also walked backwards: that makes the values exact for effects of pairs.
"""

from collections.abc import Callable

import numpy as np

from optsel.data.table import blocks

type Predict = Callable[[np.ndarray], np.ndarray]  # From rows by terms, rows by outputs.


def shapley_values(
    predict: Predict, cells: np.ndarray, background: np.ndarray, owner: np.ndarray, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Rows by columns by outputs, and the base value of each output. `owner` gives each term's column."""
    n_columns, start = owner.max() + 1, predict(background)
    rng = np.random.default_rng(seed)
    turns = rng.permuted(np.tile(np.arange(n_columns), (len(background), 1)), axis=1)
    turns = np.concatenate([turns, n_columns - 1 - turns])
    background, start = np.tile(background, (2, 1)), np.tile(start, (2, 1))
    # Walks by inner steps by terms. The first and last steps are the background row and the row itself.
    is_own = turns[:, None, owner] < np.arange(1, n_columns)[:, None]
    values = np.zeros((len(cells), n_columns, start.shape[1]))
    for block in blocks(len(cells), max(is_own.size, cells.shape[1])):
        rows = cells[block]
        steps = np.empty((len(rows), len(turns), n_columns + 1, start.shape[1]))
        steps[:, :, 0], steps[:, :, -1] = start, predict(rows)[:, None]
        if n_columns > 1:
            mixed = np.where(is_own, rows[:, None, None], background[:, None])
            steps[:, :, 1:-1] = predict(mixed.reshape(-1, cells.shape[1])).reshape(steps[:, :, 1:-1].shape)
        values[block] = np.take_along_axis(np.diff(steps, axis=2), turns[None, :, :, None], axis=2).mean(axis=1)
    return values, start.mean(axis=0)


def typical_rows(predict: Predict, pool: np.ndarray, owner: np.ndarray, count: int) -> np.ndarray:
    """A few rows of `pool` that match it in the mean prediction and in each column's mean effect.

    A sample at random would shift all of a column's values by its luck.
    """
    if len(pool) <= count:
        return pool
    answers = predict(pool)
    middle = pool[np.square(answers - answers.mean(axis=0)).sum(axis=1).argmin()]
    alone = [predict(np.where(owner == column, pool, middle)) for column in np.unique(owner)]
    effects = np.hstack([answers, *alone])
    effects -= effects.mean(axis=0)
    chosen = np.linspace(0, len(pool) - 1, count).astype(int)
    for slot in np.tile(np.arange(count), 3):
        misses = np.square(effects + effects[np.delete(chosen, slot)].sum(axis=0)).sum(axis=1)
        misses[np.delete(chosen, slot)] = np.inf
        chosen[slot] = misses.argmin()
    return pool[chosen]
