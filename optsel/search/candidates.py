"""Narrowing the user's space to the switches that the search works on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from optsel.search.switches import Switches

# Past this many candidates, the lower-ranked ones share switches, in blocks that double in size.
MOST_SINGLE_SWITCHES = 128
_FIRST_BLOCK = 8
_TINY_SAMPLE = 200
_MOST_NOISE = 0.6
_FEWEST_CANDIDATES = 3


def by_relevance(full: Switches, report: pd.DataFrame, n_rows: int) -> Switches:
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
    is_mostly_real = (expected_noise + min(1, (~kept).sum() / 20)) / counts <= _MOST_NOISE
    kept[tentative[: counts[is_mostly_real].max(initial=0)]] = True
    return np.asarray(kept)


def shortlisted(switches: Switches, weights: np.ndarray) -> Switches:
    """`weights` has one entry for each column of the table."""
    singles = max(MOST_SINGLE_SWITCHES, 2 * switches.min_size)
    if len(switches) <= singles + 2 * _FIRST_BLOCK:
        return switches
    order = np.argsort([-weights[members].max() for members in switches.members], kind="stable").tolist()
    units, start, width = [[i] for i in sorted(order[:singles])], singles, _FIRST_BLOCK
    while start < len(order):
        units.append(order[start : start + width])
        start, width = start + width, 2 * width
    merged = _merged(switches, units)
    return merged if merged.is_satisfiable() else switches


def _merged(switches: Switches, units: Sequence[Sequence[int]]) -> Switches:
    members = [sorted(column for i in unit for column in switches.members[i]) for unit in units]
    labels = [
        switches.labels[unit[0]] + ("" if len(unit) == 1 else f" and the next {len(unit) - 1} by rank")
        for unit in units
    ]
    costs = None if switches.costs is None else [float(switches.prices[list(unit)].sum()) for unit in units]
    return replace(switches, labels=labels, members=members, costs=costs)
