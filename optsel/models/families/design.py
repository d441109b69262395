"""Columns as centred numeric terms, for the models that take neither gaps nor categories.

Arrays here are terms by rows. Each term is then summed in the same order whichever others come with it, so a score
does not depend on what happened to be encoded before.
"""

from dataclasses import dataclass, replace

import numpy as np

# A term for a rarer level or gap could only learn single rows by heart.
_FEWEST_MARKED = 3
# Marks are not standardised, which would blow up the rare ones. This gives an even one about a number's spread.
_MARK_SCALE = 1 / 1.5


@dataclass(frozen=True)
class Design:
    """A term is a column's number, or a mark of one of its `levels`; a level of NaN marks its gaps.

    `owner` gives each term's column. A gap among numbers counts as the median, and infinity as the extreme.
    With a `knee`, numbers further than that from the median grow only logarithmically.
    """

    owner: np.ndarray
    is_mark: np.ndarray
    levels: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    knee: np.ndarray | None
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, values: np.ndarray, categorical: np.ndarray, compress: bool = False) -> Design:
        """From rows by columns."""
        columns = np.ascontiguousarray(values.T, dtype=float)
        terms = [(j, False, np.nan) for j in np.flatnonzero(~categorical)]
        terms += [(j, True, level) for j in np.flatnonzero(categorical) for level in _common_levels(columns[j])]
        terms += [(j, True, np.nan) for j in np.flatnonzero(np.isnan(columns).sum(axis=1) >= _FEWEST_MARKED)]
        table = np.array(sorted(terms, key=lambda term: term[0]), dtype=float).reshape(-1, 3)
        owner, is_mark, levels = table[:, 0].astype(int), table[:, 1] > 0, table[:, 2:]

        is_finite = np.isfinite(columns)
        ordered, last = np.sort(np.where(is_finite, columns, np.nan), axis=1), is_finite.sum(axis=1, keepdims=True) - 1
        low, median, high = (_mean_near(ordered, at, last)[owner] for at in (0 * last, last // 2, last))
        centre, scale, numbers = np.zeros_like(low), np.full_like(low, _MARK_SCALE), ~is_mark
        design = cls(owner, is_mark, levels, low, median, high, None, centre, np.ones_like(low))
        raw = design.apply(values)
        if compress:
            design = replace(design, knee=_or_one(np.abs(raw - median).mean(axis=1, keepdims=True)))
            raw[numbers] = design._compressed(raw[numbers])
        centre = raw.mean(axis=1, keepdims=True)
        deviations = raw[numbers] - centre[numbers]
        size = _or_one(np.abs(deviations).max(axis=1, keepdims=True))  # So that squares neither vanish nor overflow.
        scale[numbers] = np.where((high > low)[numbers], size * (deviations / size).std(axis=1, keepdims=True), np.inf)
        return replace(design, centre=centre, scale=scale)

    def _compressed(self, numbers: np.ndarray) -> np.ndarray:
        if self.knee is None:
            return numbers
        return np.asarray(np.arcsinh((numbers - self.median[~self.is_mark]) / self.knee[~self.is_mark]))

    def apply(self, values: np.ndarray) -> np.ndarray:
        terms = np.ascontiguousarray(values.T, dtype=float)[self.owner]
        cells, levels, numbers = terms[self.is_mark], self.levels[self.is_mark], ~self.is_mark
        part = terms[numbers]
        if not np.isfinite(part).all():
            stand_ins = [self.median[numbers], self.high[numbers], self.low[numbers]]
            part = np.select([np.isnan(part), part == np.inf, part == -np.inf], stand_ins, part)
        terms[numbers] = self._compressed(part)
        terms[self.is_mark] = (cells == levels) | (np.isnan(cells) & np.isnan(levels))
        terms -= self.centre
        terms /= self.scale
        return terms


def _mean_near(ordered: np.ndarray, at: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Of the three values nearest to a place in each sorted column, so that the model keeps no one row's."""
    places = (at.clip(1, last - 1) + np.array([-1, 0, 1])).clip(0, last.clip(0))
    below, middle, above = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T[:, :, None]
    return np.asarray(middle + (below - middle) / 3 + (above - middle) / 3)


def _common_levels(column: np.ndarray) -> np.ndarray:
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return np.asarray(levels[counts >= _FEWEST_MARKED])


def _or_one(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, 1.0)
