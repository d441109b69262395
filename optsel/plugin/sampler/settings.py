"""A trial's other parameters as points of the unit cube, and their neighbours. A parameter may be absent."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

_STEP_RANGE = (0.03, 0.4)


@dataclass(frozen=True)
class Setting:
    value: Any
    distribution: BaseDistribution


type Settings = dict[str, Setting]


class Cube:
    """The parameters of these trials, each on its latest range. A category is its index, and an absent one NaN."""

    def __init__(self, trials: Sequence[FrozenTrial], switches: Container[str]) -> None:
        found = {name: how for trial in trials for name, how in trial.distributions.items() if name not in switches}
        self._distributions = dict(sorted(found.items()))
        self._n_choices = np.array([len(getattr(how, "choices", ())) for how in self._distributions.values()], int)

    def __len__(self) -> int:
        return len(self._distributions)

    def point(self, params: Mapping[str, Any]) -> np.ndarray:
        return np.array(
            [_place(how, params[name]) if name in params else np.nan for name, how in self._distributions.items()]
        )

    def settings(self, point: np.ndarray) -> Settings:
        places = zip(self._distributions.items(), point)
        return {name: Setting(_value(how, at), how) for (name, how), at in places if not np.isnan(at)}

    def squared_gaps(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """By parameter, left point and right point."""
        left, right = left.T[:, :, None], right.T[:, None, :]
        gaps = np.where(self._n_choices[:, None, None] > 0, 0.5 * (left != right), (left - right) ** 2)
        return np.where(np.isnan(left + right), 0.25 * (np.isnan(left) != np.isnan(right)), gaps)

    def around(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A neighbour of each: some numbers moved, and now and then another category."""
        shape, (least, most) = points.shape, np.log(_STEP_RANGE)
        steps = np.exp(rng.uniform(least, most, (len(points), 1))) * rng.normal(size=shape)
        moved = np.clip(points + steps * (rng.random(shape) < 0.6), 0, 1)
        others = np.where(rng.random(shape) < 0.15, np.floor(rng.random(shape) * self._n_choices), points)
        return np.where((self._n_choices > 0) & ~np.isnan(points), others, moved)


def _ends(how: BaseDistribution) -> tuple[float, float, bool]:
    assert isinstance(how, IntDistribution | FloatDistribution)
    return (np.log(how.low), np.log(how.high), True) if how.log else (how.low, how.high, False)


def _place(how: BaseDistribution, value: Any) -> float:
    if isinstance(how, CategoricalDistribution):
        return how.choices.index(value) if value in how.choices else np.nan
    low, high, is_log = _ends(how)
    return float(((np.log(value) if is_log else value) - low) / ((high - low) or 1))


def _value(how: BaseDistribution, place: float) -> Any:
    if isinstance(how, CategoricalDistribution):
        return how.choices[int(place)]
    assert isinstance(how, IntDistribution | FloatDistribution)
    low, high, is_log = _ends(how)
    value = float(np.exp(low + place * (high - low)) if is_log else low + place * (high - low))
    if how.step is not None:
        value = how.low + round((value - how.low) / how.step) * how.step
    return min(max(value, how.low), how.high)
