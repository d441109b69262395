"""Whether a column's values are labels or a quantity, judged by what their rows hold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtr, fdtrc

# Second differences overlap: the squares of their correlations sum to 1 + 2 (2/3)**2 + 2 (1/6)**2.
_OVERLAP = 35 / 18


def codes_of(values: np.ndarray) -> np.ndarray:
    """In the order of the values. Each gap gets a code of its own."""
    return np.asarray(np.unique(values, return_inverse=True, equal_nan=False)[1])


def means_by(codes: np.ndarray, points: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes)
    sums = np.add.reduceat(points[np.argsort(codes)], sizes.cumsum() - sizes)
    return np.asarray(sums / sizes[:, None])


@dataclass(frozen=True)
class OwnEffects:
    """By column, an analysis of variance on second differences: each value's mean against its two neighbours'.

    A quantity's means differ by noise alone. Subjects' are rougher, or, where the subjects were numbered after being
    sorted by their outcome, smoother than noise allows, and then they repeat. `shares` is the rough part of the
    variance, and `between` all that lies between the values.
    """

    shares: np.ndarray
    p_rougher: np.ndarray
    p_smoother: np.ndarray
    repeats: np.ndarray
    between: np.ndarray
    p_between: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, points: np.ndarray) -> OwnEffects:
        sizes, means = np.bincount(codes), means_by(codes, points)
        total = points.var(axis=0) + 1e-12
        n_within = len(codes) - len(sizes)
        within = np.square(points - means[codes]).sum(axis=0) / n_within + 1e-9 * total
        weights = 1 / (1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:])
        rough = weights @ np.square(np.diff(means, 2, axis=0)) / len(weights)
        shares = (rough - within) / (6 * weights.mean()) / total
        test = (len(weights) / _OVERLAP, n_within, rough / within)
        steps = np.sort(np.abs(np.diff(means, axis=0)), axis=0)
        plain = sizes @ np.square(means - points.mean(axis=0)) / (len(sizes) - 1)
        between = (plain - within) * (len(sizes) - 1) / len(codes) / total
        p_between = fdtrc(len(sizes) - 1, n_within, plain / within)
        return cls(shares.clip(0, 1), fdtrc(*test), fdtr(*test), steps[len(steps) // 2] < 1e-9, between, p_between)
