"""The weights of a stack: a grid of them, and which one the held-out losses prefer."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

# Weights are drawn toward equal as by this many rows, since the best mix on a few rows is mostly luck.
PRIOR_ROWS = 30


@cache
def mixtures(n_members: int, n_steps: int) -> np.ndarray:
    """Mixtures by members: multiples of 1 / `n_steps` that sum to 1; and equal weights."""
    steps = [each for each in product(range(n_steps + 1), repeat=n_members) if sum(each) == n_steps]
    return np.unique(np.vstack([np.array(steps) / n_steps, np.full(n_members, 1 / n_members)]), axis=0)


def mixed(weights: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return np.asarray(weights @ answers.reshape(len(weights), -1)).reshape(answers.shape[1:])


def best_mixture(grid: np.ndarray, losses: np.ndarray, n_rows: int) -> int:
    """`losses` holds one for each mixture."""
    penalised = losses + np.abs(losses) * PRIOR_ROWS / n_rows * np.square(grid).sum(axis=1)
    return int(np.nan_to_num(penalised, nan=np.inf).argmin())


def best_variant(losses: np.ndarray, answers: Sequence[Sequence[np.ndarray]]) -> tuple[int, list[np.ndarray]]:
    """Both are folds by variants. The best over all folds, and each fold's answers under the others' best."""
    by_fold = [own[losses[others(at, len(losses))].sum(axis=0).argmin()] for at, own in enumerate(answers)]
    return int(losses.sum(axis=0).argmin()), by_fold


def others(fold: int, n_folds: int) -> list[int]:
    """The folds that choose for this one. A lone fold has to choose for itself."""
    return [other for other in range(n_folds) if other != fold] or [fold]
