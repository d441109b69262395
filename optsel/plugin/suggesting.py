"""How a trial gets its subset and records it, in a user's objective and in `SubsetSearch` alike."""

import contextlib
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from optuna import Trial
from optuna.samplers import BaseSampler, BruteForceSampler, QMCSampler
from optuna.trial import BaseTrial

from optsel.plugin.history import History, history_on
from optsel.plugin.internals import enqueued_params, fix_param, unwrapped
from optsel.plugin.pins import Pins
from optsel.plugin.sampler.subset_sampler import SPACE_IN_USE, SubsetSampler, give_up
from optsel.plugin.search_space import SearchSpace, bits_of
from optsel.store import trial_attrs
from optsel.store.trial_attrs import subset_of
from optsel.store.workers import process_id

# Each parameter is a write to the storage. Past this many switches, SubsetSampler writes only those that are on.
WIDE = 256


def suggest_subset(trial: Trial, space: SearchSpace, index: int) -> int:
    """The trial's subset, drawn now unless it has one. `index` counts the evaluations before it."""
    drawn, mask = trial.params, subset_of(trial)
    if mask is not None and space.index_of.keys() <= drawn.keys() and space.mask_of_params(drawn) == mask:
        return mask
    history, (sampler, fixed) = history_on(trial.study, space), unwrapped(trial.study.sampler)
    with history.lock:
        running = history.running.get(trial.number)
    enqueued = None if running is None else enqueued_params(running)
    settled = {**fixed, **(enqueued or {}), **drawn}
    pins = Pins.of(space, _spelled_out(space, enqueued or {}) | settled)
    if isinstance(sampler, SubsetSampler):
        # A retry goes on with the subset that was announced. Attributes that came with no switch are another trial's.
        if mask is None or not Pins.of(space, drawn) or not pins.admit(mask):
            mask = _claim(trial, sampler, history, pins, space.hyperparameters(settled), enqueued is not None)
        for i in bits_of(mask) if len(space) > WIDE and mask else range(len(space)):
            if space.params[i] not in drawn:
                trial.suggest_int(space.params[i], 0, 1)
    else:
        mask = _draw_switches(trial, pins.narrow(space), index, sampler)
        for i in bits_of(pins.on | pins.off):
            if (name := space.params[i]) not in drawn:
                trial.suggest_int(name, *((0, 1) if name in settled else (0, 0)))
    trial_attrs.write(trial, subset_attrs(space, mask))
    return mask


def suggest_through(wrapper: BaseTrial, space: SearchSpace) -> int:
    """For a trial that only forwards its calls, as in distributed training, and so does not show its study."""
    index, token = 0, SPACE_IN_USE.set(space)
    with contextlib.suppress(NotImplementedError):  # A trial need not have a number.
        index = wrapper.number
    try:
        mask = _draw_switches(wrapper, space, index)
    finally:
        SPACE_IN_USE.reset(token)
    trial_attrs.write(wrapper, subset_attrs(space, mask))
    return mask


def subset_attrs(space: SearchSpace, mask: int) -> dict[str, Any]:
    return trial_attrs.for_readers(space.names(mask)) | trial_attrs.for_subset(mask)


def _spelled_out(space: SearchSpace, params: Mapping[str, Any]) -> dict[str, Any]:
    """In a wide space, parameters that only switch on are a whole subset, since that is how one is stored."""
    named = Pins.of(space, params)
    is_whole = len(space) > WIDE and named.on and not named.off and space.allows(space.on(named.on))
    return dict.fromkeys(space.params, 0) if is_whole else {}


def _claim(
    trial: Trial, sampler: SubsetSampler, history: History, pins: Pins, drawn: Mapping[str, Any], is_enqueued: bool
) -> int:
    """Announce a subset, then step back if another worker turns out to have announced the same."""
    trial_attrs.write(trial, trial_attrs.for_worker(process_id()))
    contested: set[int] = set()
    while proposal := sampler.propose(history, trial.number, history.abandoned(), drawn, contested, pins):
        earlier = len(history.rows_of.get(proposal.mask, ()))
        trial_attrs.write(trial, trial_attrs.for_subset(proposal.mask))
        with history.lock:
            gone = {trial.number, *history.sync(trial.study).abandoned()}
            rivals = [subset_of(other) for number, other in history.running.items() if number not in gone]
            if proposal.goal == "share" or (
                proposal.mask not in rivals and len(history.rows_of.get(proposal.mask, ())) == earlier
            ):
                return proposal.mask
        contested.add(proposal.mask)
    assert history.space is not None
    # What the user asked for is evaluated, even a second time.
    is_whole = (pins.on | pins.off).bit_count() == len(history.space) > 0
    mask = next(pins.narrow(history.space).every_mask()) if is_enqueued or is_whole else None
    if mask is not None or subset_of(trial) is not None:
        trial_attrs.write(trial, trial_attrs.for_subset(mask))
    return int(give_up(trial.study)) if mask is None else mask


def _draw_switches(trial: BaseTrial, space: SearchSpace, index: int, sampler: BaseSampler | None = None) -> int:
    """Ask any sampler for each switch, narrowing the range of those that a limit decides."""

    def choose(switch: int, low: int, high: int) -> int:
        name = space.params[switch]
        if isinstance(sampler, QMCSampler) and low >= high:  # It keeps the first trial's ranges for all later ones.
            fix_param(cast(Trial, trial), name, high)
            return trial.suggest_int(name, 0, 1)
        return trial.suggest_int(name, min(low, high), high)

    # In a fixed order, the first columns would use up a size limit in every trial. But brute force walks one tree.
    order = np.random.default_rng(0 if isinstance(sampler, BruteForceSampler) else index).permutation(len(space))
    return space.checked(space.walk(order.tolist(), choose))
