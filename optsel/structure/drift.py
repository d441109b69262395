"""A date along which the rows drift: neighbours in time are alike, in the target and in the columns."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from optsel.data.dataset import Dataset
from optsel.data.table import as_numbers
from optsel.structure.profile import Label, Profile, index_labels, some_of

_CLOCK_NAME = re.compile(r"(.*[\W_])?(date|datetime|time|timestamp|day|week|month|year|period|step|t|ts|ds)", re.I)
_MOST_CLOCKS, _MOST_COMPARED, _MOST_PAIRS, _FEWEST_TIMES = 6, 64, 1000, 20
_TREND_DEGREE, _CLEAR_ERRORS, _DAY, _ROWS_IN_SERIES = 3, 3.5, 86_400, 10
# The correlation between neighbours in time that counts, and the share of the columns that must show it.
# A smooth trend is weaker evidence, since age shows one along a date of birth. So is a number with a clock's name.
_BEYOND_TREND, _WITH_TREND, _SOME, _MANY = 0.2, 0.5, 0.1, 0.3


@dataclass(frozen=True)
class Drift:
    """`times` holds ranks from 0."""

    label: Label
    times: np.ndarray
    strength: float


def find_drift(data: Dataset, profile: Profile, groups: np.ndarray | None, rng: np.random.Generator) -> Drift | None:
    """Rows of one group are alike anyway, so only neighbours from two groups count."""
    clocks = list(zip(range(_MOST_CLOCKS), _clocks(data)))
    others = np.flatnonzero(~np.isin(profile.columns, [label.position for _, (label, _, _) in clocks]))
    compared = profile.narrowed(others[some_of(len(others), _MOST_COMPARED, rng)])
    found = [_judge(data, compared, groups, *clock, rng) for _, clock in clocks]
    return max(filter(None, found), key=lambda drift: drift.strength, default=None)


def _clocks(data: Dataset) -> Iterator[tuple[Label, np.ndarray, bool]]:
    """Each with its values as numbers, and whether it is surely a date. Those come first."""
    table = data.table
    columns = [j for j, kind in enumerate(table.kinds) if kind in ("date", "categorical")]
    indexes = index_labels(table)
    for label in (*indexes, *(Label.of_column(table, j) for j in columns)):
        if label.kind == "date" and np.fmax.reduce(np.abs(label.values)) > _DAY:  # Less is a time of day.
            yield label, label.values, True
        elif label.levels is not None and (moments := _as_moments(label.levels)) is not None:
            yield label, np.append(moments, np.nan)[np.nan_to_num(label.values, nan=-1).astype(int)], True
    edges = sorted({*range(len(table.names))[:_MOST_PAIRS], len(table.names) - 1})
    for label in (*indexes, *(Label.of_column(table, j) for j in edges if _CLOCK_NAME.fullmatch(table.names[j]))):
        if label.kind == "numeric" and _CLOCK_NAME.fullmatch(label.name):
            yield label, label.values, False


def _as_moments(levels: pd.Index) -> np.ndarray | None:
    """Dates that were left as text, as `read_csv` leaves them."""
    if len(levels) < _FEWEST_TIMES or not re.match(r"\d+[-/.]\w|\w+ \d+,? \d", str(levels[0])):
        return None
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on a day that comes first.
        guesses = [guess_datetime_format(str(levels[0]), dayfirst=dayfirst) for dayfirst in (False, True)]
    for form in filter(None, ["ISO8601", *guesses]):
        moments = pd.to_datetime(levels.astype(str), format=form, errors="coerce", utc=True)
        if moments.notna().all():
            return as_numbers(pd.Series(moments), "date")
    return None


def _judge(
    data: Dataset,
    profile: Profile,
    groups: np.ndarray | None,
    label: Label,
    values: np.ndarray,
    is_date: bool,
    rng: np.random.Generator,
) -> Drift | None:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    ranks = np.cumsum(np.diff(values[order], prepend=-np.inf) > 0) - 1
    if len(order) < (1 - _SOME) * len(values) or ranks[-1] < _FEWEST_TIMES:
        return None
    if ranks[-1] < len(order) - 1:  # The rows of one date may be sorted by anything.
        order = order[np.argsort(ranks + rng.random(len(order)) / 2)]
    places = np.arange(len(order) - 1) if groups is None else np.flatnonzero(np.diff(groups[order]))
    places = places[some_of(len(places), _MOST_PAIRS, rng)]
    places = np.column_stack([places, places + 1]).ravel()
    rows = order[places]
    if len(rows) < 2 * _FEWEST_TIMES:
        return None
    outcome, points = data.target.rows(rows).outcome(), profile.points(rows)
    # What only counts up with the date, such as a year or a record number, is that date again.
    steps = np.diff(points[::2], axis=0)
    points = points[:, (steps > 0).any(axis=0) & (steps < 0).any(axis=0)]
    compared, n_pairs = np.hstack([outcome, points]), len(rows) // 2
    if groups is not None:
        compared, n_pairs = _across_groups(compared, groups[rows], ranks[-1])
    plain, beyond = _serial_correlations(compared, ranks[places] / ranks[-1])
    chance, n_parts = _CLEAR_ERRORS / np.sqrt(n_pairs), outcome.shape[1]
    tests = [(beyond, _BEYOND_TREND, _SOME), (plain, _WITH_TREND, _MANY)] if is_date else [(beyond, _WITH_TREND, _MANY)]
    for correlations, least, share in tests:
        target = max(plain[:n_parts].max(initial=0) * is_date, correlations[:n_parts].max(initial=0))
        n_drifting = np.count_nonzero(correlations[n_parts:] >= max(least, chance))
        if target >= max(least / 2, chance) and n_drifting >= max(min(2, points.shape[1]), share * points.shape[1], 1):
            times = np.zeros(len(values), int)  # A row with no date is only ever trained on.
            times[order] = ranks
            return Drift(label, times, float(plain.mean()))
    return None


def _across_groups(values: np.ndarray, groups: np.ndarray, n_times: int) -> tuple[np.ndarray, int]:
    """The values, and how many independent pairs they make. In a panel, each group's own level would hide the drift."""
    if len(groups) < _ROWS_IN_SERIES * len(np.unique(groups)):
        return values, len(np.unique(np.sort(groups.reshape(-1, 2)), axis=0))
    return values - pd.DataFrame(values).groupby(groups).transform("mean").to_numpy(), min(
        len(groups) // 2, 4 * n_times
    )


def _serial_correlations(values: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between the rows of each pair: as they are, and less a smooth trend."""
    trends = np.polynomial.legendre.legvander(2 * times - 1, _TREND_DEGREE)
    plain, beyond = (
        2 * (left[::2] * left[1::2]).sum(axis=0) / (np.square(left).sum(axis=0) + 1e-12)
        for left in (values - values.mean(axis=0), values - trends @ np.linalg.lstsq(trends, values)[0])
    )
    return plain, beyond
