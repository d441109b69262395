"""Rows that were made between two others of their class, as SMOTE makes them.

Such a row lies on a straight line between two more. How nearly real rows do depends on the table, so the class in
which they do so least is the yardstick.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from optsel.data.dataset import Dataset
from optsel.data.table import blocks
from optsel.structure.profile import Profile, some_of

# These bound the work. A row's two parents are sought among its nearest rows, and one of them among the very nearest.
_MOST_COLUMNS, _MOST_CLASSES, _PROBES, _MOST_PAIRS, _FEWEST_NEAR, _VERY_NEAR, _TREE_COLUMNS = (
    24,
    12,
    16,
    4_000_000,
    64,
    12,
    8,
)
_FEWEST_ROWS, _ROWS_FOR_ROUNDING = 20, 20_000
_FEWEST_COLUMNS = 3  # In a plane, real rows line up too often.
_STRAIGHTER = 20  # A made row is bent this many times less than the yardstick's straightest.
_SHARPEST = 2.0  # Of a bend: the way turns right back.
_FEWEST_MADE = 3  # Of the probes.


def find_interpolated(data: Dataset, profile: Profile, rng: np.random.Generator) -> np.ndarray | None:
    """Which rows were made."""
    if not data.target.HAS_CLASSES:
        return None
    counts = np.bincount(data.y)
    codes = [code for code in np.argsort(-counts, kind="stable")[:_MOST_CLASSES] if counts[code] >= _FEWEST_ROWS]
    classes = [np.flatnonzero(data.y == code) for code in codes]
    is_made = np.zeros(data.n_rows, bool)
    for rows in classes:
        measured = _measured(data, profile, rows, rng)
        if len(measured.columns) < _FEWEST_COLUMNS:
            continue
        own = _Class(data, measured, rows)
        bend = np.sort(own.probed_bends(rng))[_FEWEST_MADE - 1]
        if bend < _SHARPEST / _STRAIGHTER:
            yardsticks = [_Class(data, measured, other, is_yardstick=True) for other in classes if other is not rows]
            others = [yardstick.probed_bends(rng).min() for yardstick in yardsticks]
            # A class in which these columns do not vary has no bends to measure.
            limit = max((other for other in others if np.isfinite(other)), default=0) / _STRAIGHTER
            if bend < limit:
                is_made[np.setdiff1d(rows, _real_rows(data, measured, rows, limit))] = True
    return is_made if is_made.any() else None


def _real_rows(data: Dataset, profile: Profile, rows: np.ndarray, limit: float) -> np.ndarray:
    """Made rows crowd out each other's parents, so what is left is looked at again. A copy lies at a line's end."""
    while (is_made := _Class(data, profile, rows).all_bends() < limit).any():
        rows = rows[~is_made]
    cells = data.table.cells(rows, profile.columns).astype(np.float32)
    return rows[np.unique(cells, axis=0, return_index=True)[1]]


def _measured(data: Dataset, profile: Profile, rows: np.ndarray, rng: np.random.Generator) -> Profile:
    """The columns whose values seldom repeat in these rows, as interpolated ones would not.

    Whole numbers were rounded afterwards, so they serve only if too few others do.
    """
    numeric = np.flatnonzero(profile.is_fine & ~data.table.categorical[profile.columns])[: 4 * _MOST_COLUMNS]
    cells = np.sort(data.table.cells(rows[some_of(len(rows), _FEWEST_NEAR, rng)], profile.columns[numeric]), axis=0)
    is_varied = (np.diff(cells, axis=0) > 0).mean(axis=0) > 1 / 2
    is_fractional = is_varied & (np.abs(cells - np.rint(cells)) > 0).any(axis=0)
    return profile.narrowed(
        numeric[is_fractional if is_fractional.sum() >= _FEWEST_COLUMNS else is_varied][:_MOST_COLUMNS]
    )


class _Class:
    def __init__(self, data: Dataset, profile: Profile, rows: np.ndarray, is_yardstick: bool = False) -> None:
        self._table, self._profile, self._rows = data.table, profile, rows
        # Neighbours are sought on the columns' own scale, as SMOTE does.
        self._widest = self._cells(slice(None), np.argsort(-profile.scale)[:_TREE_COLUMNS])
        gaps = np.diff(np.sort(self._cells(slice(None, None, 1 + len(rows) // _ROWS_FOR_ROUNDING)), axis=0), axis=0)
        self._rounding = np.nan_to_num(np.where(gaps > 0, gaps, np.inf).min(axis=0), posinf=0) / np.sqrt(12)
        self._rounding *= not is_yardstick  # The doubt must not loosen the bar.
        self._n_near = min(len(rows), max(_FEWEST_NEAR, _MOST_PAIRS // len(rows)))

    def _cells(self, own: np.ndarray | slice, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """With one more axis than `own`, which holds places among the class's rows."""
        rows, centre = self._rows[own], self._profile.centre[columns]
        cells = self._table.cells(rows.ravel(), self._profile.columns[columns]) - centre
        return np.asarray(np.nan_to_num(cells, copy=False, posinf=0, neginf=0).reshape(*rows.shape, -1))

    def probed_bends(self, rng: np.random.Generator) -> np.ndarray:
        probes = some_of(len(self._rows), _PROBES, rng)
        distances = (cdist(self._widest[[probe]], self._widest, "sqeuclidean")[0] for probe in probes)
        return self._bends(
            probes, np.array([np.argpartition(own, self._n_near - 1)[: self._n_near].copy() for own in distances])
        )

    def all_bends(self) -> np.ndarray:
        tree, every = KDTree(self._widest), np.arange(len(self._rows))
        parts = blocks(len(every), self._n_near * len(self._profile.columns))
        return np.concatenate(
            [self._bends(every[part], tree.query(self._widest[part], self._n_near)[1]) for part in parts]
        )

    def _bends(self, own: np.ndarray, near: np.ndarray) -> np.ndarray:
        """For each row, the least turn on a way from one near row through it to another: a chord of the unit circle."""
        legs = self._cells(near) - self._cells(own[:, None])
        # On each neighbourhood's own scale: along one column that dwarfed the others, any rows would line up.
        scale = np.abs(legs).mean(axis=1, keepdims=True)
        scale = np.where(scale > 0, scale, np.inf)
        legs = legs / scale
        lengths = np.linalg.norm(legs, axis=2, keepdims=True)
        # Rows that differ in few columns, as in a sparse table or on a grid, line up by nature.
        is_general = np.count_nonzero(legs, axis=2, keepdims=True) >= _FEWEST_COLUMNS
        lengths = np.where(is_general, lengths, np.inf)
        directions = legs / lengths
        shortest = np.argsort(lengths, axis=1)[:, :_VERY_NEAR]
        cosines = np.take_along_axis(directions, shortest, axis=1) @ directions.swapaxes(1, 2)
        bends = np.sqrt(2 * np.maximum(1 + cosines.min(axis=2), 1e-15))
        # Rounded values line up exactly by chance, so no way counts as straighter than rounding could bend it.
        blur = np.linalg.norm(self._rounding / scale, axis=2) / np.take_along_axis(lengths, shortest, axis=1)[:, :, 0]
        bends = np.maximum(bends, blur).min(axis=1)
        return np.where(is_general.any(axis=(1, 2)), bends, np.inf)
