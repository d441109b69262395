"""Randomness that repeats, and never touches global state."""

from numbers import Integral
from typing import Any

import numpy as np


def resolve_seed(random_state: Any) -> int:
    """A whole-number seed. None draws one without touching NumPy's global state."""
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(4))
    raise ValueError(f"random_state must be None, a generator or a whole number below 2**32, not {random_state!r}.")


def derive_seed(seed: int, *path: int) -> int:
    """An independent seed for one numbered part of a job."""
    return int(np.random.SeedSequence(seed, spawn_key=path).generate_state(1)[0] >> 1)
