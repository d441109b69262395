"""Whether discrete hyperparameters have any combination left, also where some depend on others."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

_MOST_CHOICES = 1000


def choices_of(distribution: BaseDistribution) -> list[Any] | None:
    """Every value, or None where there are too many to use up."""
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low, high, step = distribution.low, distribution.high, distribution.step
    if low == high:
        return [low]
    if step is None or (high - low) / step > _MOST_CHOICES:
        return None
    return [min(low + step * i, high) for i in range(round((high - low) / step) + 1)]


def used_up(trials: Sequence[FrozenTrial], drawn: Mapping[str, Any], switches: Container[str]) -> bool:
    """Whether `trials` hold every way to complete the hyperparameters `drawn` so far."""
    matching = [t for t in trials if all(name in t.params and _same(t.params[name], drawn[name]) for name in drawn)]
    if not matching:
        return False
    name = next((name for name in matching[0].params if name not in drawn and name not in switches), None)
    if name is None:
        return True
    choices = choices_of(matching[0].distributions[name])
    return choices is not None and all(used_up(matching, {**drawn, name: choice}, switches) for choice in choices)


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return abs(left - right) <= 1e-12 * abs(left)
    return bool(left == right)
