"""Telling fold scores from whatever else an objective reports, such as boosting rounds or a running mean."""

import numpy as np

# A trial's value may be rounded. It counts as exact to this share of the spread of its reports, or to its last digit.
_ROUNDING, _THIRD_DECIMAL = 1e-3, 5e-4


class Reports:
    """Reports are folds if all finished trials share their steps, and each value is their mean less a size penalty."""

    def __init__(self) -> None:
        self._steps: frozenset[int] | None = None
        self._penalties = {"size": _Penalty(), "cost": _Penalty()}
        self.are_folds = False

    def add(self, reports: dict[int, float], value: float, sign: float, size: float, cost: float) -> None:
        scores = np.array(list(reports.values()))
        if not len(scores) or not np.isfinite(scores).all():
            return
        self._steps = self._steps or frozenset(reports)
        if self._steps != reports.keys():
            self._penalties = {}
        rounding = _ROUNDING * scores.std() + 1e-7 * abs(value) + _THIRD_DECIMAL * (value == round(value, 3))
        for by, penalty in list(self._penalties.items()):
            if not penalty.admits(size if by == "size" else cost, sign * (scores.mean() - value), value, rounding):
                del self._penalties[by]
        self.are_folds = any(penalty.is_shown for penalty in self._penalties.values())


class _Penalty:
    """What the values fall short of the means by. It must depend on size alone, and never fall with it."""

    def __init__(self) -> None:
        self._by_size: dict[float, tuple[float, float]] = {}
        self._rounding = 0.0
        self._is_zero, self._has_repeated = True, False

    def admits(self, size: float, penalty: float, value: float, rounding: float) -> bool:
        self._rounding = rounding = max(self._rounding, rounding)
        self._is_zero &= abs(penalty) <= rounding
        if self._is_zero or size in self._by_size:
            earlier, its_value = self._by_size.setdefault(size, (penalty, value))
            self._has_repeated |= abs(value - its_value) > 2 * rounding
            return abs(penalty - earlier) <= 2 * rounding
        self._by_size[size] = penalty, value
        return bool((np.diff(self._curve()[1]) >= -2 * rounding).all())

    def _curve(self) -> np.ndarray:
        return np.array([(size, penalty) for size, (penalty, _) in sorted(self._by_size.items())]).T

    @property
    def is_shown(self) -> bool:
        """A few rising numbers can be chance. The same one for two subsets, or a straight line, is not."""
        if self._is_zero:
            return True
        sizes, penalties = self._curve()
        if penalties[-1] < 0 and np.ptp(penalties) <= 2 * self._rounding:  # The end of a learning curve.
            return False
        if self._has_repeated:
            return True
        line = np.interp(sizes, sizes[[0, -1]], penalties[[0, -1]])
        return len(sizes) > 2 and bool(np.abs(penalties - line).max() <= 2 * self._rounding)
