"""The columns that might say whose a row is, or when it was taken: text, whole numbers and dates."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from optsel.data.periods import date_order, month_order
from optsel.data.table import Kind, Table, as_numbers, kind_of

# These bound the work on a wide table, where labels stand at its edges.
_FIRST_COLUMNS, _LAST_COLUMNS, _MOST_TEXT_COLUMNS, _PROBED_ROWS = 48, 12, 48, 20
_MOST_SCANNED = 8
_DAY = 86_400
_YEARS = (1800, 2100)
# Months, hours, days of the month and weeks, as their first and last values.
_CYCLES = {(1, 12), (0, 23), (1, 31), (1, 52), (1, 53)}


@dataclass(frozen=True)
class Label:
    """A column, or a level of the frame's index, whose `position` is then -1. Dates written as text count as dates."""

    name: str
    position: int
    kind: Literal["text", "whole", "date"]
    values: np.ndarray

    @property
    def extent(self) -> tuple[float, float]:
        return np.fmin.reduce(self.values), np.fmax.reduce(self.values)

    @property
    def could_be_years(self) -> bool:
        low, high = self.extent
        return self.kind == "whole" and _YEARS[0] <= low <= high <= _YEARS[1]

    @property
    def could_be_calendar(self) -> bool:
        return self.could_be_years or (self.kind == "whole" and self.extent in _CYCLES)


def labels_of(table: Table) -> list[Label]:
    if (sample := table.at_hand()) is not table:  # Each is read whole, so only the likeliest are.
        likeliest = sorted(labels_of(sample), key=_promise, reverse=True)[:_MOST_SCANNED]
        own = [(label.position, labels_of(table.columns([label.position]))) for label in likeliest]
        return [replace(label, position=at) for at, found in sorted(own) for label in found]
    levels = table.encoding.levels
    text = sorted(levels, key=lambda j: -len(levels[j]))[:_MOST_TEXT_COLUMNS]
    dates = [j for j, kind in enumerate(table.kinds) if kind == "date"][:_MOST_TEXT_COLUMNS]
    columns = sorted({*edge_columns(table).tolist(), *text, *dates})
    found = [_label(table.names[j], j, table.kinds[j], table.values[:, j], levels.get(j)) for j in columns]
    return [label for label in (*found, *_index_labels(table)) if label is not None]


def _promise(label: Label) -> tuple[bool, int]:
    return label.kind == "date" or label.could_be_calendar, len(pd.unique(label.values))


def edge_columns(table: Table) -> np.ndarray:
    every = np.arange(len(table.names))
    return np.union1d(every[:_FIRST_COLUMNS], every[-_LAST_COLUMNS:])


def _label(name: str, position: int, kind: Kind, values: np.ndarray, levels: pd.Index | None) -> Label | None:
    if kind == "date":  # Less than a day is a time of day.
        return Label(name, position, "date", values) if np.fmax.reduce(np.abs(values)) > _DAY else None
    if levels is None:
        is_whole = kind == "numeric" and _are_whole(values[:_PROBED_ROWS]) and _are_whole(values)
        return Label(name, position, "whole", values) if is_whole else None
    if not len(levels):
        return None
    label = Label(name, position, "text", values)
    if (numbers := date_order(levels)) is not None:
        return replace(label, kind="date", values=_decoded(values, numbers))
    if (numbers := month_order(levels)) is not None:
        return replace(label, kind="whole", values=_decoded(values, numbers))
    return label


def _are_whole(values: np.ndarray) -> bool:
    return not (np.abs(values - np.rint(values)) > 0).any() and not np.isinf(values).any()


def _decoded(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    positions = np.nan_to_num(codes, nan=-1).astype(int)
    return np.asarray(np.append(numbers, np.nan)[positions])


def _index_labels(table: Table) -> list[Label | None]:
    """A plain index of numbers is only the rows' order, unless it has a name."""
    if not isinstance(table.source, pd.DataFrame):
        return []
    labels, index = [], table.source.index
    for level in map(index.get_level_values, range(index.nlevels)):
        if level.name is None and level.dtype.kind in "iu" and index.nlevels == 1:
            continue
        column, levels = level.to_series(), None
        if (kind := kind_of(column)) in ("categorical", "ordinal"):
            codes, levels = pd.factorize(column)
            values = np.where(codes < 0, np.nan, codes)
        else:
            values = as_numbers(column, kind)
        labels.append(_label("the index" if level.name is None else str(level.name), -1, kind, values, levels))
    return labels
