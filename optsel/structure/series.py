"""An order in which the rows are a series: neighbours are alike, and grow apart with distance.

A date is taken at its word, so it is enough that the target shows this. The rows' order or a counter may be no time at
all, and most tables are sorted by something. There the target and two columns must plainly be series.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from optsel.data.dataset import Dataset
from optsel.data.structure import ROW_ORDER
from optsel.structure.labels import Label
from optsel.structure.profile import CHANCE, Profile, some_of

_MOST_CLOCKS, _MOST_COMPARED, _MOST_PAIRS = 6, 64, 2000  # These bound the work.
_FEWEST_TIMES = 20
_TREND_DEGREE = 3  # As in the filter. Age along a date of birth is such a trend, and no series.
_FAR, _ROWS_IN_SERIES = 10, 10
_OUT_OF_ORDER = 0.1  # The share of steps that may go back, as where a panel's next subject starts, or lack a date.
_LONGEST_CYCLE = 366
_SMOOTH_ALONG_DATE, _SMOOTH = 0.5, 0.65


@dataclass(frozen=True)
class Clock:
    """`columns` are the positions of those that it is read from."""

    name: str
    values: np.ndarray
    columns: tuple[int, ...]
    is_date: bool


@dataclass(frozen=True)
class Series:
    """`times` holds ranks from 0."""

    clock: Clock
    times: np.ndarray
    strength: float


def find_series(
    data: Dataset, profile: Profile, labels: list[Label], seeks_stretches: bool, rng: np.random.Generator
) -> Series | None:
    """Rows of one group are alike anyway, so only neighbours from two of them count."""
    dates = list(_dates(labels))[:_MOST_CLOCKS]
    counters = list(_counters(labels, data.n_rows))[:_MOST_CLOCKS] if seeks_stretches else []
    others = np.flatnonzero(~np.isin(profile.columns, [column for clock in dates for column in clock.columns]))
    compared = profile.narrowed(others[some_of(len(others), _MOST_COMPARED, rng)])
    for clocks in (dates, counters):
        found = [_judge(data, compared, data.groups, clock, rng) for clock in clocks]
        if best := max(filter(None, found), key=lambda series: series.strength, default=None):
            return best
    return None


def _dates(labels: list[Label]) -> Iterator[Clock]:
    for label in labels:
        if label.kind == "date":
            yield Clock(label.name, label.values, (label.position,), True)
    parts = [
        label for label in labels if label.kind == "whole" and 0 <= label.extent[0] < label.extent[1] <= _LONGEST_CYCLE
    ]
    for label in labels:
        if label.could_be_years and (clock := _from_year(label, parts)) is not None:
            yield clock


def _from_year(year: Label, parts: list[Label]) -> Clock | None:
    """With its month, week or day. Numbers are a date only if the rows follow them, or each row has its own."""
    clock = Clock(year.name, year.values, (year.position,), True)
    while not _are_distinct(clock.values):
        finer = [_refined(clock, part) for part in parts if part.position not in clock.columns]
        finer = [each for each in finer if _n_steps(each.values) > _n_steps(clock.values) or _are_distinct(each.values)]
        finer.sort(key=lambda each: _disorder(each.values))
        fitting = [each for each in finer if _disorder(each.values) <= _OUT_OF_ORDER or _are_distinct(each.values)]
        if not fitting or len(clock.columns) > 2:
            return clock if _disorder(clock.values) <= _OUT_OF_ORDER else None
        clock = fitting[0]
    return clock


def _refined(clock: Clock, part: Label) -> Clock:
    values = clock.values.astype(float) * (_LONGEST_CYCLE + 1) + part.values
    return Clock(f"{clock.name} and {part.name}", values, (*clock.columns, part.position), True)


def _n_steps(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(values)))


def _disorder(values: np.ndarray) -> float:
    steps = np.diff(values)
    return float(min(np.mean(steps < 0), np.mean(steps > 0)))


def _are_distinct(values: np.ndarray) -> bool:
    return all(len(pd.unique(part)) == len(part) for part in (values[:_MOST_PAIRS], values))


def _counters(labels: list[Label], n_rows: int) -> Iterator[Clock]:
    yield Clock(ROW_ORDER, np.arange(n_rows), (), False)
    for label in labels:
        low, high = label.extent
        if (
            label.kind == "whole"
            and high - low < 2 * n_rows
            and _disorder(label.values)
            and _are_distinct(label.values)
        ):
            yield Clock(label.name, label.values, (label.position,), False)


def _judge(
    data: Dataset, profile: Profile, groups: np.ndarray | None, clock: Clock, rng: np.random.Generator
) -> Series | None:
    order = np.argsort(clock.values)[: np.count_nonzero(~np.isnan(clock.values))]
    ranks = np.cumsum(np.diff(clock.values[order], prepend=-np.inf) > 0) - 1
    if len(order) < (1 - _OUT_OF_ORDER) * data.n_rows or ranks[-1] < _FEWEST_TIMES:
        return None
    if ranks[-1] < len(order) - 1:  # The rows of one date may be sorted by anything.
        order = order[np.argsort(ranks + rng.random(len(order)) / 2)]
    places = np.arange(len(order) - 1) if groups is None else np.flatnonzero(np.diff(groups[order]))
    places = places[some_of(len(places), _MOST_PAIRS, rng)]
    if len(places) < _FEWEST_TIMES:
        return None
    if clock.is_date:
        pairs = np.concatenate([places, places + 1])
        strength = _along_date(data, profile, groups, order[pairs], ranks[pairs])
    else:
        far = np.where(places + _FAR < len(order), places + _FAR, places - _FAR)
        strength = _along_counter(data, profile, order[np.concatenate([places, places + 1, far])])
    if strength is None:
        return None
    times = np.zeros(data.n_rows, int)  # A row with no date is only ever trained on.
    times[order] = ranks
    return Series(clock, times, strength)


def _along_date(
    data: Dataset, profile: Profile, groups: np.ndarray | None, rows: np.ndarray, ranks: np.ndarray
) -> float | None:
    """`rows` holds some rows, then the next of each."""
    outcome, n_pairs = data.target.rows(rows).outcome(), len(rows) // 2
    values = np.hstack([outcome, _wandering(profile.points(rows), n_pairs)])
    if groups is not None:
        values, n_pairs = _across_groups(values, groups[rows], ranks.max())
    target, columns = np.hsplit(values, [outcome.shape[1]])
    trends = np.polynomial.legendre.legvander(2 * ranks / ranks.max() - 1, _TREND_DEGREE)
    beyond_trend = target - trends @ np.linalg.lstsq(trends, target)[0]
    chance = -ndtri(CHANCE / _MOST_CLOCKS / max(1, target.shape[1])) / np.sqrt(n_pairs)
    strength = _correlations(target).max(initial=0)
    columns_follow = _two_reach(_correlations(columns), max(_SMOOTH_ALONG_DATE, chance))
    is_series = _correlations(beyond_trend).max(initial=0) > chance or (strength > chance and columns_follow)
    return float(strength) if is_series else None


def _along_counter(data: Dataset, profile: Profile, rows: np.ndarray) -> float | None:
    """`rows` holds some rows, then the next of each, then one far from each."""
    outcome, n_pairs = data.target.rows(rows).outcome(), len(rows) // 3
    n_changes = np.count_nonzero((outcome[:n_pairs] != outcome[n_pairs : 2 * n_pairs]).any(axis=1))
    least = max(_SMOOTH, -ndtri(CHANCE) / np.sqrt(n_pairs))
    strength = _smoothness(outcome).max(initial=0)
    if strength < least or n_changes <= outcome.shape[1] * _FAR / 2:  # A table that is sorted by class hardly changes.
        return None
    return float(strength) if _two_reach(_smoothness(_wandering(profile.points(rows), n_pairs)), least) else None


def _wandering(points: np.ndarray, n_pairs: int) -> np.ndarray:
    """The columns that change on most steps, both ways. What a table is sorted by repeats, or only rises."""
    steps = points[n_pairs : 2 * n_pairs] - points[:n_pairs]
    rises, falls = (steps > 0).mean(axis=0), (steps < 0).mean(axis=0)
    return np.asarray(points[:, (rises + falls > 1 / 2) & (np.minimum(rises, falls) > _OUT_OF_ORDER / 3)])


def _two_reach(values: np.ndarray, least: float) -> bool:
    return bool(np.count_nonzero(values >= least) >= np.clip(len(values), 1, 2))


def _correlations(values: np.ndarray) -> np.ndarray:
    """By column, between the first half of the rows and the second."""
    first, second = np.split(values, 2)
    return np.asarray(
        1 - np.square(first - second).mean(axis=0) / (2 * values.var(axis=0) + 1e-12) - (values.var(axis=0) < 1e-12)
    )


def _smoothness(values: np.ndarray) -> np.ndarray:
    """How much closer the next row is than any row, and than a far one. A trend with noise gets at most 1/2."""
    first, second, far = np.split(values, 3)
    near_step, far_step = (np.square(first - other).mean(axis=0) + 1e-12 for other in (second, far))
    return np.asarray((_correlations(np.vstack([first, second])) + 1 - near_step / far_step) / 2)


def _across_groups(values: np.ndarray, groups: np.ndarray, n_times: int) -> tuple[np.ndarray, int]:
    """The values, and how many independent pairs they make. In a panel, each group's own level would hide the drift."""
    if len(groups) < _ROWS_IN_SERIES * len(np.unique(groups)):
        return values, len(np.unique(np.sort(groups.reshape(2, -1), axis=0), axis=1).T)
    levels = pd.DataFrame(values).groupby(groups).transform("mean").to_numpy()
    return values - levels, min(len(groups) // 2, 4 * n_times)
