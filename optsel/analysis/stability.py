"""How much selections agree. `Z` is boolean, with a row for each resample and a column for each feature."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse


def nogueira(Z: np.ndarray) -> float:
    """Nogueira's measure: 1 for identical selections, near 0 for random ones.

    NaN with fewer than two resamples, or if every resample selects nothing, or every one everything.
    """
    Z = _checked(Z)
    if len(Z) < 2 or Z.all() or not Z.any():
        return np.nan
    frequencies = Z.mean(axis=0)
    share = frequencies.mean()
    observed_variance = len(Z) / (len(Z) - 1) * np.mean(frequencies * (1 - frequencies))
    return float(1 - observed_variance / (share * (1 - share)))


def jaccard(Z: np.ndarray) -> float:
    """Intersection over union, averaged over pairs of resamples. NaN if there is no pair, or two select nothing."""
    return adjusted_stability(Z, {})


def adjusted_stability(Z: np.ndarray, similar: Mapping[tuple[int, int], float]) -> float:
    """Zucknick's measure: `jaccard` with credit for selecting a column similar to one of the other resample's.

    `similar` holds the absolute correlation of each pair i < j that counts as similar. The credit for one swap
    is that correlation divided by the size of the subset.
    """
    Z = _checked(Z)
    if len(Z) < 2 or np.count_nonzero(~Z.any(axis=1)) > 1:
        return np.nan
    ever_selected = Z.any(axis=0)
    selected = Z[:, ever_selected].astype(float)
    similarity = _symmetric_matrix(similar, Z.shape[1])[ever_selected][:, ever_selected]
    sizes = selected.sum(axis=1)
    shared = selected @ selected.T
    # credit[k, l] sums the similarity between k's columns and those that l has and k lacks.
    credit = ((selected @ similarity) * (1 - selected)) @ selected.T / np.maximum(sizes, 1)
    pairs = np.triu_indices(len(Z), k=1)
    return float(np.mean((shared + credit + credit.T)[pairs] / (sizes[:, None] + sizes - shared)[pairs]))


def _symmetric_matrix(similar: Mapping[tuple[int, int], float], n_columns: int) -> sparse.csr_array:
    first, second = np.array(list(similar), dtype=int).reshape(-1, 2).T
    upper = sparse.csr_array((list(similar.values()), (first, second)), shape=(n_columns, n_columns), dtype=float)
    return upper + upper.T


def _checked(Z: np.ndarray) -> np.ndarray:
    Z = np.asarray(Z, dtype=bool)
    if Z.ndim != 2:
        raise ValueError(f"Z must be resamples by columns, but its shape is {Z.shape}.")
    return Z
