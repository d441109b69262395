"""The hyperparameters that are tuned beside the subset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from sklearn.base import clone

from optsel.data.names import nearest_hint


@dataclass(frozen=True)
class Tuning:
    """A storage holds only plain choices, so others are stored as labels, which `objects` maps back."""

    distributions: dict[str, BaseDistribution] = field(default_factory=dict)
    objects: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, given: Mapping[str, BaseDistribution] | None, known: list[str] | None) -> Tuning:
        tuning = cls()
        for name, distribution in (given or {}).items():
            if not isinstance(distribution, BaseDistribution):
                raise ValueError(f"param_distributions[{name!r}] must be one of optuna.distributions.")
            if known is not None and name not in known:
                raise ValueError(f"The estimator has no parameter {name!r}. {nearest_hint(name, known)}")
            if isinstance(distribution, CategoricalDistribution):
                choices = [each.item() if isinstance(each, np.generic) else each for each in distribution.choices]
                stored = [_stored(choice, position) for position, choice in enumerate(choices)]
                tuning.objects[name] = {label: choice for label, choice in zip(stored, choices) if label is not choice}
                distribution = CategoricalDistribution(stored)
            tuning.distributions[name] = distribution
        return tuning

    def values(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        return {name: clone(self.objects.get(name, {}).get(value, value), safe=False) for name, value in stored.items()}


def _stored(choice: Any, position: int) -> Any:
    if choice is None or isinstance(choice, bool | int | float | str):
        return choice
    return repr(choice) if isinstance(choice, tuple) else f"{position}:{type(choice).__name__}"
