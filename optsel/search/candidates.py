"""Narrowing the user's space to the switches that the search works on."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from optsel.plugin.search_space import SearchSpace

# A switch each goes to the seeds' columns, their likely stand-ins, and the best others up to this many in all.
# The rest share switches, in blocks that double in size: every switch is a parameter that each trial must store.
_SINGLE_SWITCHES = 40
_FIRST_BLOCK = 8
_FEWEST_CANDIDATES = 3


def usable_columns(space: SearchSpace, set_aside: Collection[int]) -> list[int]:
    """Those with a switch that fits the limits, less the constants and row ids that the filter set aside."""
    fits = (space.prices <= space.budget) & (space.sizes + len(space.always) <= space.max_size)
    columns = [column for column, switch in space.switch_of.items() if fits[switch]]
    return [column for column in columns if column not in set_aside] or columns


def by_relevance(full: SearchSpace, report: pd.DataFrame, columns: Collection[int]) -> SearchSpace:
    """The switches of these columns, and as many more as the limits need, by their evidence."""
    evidence, is_kept = report["evidence"].to_numpy(float), np.isin(np.arange(len(report)), list(columns))
    kept = np.array([is_kept[members].any() for members in full.members], dtype=bool)
    strength = np.array([evidence[members].max() for members in full.members])
    order = np.lexsort((-strength, ~kept))
    count = max(int(kept.sum()), min(_FEWEST_CANDIDATES, int(np.isfinite(strength).sum())))
    while not (narrowed := _merged(full, [[i] for i in sorted(order[:count])])).is_satisfiable():
        count += 1 + count // 8
    return narrowed


def without(space: SearchSpace, columns: Collection[int]) -> SearchSpace:
    """Less the switches that hold nothing else, where the limits can do without them."""
    if not columns:
        return space
    gone = set(columns)
    narrowed = _merged(space, [[i] for i, members in enumerate(space.members) if not gone.issuperset(members)])
    return narrowed if len(narrowed) and narrowed.is_satisfiable() else space


def shortlisted(space: SearchSpace, order: list[int], needed: Collection[int]) -> SearchSpace:
    """`order` holds every switch, best first. Those of `needed` stay single."""
    singles = max(_SINGLE_SWITCHES, 2 * space.min_size, len(needed) + _FIRST_BLOCK)
    if len(space) <= singles + 2 * _FIRST_BLOCK:
        return space
    order = sorted(order, key=lambda switch: switch not in needed)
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
