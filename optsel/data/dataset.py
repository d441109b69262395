"""A checked table with its target, groups, time order and weights: what every stage works on."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit
from sklearn.utils import column_or_1d

from optsel.data.periods import period_order
from optsel.data.structure import Structure
from optsel.data.table import Table, as_numbers, is_polars, kind_of
from optsel.targets import Target, TargetColumn, read_target
from optsel.targets.follow_up import are_timedeltas, check_durations_are_known, in_days

_MOST_EVENT_CODES = 4
_EVENT_NAME = re.compile(r"event|status|cens|dead|died|death|fail|relaps|recur|observed|delta", re.IGNORECASE)
_DURATION_NAME = re.compile(r"time|durat|surv|follow|tenure|day|week|month|year|^(t|os|pfs|dfs)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`groups` holds codes from 0, and `time` ranks from 0 in which equal times share a rank.

    `structure` says which of them were found in the rows, and not declared. `is_made` marks the rows that were
    interpolated from others. `possible_subjects` is a column that is named like subjects, but was not found to be.
    The columns of `adjusted_for` have been taken out of the others, and explain the `confounded` share of the outcome.
    """

    table: Table
    target: Target
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    weight: np.ndarray | None = None
    structure: Structure | None = None
    is_made: np.ndarray | None = None
    possible_subjects: str | None = None
    adjusted_for: tuple[str, ...] = ()
    confounded: float | None = None

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What has been worked out from these rows and may be needed again. No copy or pickle keeps it."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def y(self) -> np.ndarray:
        return self.target.values

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def label_columns(self) -> dict[int, str]:
        """By position, the columns that label the rows and are no candidates, each with the reason."""
        labels, names = {} if self.structure is None else self.structure.labels, self.table.names
        labels |= dict.fromkeys(self.adjusted_for, "not a feature: the others are adjusted for it")
        return {names.index(name): reason for name, reason in labels.items() if name in names}

    @property
    def counted(self) -> np.ndarray:
        """Which rows are evidence: those that have weight and were not made from others."""
        has_weight = np.ones(self.n_rows, bool) if self.weight is None else self.weight > 0
        return has_weight if self.is_made is None else has_weight & ~self.is_made

    def as_declared(self) -> Dataset:
        """Without the groups and time that were only found."""
        if (found := self.structure) is None:
            return self
        groups, time = None if found.n_groups else self.groups, self.time if found.time is None else None
        return replace(self, groups=groups, time=time, structure=None, is_made=None)

    def weight_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weight is None else self.weight[rows]

    def rows(self, index: np.ndarray) -> Dataset:
        """Some of the rows. The task and the list of classes stay those of the whole."""
        return self._rows(index, self.table.rows(index))

    def _rows(self, index: np.ndarray, table: Table) -> Dataset:
        return replace(
            self,
            table=table,
            target=self.target.rows(index),
            groups=None if self.groups is None else _ranks(self.groups[index]),
            time=None if self.time is None else _ranks(self.time[index]),
            weight=self.weight_of(index),
            is_made=None if self.is_made is None else self.is_made[index],
        )

    def part(self, rows: np.ndarray | None, columns: list[int]) -> Dataset:
        """As `rows`, without copying the other columns. None takes every row."""
        table = self.table.part(rows, columns)
        return replace(self, table=table) if rows is None else self._rows(rows, table)


def prepare(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    cv: Any = None,
    task: str = "auto",
    metric: Any = None,
    estimator: Any = None,
    positive: Any = None,
) -> Dataset:
    """Check and encode a user's input. `metric` or `estimator` may settle the task, and any `cv` a time order."""
    if y is None:
        raise ValueError("Selection requires y to be passed, but the target y is None.")
    groups, time = (None if values is False else values for values in (groups, time))
    table = Table.of(X)
    n_rows = len(table.values)
    by_row = {"y": y, "groups": groups, "time": time, "sample_weight": sample_weight, "exposure": exposure}
    for name, values in by_row.items():
        _check_same_order(X, values, name)
    if time is None and any(isinstance(each, TimeSeriesSplit) for each in (cv if isinstance(cv, list) else [cv])):
        time = np.arange(n_rows)
    weight, exposure = (
        None if by_row[name] is None else _amounts(by_row[name], name, n_rows) for name in ("sample_weight", "exposure")
    )
    if exposure is not None:
        weight = exposure if weight is None else exposure * weight
    return Dataset(
        table,
        read_target(replace(_target_column(y, n_rows, positive), exposure=exposure), task, metric, estimator, positive),
        groups=None if groups is None else pd.factorize(as_vector(groups, "groups", n_rows))[0],
        time=None if time is None else _time_ranks(as_vector(time, "time", n_rows)),
        weight=weight,
    )


def read_alone(y: Any, sample_weight: Any) -> tuple[Target, np.ndarray | None]:
    data = prepare(np.zeros((len(y), 1)), y, sample_weight=sample_weight)
    return data.target, data.weight


def _check_same_order(X: Any, values: Any, name: str) -> None:
    if not (isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame)):
        return
    ours, theirs = X.index, values.index
    if len(ours) == len(theirs) and not ours.equals(theirs) and ours.is_unique and ours.isin(theirs).all():
        raise ValueError(
            f"The indexes of X and {name} hold the same labels in another order, so it is unclear which rows belong "
            f"together. Pass {name}.loc[X.index] to pair them by label, or {name}.to_numpy() to pair them by position."
        )


def as_vector(values: Any, name: str, n_rows: int, X: Any = None, allows_gaps: bool = False) -> pd.Series:
    _check_same_order(X, values, name)
    if isinstance(values, str):
        raise ValueError(f"{name} must hold one value per row, not a column's name: pass frame[{values!r}].")
    if is_polars(values):
        values = values.to_pandas()
    if not isinstance(values, pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray | list):
        values = np.asarray(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must be one column, but its shape is {np.shape(values)}.")
    vector = pd.Series(values)
    if len(vector) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but {name} has {len(vector):,}: their lengths must be equal.")
    if not allows_gaps and (missing := np.flatnonzero(vector.isna())).size:
        raise ValueError(
            f"{name} has {missing.size:,} missing value(s) (NaN), the first at row {missing[0]}. Drop those rows."
        )
    return vector


def _target_column(y: Any, n_rows: int, positive: Any) -> TargetColumn:
    y = y.to_pandas() if is_polars(y) else y
    y = pd.DataFrame(y) if getattr(getattr(y, "dtype", None), "names", None) else y
    if not (isinstance(y, pd.DataFrame) and y.shape[1] == 2):
        return _one_column(y, n_rows)
    events, durations = _events_and_durations(y, positive)
    check_durations_are_known(events, durations.isna().to_numpy())
    column = _one_column(durations, n_rows)
    if are_timedeltas(column.labels):
        column = replace(column, numbers=in_days(column.labels))
    is_shown = column.is_date or _EVENT_NAME.search(str(events.name)) or _DURATION_NAME.search(str(durations.name))
    return replace(column, events=as_vector(events, "The event", n_rows), is_pair_unclear=not is_shown)


def _one_column(y: Any, n_rows: int) -> TargetColumn:
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        y = column_or_1d(y, warn=True)  # As scikit-learn's own models do.
    labels, name = as_vector(y, "y", n_rows), getattr(y, "name", None)
    kind = kind_of(labels)
    numbers = None if kind in ("categorical", "ordinal") else as_numbers(labels, kind)
    if numbers is not None and not np.isfinite(numbers).all():
        raise ValueError("y contains infinity. Drop those rows.")
    return TargetColumn(labels, numbers, kind == "date", None if name is None else str(name))


def _events_and_durations(y: pd.DataFrame, positive: Any) -> tuple[pd.Series, pd.Series]:
    """In either order. The first sign that only one of the two columns shows marks the event."""
    first, second = y.iloc[:, 0], y.iloc[:, 1]
    signs: list[Callable[[pd.Series], object]] = [
        lambda column: kind_of(column) not in ("numeric", "date"),
        lambda column: positive is None and column.dropna().isin([0, 1]).all(),
        lambda column: _EVENT_NAME.search(str(column.name)) and not _DURATION_NAME.search(str(column.name)),
        lambda column: not _DURATION_NAME.search(str(column.name)) and (positive is not None or _has_few(column)),
        lambda column: _has_few(column) and column.nunique() < y.nunique().max() / 2,
    ]
    for sign in signs:
        if bool(sign(first)) != bool(sign(second)):
            return (first, second) if sign(first) else (second, first)
    raise ValueError(
        "y must be one column, or the event and the duration of a survival target. If it is those, it is unclear which "
        'is which: name them "event" and "duration".'
    )


def _has_few(column: pd.Series) -> bool:
    return bool(column.nunique() <= _MOST_EVENT_CODES)


def _time_ranks(time: pd.Series) -> np.ndarray:
    kind = kind_of(time)
    if kind == "ordinal":
        return _ranks(time.cat.codes.to_numpy())
    if kind == "categorical":
        codes, labels = pd.factorize(time)
        if (periods := period_order(pd.Index(labels))) is not None:
            return _ranks(periods[codes])
        parsed = pd.to_datetime(time.astype(str), format="ISO8601", utc=True, errors="coerce")
        if parsed.isna().any():
            raise ValueError(
                f"time holds text such as {time[parsed.isna()].iloc[0]!r}, whose order is unclear. "
                "Pass numbers, datetimes, or text such as 2024-12-31 or 2024 Q4."
            )
        time, kind = parsed, "date"
    return _ranks(as_numbers(time, kind))


def _amounts(given: Any, name: str, n_rows: int) -> np.ndarray:
    values = as_numbers(as_vector(given, name, n_rows), "numeric")
    if not np.isfinite(values).all() or (values < 0).any():
        raise ValueError(f"{name} must be finite and not negative.")
    if not values.any():
        raise ValueError(f"{name} must hold at least one weight that is not zero.")
    return values


def _ranks(values: np.ndarray) -> np.ndarray:
    return cast(np.ndarray, np.unique(values, return_inverse=True)[1])
