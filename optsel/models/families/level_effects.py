"""A category with too many levels for a term each becomes one number: its level's mean outcome, shrunk."""

from dataclasses import dataclass

import numpy as np

from optsel.data.texts import MOST_LEVELS

_FOLDS = 10


@dataclass(frozen=True)
class LevelEffects:
    """By column, the effect of each code. The last entry serves gaps and levels that training did not meet."""

    effects: dict[int, np.ndarray]

    @classmethod
    def learn(
        cls, values: np.ndarray, categorical: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None
    ) -> tuple[LevelEffects, np.ndarray, np.ndarray]:
        """Also the values to train on, and which columns are still categories.

        A training row gets the effect that other rows give its level. Its own outcome would look like a perfect column.
        """
        effects: dict[int, np.ndarray] = {}
        for j in np.flatnonzero(categorical).tolist():
            if len(np.unique(values[~np.isnan(values[:, j]), j])) <= MOST_LEVELS:
                continue
            if not effects:
                values, categorical = values.astype(float), categorical.copy()
            effects[j], values[:, j] = level_effects(values[:, j], outputs, weight)
            categorical[j] = False
        return cls(effects), values, categorical

    def apply(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(float) if self.effects else values
        for j, effects in self.effects.items():
            values[:, j] = effects[np.fmin(values[:, j], len(effects) - 1).astype(int)]
        return values


def level_effects(codes: np.ndarray, outputs: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """By level, and by row from the other folds. A gap has none, nor has any level if no two rows share one."""
    weights, by_row = np.ones(len(codes)) if weight is None else weight / weight.mean(), np.zeros(len(codes))
    known = ~np.isnan(codes) & (weights > 0)
    if len(np.unique(codes[known])) == known.sum():
        return np.zeros(1), by_row
    by_level, by_row[known] = _effects(codes[known].astype(int), outputs[known], weights[known])
    return by_level, by_row


def _effects(codes: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """By level, and by row from the other folds."""
    n_levels, outputs = codes.max() + 2, outputs - np.average(outputs, axis=0, weights=weights)
    sizes = np.bincount(codes, weights, n_levels)
    by_class = np.column_stack([np.bincount(codes, weights * part, n_levels) for part in outputs.T])
    # Of several classes, the contrast on which the levels differ most.
    contrast = np.linalg.svd(by_class / np.sqrt(sizes + 1)[:, None], full_matrices=False)[2][0]
    y = outputs @ (contrast if contrast[-1] > 0 else -contrast)
    sums, present = np.bincount(codes, weights * y, n_levels), sizes > 0
    # By the analysis of variance, a level's mean is shrunk as by so many rows at the overall mean.
    explained, total = (sums[present] ** 2 / sizes[present]).sum(), weights @ (y * y)
    within = (total - explained) / max(len(y) - present.sum(), 1)
    between = (explained - present.sum() * within) / weights.sum()
    prior = np.clip(within / between, 0.01, len(y)) if between > 0 else len(y)
    cells = codes * _FOLDS + np.random.default_rng(0).permutation(len(codes)) % _FOLDS
    own_sums, own_sizes = np.bincount(cells, weights * y)[cells], np.bincount(cells, weights)[cells]
    return sums / (sizes + prior), (sums[codes] - own_sums) / (sizes[codes] - own_sizes + prior)
