"""Noticing that the user's scorer or model has changed in a way that no fingerprint can see, by scoring again."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from optuna.trial import TrialState

from optsel.data.fingerprint import fingerprint
from optsel.models.objective import Failure, evaluate
from optsel.parallel.pools import Pool
from optsel.plugin.search_space import SearchSpace
from optsel.search.problem import Problem
from optsel.store import records, studies
from optsel.store.records import Records
from optsel.store.storage import Store
from optsel.store.trial_attrs import subset_of

_ROUNDING = 1e-7
# A model that no seed reaches differs from itself. Stored scores may differ by this many times as much.
_LEEWAY = 5


def first_current(name: str, is_stale: Callable[[str], bool]) -> str:
    """`name` or, if its scores no longer hold, the first of its successors whose do or that has none."""
    successors = (studies.with_fingerprint(name, fingerprint(name, number)) for number in itertools.count(1))
    return next(found for found in itertools.chain([name], successors) if not is_stale(found))


def have_changed(stored: Sequence[float], score_again: Callable[[], Sequence[float]]) -> bool:
    fresh = np.array(score_again())
    if np.allclose(fresh, stored, _ROUNDING, 0, equal_nan=True):
        return False
    if (np.isnan(fresh) != np.isnan(stored)).any():
        return True
    return bool(np.nanmax(np.abs(fresh - stored)) > _LEEWAY * np.nanmax(np.abs(fresh - score_again())))


def current_name(problem: Problem, name: str, store: Store, pool: Pool) -> str:
    if not problem.objective().runs_users_code:
        return name
    return first_current(name, lambda found: _is_stale(problem, found, store, pool))


def _is_stale(problem: Problem, name: str, store: Store, pool: Pool) -> bool:
    with store.guarded():
        study = studies.existing_study(store, name)
        trials = [] if study is None else study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        trial = next((trial for trial in trials if subset_of(trial) is not None and trial.intermediate_values), None)
        if study is None or trial is None:
            return False
        stored = Records(study)
    space = SearchSpace.of(stored[records.SPACE])
    problem = problem.resumed(stored[records.SETTINGS]).guided(stored.get(records.CURVE), space)
    objective = problem.trial_objective(single_thread=not pool.is_local)
    subset = space.positions(subset_of(trial) or 0), space.hyperparameters(trial.params)
    folds = problem.folds()

    def score_again() -> list[float]:
        scores = pool.gather(evaluate, ((objective, *subset, folds[step]) for step in trial.intermediate_values))
        return [np.nan if isinstance(score, Failure) else score for score in scores]

    return have_changed(list(trial.intermediate_values.values()), score_again)
