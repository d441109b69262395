"""The two places where only a private part of Optuna serves. tests/test_sampler.py covers both."""

from typing import Any

import numpy as np
from optuna import Study
from optuna.samplers import BaseSampler


def whole_study(study: Study) -> Study:
    """Under HyperbandPruner a sampler is shown one bracket only, and would repeat the other brackets' subsets."""
    return getattr(study, "_study", study)


def generators_of(sampler: Any) -> list[np.random.RandomState]:
    """The generators inside a stock sampler, which offers no way to set its seed after construction."""
    found, queue, seen = [], [sampler], set()
    while queue:
        part = queue.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, np.random.RandomState):
            found.append(part)
        elif type(part).__name__ == "LazyRandomState":
            found.append(part.rng)
        elif isinstance(part, BaseSampler) or type(part).__module__.startswith("optuna.samplers"):
            queue.extend(getattr(part, "__dict__", {}).values())
    return found
