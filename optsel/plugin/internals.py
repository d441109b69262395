"""The places where only a private part of Optuna serves. The sampler and search tests cover each."""

import copy
import copyreg
import io
import pickle
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna import Study, Trial
from optuna.samplers import BaseSampler, PartialFixedSampler
from optuna.trial import FrozenTrial

_LOCK = type(threading.Lock())


def whole_study(study: Study) -> Study:
    """Under HyperbandPruner a sampler is shown one bracket only, and would repeat the other brackets' subsets."""
    return getattr(study, "_study", study)


def enqueued_params(trial: FrozenTrial) -> dict[str, Any] | None:
    return trial.system_attrs.get("fixed_params")


def fix_param(trial: Trial, name: str, value: Any) -> None:
    """Make the next suggestion of this parameter give this value, whatever its range."""
    trial._fixed_params = {name: value} | trial._fixed_params


def unwrapped(sampler: BaseSampler) -> tuple[BaseSampler, dict[str, Any]]:
    """The sampler inside any `PartialFixedSampler`, and the parameters that it fixes."""
    fixed: dict[str, Any] = {}
    while isinstance(sampler, PartialFixedSampler):
        fixed = sampler._fixed_params | fixed
        sampler = sampler._base_sampler
    return sampler, fixed


def set_constraints(study: Study, trial: FrozenTrial, values: Sequence[float]) -> None:
    """A sampler is shown only a copy of the trial, and a constraint set on that is not stored."""
    live = Trial(whole_study(study), trial._trial_id)
    for position, value in enumerate(values):
        live.set_constraint(str(position), value)


def generators_of(sampler: Any) -> list[np.random.RandomState]:
    """The generators inside a stock sampler, which offers no way to set its seed after construction."""
    parts = [part.rng if type(part).__name__ == "LazyRandomState" else part for part in _parts_of(sampler)]
    return list({id(part): part for part in parts if isinstance(part, np.random.RandomState)}.values())


def copy_of(plugin: Any) -> Any:
    """A deep copy, also of the genetic samplers, which hold a lock."""
    fresh_locks = {id(part): threading.Lock() for part in _parts_of(plugin) if isinstance(part, _LOCK)}
    return copy.deepcopy(plugin, fresh_locks)


class Pickleable:
    """Stands in a pickle for a plugin that may hold a lock, and loads as that plugin."""

    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        pickler = pickle.Pickler(content := io.BytesIO())
        pickler.dispatch_table = {**copyreg.dispatch_table, _LOCK: lambda _: (new_lock, ())}
        pickler.dump(self._plugin)
        return pickle.loads, (content.getvalue(),)


def new_lock() -> Any:
    return threading.Lock()


def _parts_of(plugin: Any) -> list[Any]:
    parts = [plugin]
    for part in parts:
        if isinstance(part, BaseSampler) or type(part).__module__.startswith("optuna.samplers"):
            known = set(map(id, parts))
            parts += [inner for inner in getattr(part, "__dict__", {}).values() if id(inner) not in known]
    return parts
