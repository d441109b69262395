"""Narrowing the user's space to the switches that the search works on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from optsel.plugin.search_space import SearchSpace

# Past this many candidates, the lower-ranked ones share switches, in blocks that double in size.
MOST_SINGLE_SWITCHES = 128
_FIRST_BLOCK = 8
_TINY_SAMPLE = 200  # Rows, below which the filter confirms too little to go by.
_MOST_NOISE = 0.6  # Among the tentative columns that join.
_NOISE_PER_LUCKY_COLUMN = 20
_FEWEST_CANDIDATES = 3


def by_relevance(full: SearchSpace, report: pd.DataFrame, n_rows: int) -> SearchSpace:
    """Switches with a confirmed or promising column, and as many of the next best as the limits need."""
    is_kept, evidence = _promising(report, n_rows), report["evidence"].to_numpy(float)
    kept = np.array([is_kept[members].any() for members in full.members], dtype=bool)
    strength = np.array([evidence[members].max() for members in full.members])
    order = np.lexsort((-strength, ~kept))
    count = max(int(kept.sum()), min(_FEWEST_CANDIDATES, int(np.isfinite(strength).sum())))
    while not (narrowed := _merged(full, [[i] for i in sorted(order[:count])])).is_satisfiable():
        count += 1 + count // 8
    return narrowed


def _promising(report: pd.DataFrame, n_rows: int) -> np.ndarray:
    """Tentative columns join only if most of them look real, or if the filter had too little to go on.

    A noise column is tentative because it happens to fit these rows, so it would help the search's scores too.
    """
    status, q_values = report["status"].to_numpy(), report["q_value"].to_numpy(float)
    kept, tentative = status == "confirmed", np.flatnonzero(status == "tentative")
    if n_rows < _TINY_SAMPLE or not kept.any():
        return np.asarray(status != "rejected")
    tentative = tentative[np.argsort(-report["evidence"].to_numpy(float)[tentative], kind="stable")]
    counts = np.arange(1, len(tentative) + 1)
    expected_noise = q_values[tentative] * (kept.sum() + counts) * (1 - kept.mean())
    # The added one keeps a lone lucky column out, unless there was hardly any noise for it to be the luckiest of.
    is_mostly_real = (expected_noise + min(1, (~kept).sum() / _NOISE_PER_LUCKY_COLUMN)) / counts <= _MOST_NOISE
    kept[tentative[: counts[is_mostly_real].max(initial=0)]] = True
    return np.asarray(kept)


def shortlisted(space: SearchSpace, weights: np.ndarray) -> SearchSpace:
    """`weights` has one entry for each column of the table."""
    singles = max(MOST_SINGLE_SWITCHES, 2 * space.min_size)
    if len(space) <= singles + 2 * _FIRST_BLOCK:
        return space
    order = np.argsort([-weights[members].max() for members in space.members], kind="stable").tolist()
    units, start, width = [[i] for i in sorted(order[:singles])], singles, _FIRST_BLOCK
    while start < len(order):
        units.append(order[start : start + width])
        start, width = start + width, 2 * width
    merged = _merged(space, units)
    return merged if merged.is_satisfiable() else space


def _merged(space: SearchSpace, units: Sequence[Sequence[int]]) -> SearchSpace:
    members = [sorted(column for i in unit for column in space.members[i]) for unit in units]
    labels = [
        space.labels[unit[0]] + ("" if len(unit) == 1 else f" and the next {len(unit) - 1} by rank") for unit in units
    ]
    costs = None if space.costs is None else [float(space.prices[list(unit)].sum()) for unit in units]
    return replace(space, labels=labels, members=members, costs=costs)
