"""From the user's groups, costs and limits to a checked `SearchSpace`."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from optsel.data.names import positions
from optsel.plugin.search_space import SearchSpace


def build_space(
    names: list[str], groups: Any, always: Any, min_size: int, max_size: int | None, costs: Any, max_cost: float | None
) -> SearchSpace:
    for option, limit in (("min_features", min_size), ("max_features", 1 if max_size is None else max_size)):
        if not isinstance(limit, Integral) or limit < 1:
            raise ValueError(f"{option} must be a whole number of at least 1, not {limit!r}.")
    named_groups = _groups(names, groups)
    grouped = {column for members in named_groups.values() for column in members}
    units = [(name, [column]) for column, name in enumerate(names) if column not in grouped]
    units = sorted([*units, *named_groups.items()], key=lambda unit: unit[1][0])
    prices = _prices(names, units, costs)
    if prices is None and max_cost is not None:
        raise ValueError("max_cost needs costs: give each column's cost.")

    always = [always] if isinstance(always, str) else list(always)
    forced = set(positions([name for name in always if name not in named_groups], names, "always"))
    forced.update(named_groups[name][0] for name in always if name in named_groups)
    free = [i for i, (_, members) in enumerate(units) if forced.isdisjoint(members)]
    fixed = sorted(set(range(len(units))).difference(free))
    space = SearchSpace(
        columns=names,
        labels=[units[i][0] for i in free],
        members=[units[i][1] for i in free],
        always=sorted(column for i in fixed for column in units[i][1]),
        min_size=int(min_size),
        max_size=len(names) if max_size is None else min(int(max_size), len(names)),
        costs=None if prices is None else [prices[i] for i in free],
        always_cost=0.0 if prices is None else float(sum(prices[i] for i in fixed)),
        max_cost=None if max_cost is None else float(max_cost),
    )
    if min_size > len(names) or not space.is_satisfiable():
        raise ValueError(
            f"No subset of the {len(names)} columns meets min_features={min_size}, max_features={max_size} and "
            f"max_cost={max_cost}, with {len(space.always)} column(s) always included and groups kept whole."
        )
    return space


def _groups(names: list[str], groups: Any) -> dict[str, list[int]]:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        groups = {" + ".join(map(str, members)): members for members in groups}
    found = {str(label): sorted(set(positions(members, names, "feature_groups"))) for label, members in groups.items()}
    members = [column for columns in found.values() for column in columns]
    if not all(found.values()) or len(set(members)) < len(members):
        raise ValueError("Each of feature_groups needs a column, and no column may be in two groups.")
    return found


def _prices(names: list[str], units: list[tuple[str, list[int]]], costs: Any) -> list[float] | None:
    if costs is None:
        return None
    if not hasattr(costs, "items"):
        if len(costs) != len(names):
            raise ValueError(f"costs has {len(costs)} values for {len(names)} columns.")
        costs = dict(zip(names, costs))
    by_name = {str(name): float(cost) for name, cost in costs.items()}
    if not all(0 <= cost < np.inf for cost in by_name.values()):
        raise ValueError("costs must be finite and not negative.")
    labels = {label for label, _ in units}
    named_columns = [name for name in by_name if name not in labels]
    by_name |= {names[at]: by_name[name] for name, at in zip(named_columns, positions(named_columns, names, "costs"))}
    return [by_name.get(label, sum(by_name.get(names[column], 1.0) for column in members)) for label, members in units]
