"""A date's place in the week, the year, the month and the day."""

import calendar
from dataclasses import dataclass

import numpy as np
import pandas as pd

from optsel.data.table import Table

# By name: pandas' attribute, and the labels of its values if they have no order.
_CYCLES: dict[str, tuple[str, list[str] | None]] = {
    "weekday": ("day_of_week", [day.name.title() for day in calendar.Day]),
    "month": ("month", ["", *(month.name.title() for month in calendar.Month)]),
    "hour": ("hour", [f"{hour:02}" for hour in range(24)]),
    "day of month": ("day", None),
    "day of year": ("day_of_year", None),
}


# The share of the variance that a cycle may cost in noise. It may act only together with other columns.
_SPARE = 0.01


@dataclass(frozen=True)
class Cycles:
    """Those that vary in the training rows, read off the clock of the column's own time zone."""

    zone: str
    names: tuple[str, ...]

    @classmethod
    def learn(cls, table: Table, column: int, rows: np.ndarray) -> Cycles:
        every = cls(table.encoding.clock(column).zone, tuple(_CYCLES))
        values = every.apply(table, column, rows)
        return cls(every.zone, tuple(name for name, own in zip(_CYCLES, values.T) if pd.Series(own).nunique() > 1))

    def paying(self, table: Table, column: int, rows: np.ndarray, outputs: np.ndarray) -> Cycles:
        """Less those whose many levels cost more than they explain, by Akaike's criterion. On few rows most do."""
        centred, kept = outputs - outputs.mean(axis=0), []
        centred = centred / (np.abs(centred).max() or 1)
        for name, labels, codes in zip(self.names, self.labels, self.apply(table, column, rows).T):
            by_level = pd.DataFrame(centred).groupby(codes)
            explained = np.nansum(np.square(by_level.transform("mean").to_numpy())) / (np.square(centred).sum() or 1)
            if labels is None or explained + _SPARE > 2 * (by_level.ngroups - 1) / len(rows):
                kept.append(name)
        return Cycles(self.zone, tuple(kept))

    @property
    def labels(self) -> list[list[str] | None]:
        return [_CYCLES[name][1] for name in self.names]

    def apply(self, table: Table, column: int, rows: np.ndarray) -> np.ndarray:
        seconds = np.floor(table.values[rows, column]).astype("datetime64[s]")
        moments = pd.DatetimeIndex(seconds, tz="UTC").tz_convert(self.zone).tz_localize(None)
        return (
            np.array([getattr(moments, _CYCLES[name][0]) for name in self.names], float)
            .reshape(len(self.names), len(rows))
            .T
        )
