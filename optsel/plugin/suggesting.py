"""How a trial gets its subset and records it, in a user's objective and in `SubsetSearch` alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna import Study, Trial

from optsel.plugin.history import History, history_of
from optsel.plugin.internals import was_enqueued
from optsel.plugin.sampler.subset_sampler import SubsetSampler, give_up
from optsel.plugin.search_space import SearchSpace, bits_of
from optsel.store import trial_attrs
from optsel.store.records import SPACE, Records
from optsel.store.trial_attrs import subset_of
from optsel.store.workers import process_id

# Each parameter is a write to the storage. Past this many switches, SubsetSampler writes only those that are on.
WIDE = 256


def suggest_subset(trial: Trial, space: SearchSpace, index: int) -> int:
    """The trial's subset, drawn now unless it has one. `index` counts the evaluations before it."""
    if (mask := subset_of(trial)) is not None:
        return mask
    history, sampler = _history_on(trial.study, space), trial.study.sampler
    with history.lock:
        is_free = not was_enqueued(history.running[trial.number])
    if isinstance(sampler, SubsetSampler) and is_free:
        mask = _claim(trial, space, sampler, history)
        for i in bits_of(mask) if len(space) > WIDE else range(len(space)):
            trial.suggest_int(space.params[i], 0, 1)
    else:
        mask = _draw_switches(trial, space, index)
    trial_attrs.write(trial, subset_attrs(space, mask))
    return mask


def subset_attrs(space: SearchSpace, mask: int) -> dict[str, Any]:
    return trial_attrs.for_readers(space.names(mask)) | trial_attrs.for_subset(mask)


def allowed_mask(space: SearchSpace, params: Mapping[str, Any]) -> int:
    mask = space.mask_of_params(params)
    if not space.allows(space.on(mask)):
        raise ValueError(f"These parameters switch on {space.names(mask)}, which breaks the space's limits.")
    return mask


def _history_on(study: Study, space: SearchSpace) -> History:
    history = history_of(study)
    with history.lock:
        if history.sync(study).space is None:
            Records(study).put(SPACE, space)
            history.sync(study)
        if history.space != space:
            raise ValueError(
                f"Study {study.study_name!r} was started with other columns or limits than this "
                "FeatureSpace has. Its trials would be misread: use a new study."
            )
    return history


def _claim(trial: Trial, space: SearchSpace, sampler: SubsetSampler, history: History) -> int:
    """Announce a subset, then step back if another worker turns out to have announced the same."""
    trial_attrs.write(trial, trial_attrs.for_worker(process_id()))
    drawn = space.hyperparameters(trial.params)
    contested: set[int] = set()
    while (proposal := sampler.propose(history, trial.number, history.abandoned(), drawn, contested)) is not None:
        earlier = len(history.rows_of.get(proposal.mask, ()))
        trial_attrs.write(trial, trial_attrs.for_subset(proposal.mask))
        with history.lock:
            gone = {trial.number, *history.sync(trial.study).abandoned()}
            rivals = [subset_of(other) for number, other in history.running.items() if number not in gone]
            if proposal.mask not in rivals and len(history.rows_of.get(proposal.mask, ())) == earlier:
                return proposal.mask
        contested.add(proposal.mask)
    if contested:
        trial_attrs.write(trial, trial_attrs.for_subset(None))
    return int(give_up(trial.study))


def _draw_switches(trial: Trial, space: SearchSpace, index: int) -> int:
    """Ask any sampler for each switch, narrowing the range of those that a limit decides."""
    # In a fixed order, the first columns would use up a size limit in every trial.
    order = np.random.default_rng(index).permutation(len(space)).tolist()
    space.walk(order, lambda i, low, high: trial.suggest_int(space.params[i], min(low, high), high))
    return allowed_mask(space, trial.params)  # Enqueued parameters override the narrowing.
