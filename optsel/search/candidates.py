"""Narrowing the user's space to the switches that the search works on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.plugin.search_space import SearchSpace
from optsel.search.association import by_association

# A switch each goes to the seeds' columns, their likely stand-ins, and the best others up to this many in all.
# The rest share switches, in blocks that double in size: every switch is a parameter that each trial must store.
_SINGLE_SWITCHES = 40
_FIRST_BLOCK = 8
_SURE = ["confirmed", "given"]
_TINY_SAMPLE = 200  # Rows, below which the filter confirms too little to go by.
_MOST_NOISE = 0.6  # Among the tentative columns that join.
_NOISE_PER_LUCKY_COLUMN = 20
# With more columns than its few rows, the filter misses so much that more of the next best join.
_FEWEST_CANDIDATES, _FEWEST_OF_MANY = 3, 100


@dataclass(frozen=True)
class Candidates:
    """The columns that a ranking may use.

    The filter saw the validation rows too. Columns that it let in on weak evidence may owe that to those very rows, so
    a fold takes as many, `n_lucky`, from all `others` by its own rows. With `sure_first` they are ranked last: given
    rows enough, a column that the filter could not confirm is most often the luckiest of the noise.
    """

    always: list[int]
    sure: list[int]
    others: list[int] = field(default_factory=list)
    n_lucky: int = 0
    sure_first: bool = False
    copies: dict[int, list[int]] = field(default_factory=dict)

    @classmethod
    def all_of(cls, space: SearchSpace) -> Candidates:
        return cls(space.always, space.switched_columns)

    @classmethod
    def in_folds(cls, full: SearchSpace, narrowed: SearchSpace, report: pd.DataFrame, n_rows: int) -> Candidates:
        is_confirmed = report["status"].isin(_SURE).to_numpy()
        is_usable = np.isfinite(report["evidence"].to_numpy(float))
        sure = [column for members in narrowed.members if is_confirmed[members].any() for column in members]
        others = sorted(
            {column for column in full.switched_columns if is_usable[column]}.union(
                narrowed.switched_columns
            ).difference(sure)
        )
        return cls(full.always, sure, others, len(narrowed.switched_columns) - len(sure), n_rows >= _TINY_SAMPLE)

    def within(self, space: SearchSpace) -> Candidates:
        """For the final ranking, which takes the filter's own lucky ones."""
        others = sorted(set(space.switched_columns).difference(self.sure))
        return replace(self, others=others, n_lucky=len(others))

    def with_copies(self, copies: dict[int, list[int]], space: SearchSpace) -> Candidates:
        """A copy that costs less, or comes with a group, is a rival in its own right."""
        price = {j: space.prices[i] for j, i in space.switch_of.items() if j in copies and len(space.members[i]) == 1}
        return replace(self, copies={j: [other for other in copies[j] if price.get(other) == price[j]] for j in price})

    def by_confidence(self, order: list[int]) -> list[int]:
        sure = set(self.sure)
        return sorted(order, key=lambda column: column not in sure) if self.sure_first else order

    def in_order(self, data: Dataset, rows: np.ndarray, seed: int) -> list[int]:
        """By their association with the target on these rows."""
        order = by_association(data, rows, self.sure + (self.others if self.n_lucky else []), seed)
        sure = set(self.sure)
        kept = sure.union([column for column in order if column not in sure][: self.n_lucky])
        return [column for column in order if column in kept]


def by_relevance(full: SearchSpace, report: pd.DataFrame, n_rows: int, keep_all: bool = False) -> SearchSpace:
    """Switches with a confirmed or promising column, and as many of the next best as the limits need.

    `keep_all` leaves out only constants and row ids.
    """
    evidence = report["evidence"].to_numpy(float)
    is_kept = np.isfinite(evidence) if keep_all else _promising(report, n_rows)
    kept = np.array([is_kept[members].any() for members in full.members], dtype=bool)
    strength = np.array([evidence[members].max() for members in full.members])
    order = np.lexsort((-strength, ~kept))
    fewest = _FEWEST_OF_MANY if n_rows < min(_TINY_SAMPLE, len(full)) else _FEWEST_CANDIDATES
    count = max(int(kept.sum()), min(fewest, int(np.isfinite(strength).sum())))
    while not (narrowed := _merged(full, [[i] for i in sorted(order[:count])])).is_satisfiable():
        count += 1 + count // 8
    return narrowed


def _promising(report: pd.DataFrame, n_rows: int) -> np.ndarray:
    """Tentative columns join only if most of them look real, or if the filter had too little to go on.

    A noise column is tentative because it happens to fit these rows, so it would help the search's scores too.
    """
    status, q_values = report["status"].to_numpy(), report["q_value"].to_numpy(float)
    kept, tentative = np.isin(status, _SURE), np.flatnonzero(status == "tentative")
    if n_rows < _TINY_SAMPLE or not kept.any():
        return np.asarray(status != "rejected")
    tentative = tentative[np.argsort(-report["evidence"].to_numpy(float)[tentative], kind="stable")]
    counts = np.arange(1, len(tentative) + 1)
    expected_noise = q_values[tentative] * (kept.sum() + counts) * (1 - kept.mean())
    # The added one keeps a lone lucky column out, unless there was hardly any noise for it to be the luckiest of.
    is_mostly_real = (expected_noise + min(1, (~kept).sum() / _NOISE_PER_LUCKY_COLUMN)) / counts <= _MOST_NOISE
    kept[tentative[: counts[is_mostly_real].max(initial=0)]] = True
    return np.asarray(kept)


def without(space: SearchSpace, columns: Collection[int]) -> SearchSpace:
    """Less the switches that hold nothing else, where the limits can do without them."""
    if not columns:
        return space
    narrowed = _merged(space, [[i] for i, members in enumerate(space.members) if set(members) - set(columns)])
    return narrowed if len(narrowed) and narrowed.is_satisfiable() else space


def is_crowded(space: SearchSpace, n_needed: int) -> bool:
    return len(space) > _n_singles(space, n_needed) + 2 * _FIRST_BLOCK


def _n_singles(space: SearchSpace, n_needed: int) -> int:
    return max(_SINGLE_SWITCHES, 2 * space.min_size, n_needed + _FIRST_BLOCK)


def shortlisted(space: SearchSpace, order: list[int], needed: Collection[int]) -> SearchSpace:
    """`order` holds every switch, best first. Those of `needed` stay single."""
    if not is_crowded(space, len(needed)):
        return space
    singles = _n_singles(space, len(needed))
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
