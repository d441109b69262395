import itertools

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from optsel import FeatureSpace, SubsetSampler

NAMES = list("abcdef")
LIMITS = st.fixed_dictionaries(
    {
        "feature_groups": st.sampled_from([None, [["a", "d"]], {"x": ["a", "b", "c"], "y": ["e", "f"]}]),
        "always": st.lists(st.sampled_from(NAMES), max_size=2, unique=True),
        "min_features": st.integers(1, 4),
        "max_features": st.integers(2, 7),
        "costs": st.lists(st.integers(0, 4), min_size=6, max_size=6),
        "max_cost": st.integers(3, 15),
    }
)


def allowed(feature_groups, always, min_features, max_features, costs, max_cost):
    groups = feature_groups.values() if isinstance(feature_groups, dict) else feature_groups or []
    return {
        subset
        for size in range(min_features, max_features + 1)
        for subset in itertools.combinations(NAMES, size)
        if set(always) <= set(subset)
        and all(set(group) <= set(subset) or set(group).isdisjoint(subset) for group in groups)
        and sum(costs[NAMES.index(name)] for name in subset) <= max_cost
    }


def explore(space, sampler, n_trials):
    seen = []

    def objective(trial):
        seen.append(tuple(space.suggest(trial)))
        assert tuple(space.columns_of(trial.params)) == seen[-1] == tuple(space.suggest(trial))
        return hash(tuple(map(ord, map(str, seen[-1])))) % 100

    optuna.create_study(sampler=sampler).optimize(objective, n_trials)
    return seen


@given(LIMITS, st.booleans())
def test_limits_hold_under_any_sampler_and_ours_tries_exactly_what_they_allow(limits, with_prior):
    if not (expected := allowed(**limits)):
        with pytest.raises(ValueError, match="No subset"):
            FeatureSpace(NAMES, **limits)
        return
    space = FeatureSpace(NAMES, **limits)
    assert set(explore(space, optuna.samplers.RandomSampler(0), 15)) <= expected
    assert sorted(explore(space, SubsetSampler(0, prior=range(6) if with_prior else None), 100)) == sorted(expected)


def test_a_size_limit_favours_no_column():
    space, counts = FeatureSpace(range(20), max_features=2), np.zeros(20)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for _ in range(200):
        counts[space.suggest(study.ask())] += 1
    assert counts.min() > 7


def test_enqueued_and_replayed_trials_mean_the_same_columns():
    space, study = FeatureSpace(NAMES), optuna.create_study(sampler=SubsetSampler(0))
    study.enqueue_trial(space.params_of(["b", "e"]))
    study.optimize(lambda trial: -(space.suggest(trial) == ["b", "e"]), 63)
    assert (study.best_trial.number, study.best_trial.user_attrs["columns"]) == (0, "b, e")
    assert space.suggest(study.best_trial) == space.suggest(optuna.trial.FixedTrial(study.best_params)) == ["b", "e"]
    assert [trial.value for trial in study.trials].count(-1) == 1


def test_a_study_refuses_another_space():
    study = optuna.create_study()
    FeatureSpace(NAMES).suggest(study.ask())
    FeatureSpace(NAMES).suggest(study.ask())
    with pytest.raises(ValueError, match="other columns or limits"):
        FeatureSpace(NAMES[::-1]).suggest(study.ask())


def test_wide_spaces_store_only_the_switches_that_are_on():
    space, study = FeatureSpace(range(3000), max_features=300), optuna.create_study(sampler=SubsetSampler(0))
    for _ in range(14):
        trial = study.ask()
        columns = space.suggest(trial)
        assert 1 <= len(trial.params) == len(columns) <= 300
        assert space.columns_of(trial.params) == columns
        study.tell(trial, len(columns))


def test_awkward_names_stay_apart_in_every_storage(optuna_storage):
    names = ["Age", "age", "age ", "x" * 600, "x" * 601, "nul\0", "<b>"]
    space, study = FeatureSpace(names), optuna.create_study(storage=optuna_storage, sampler=SubsetSampler(0))
    study.optimize(lambda trial: len(space.suggest(trial)), 1)
    assert space.columns_of(study.trials[0].params) == names


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_brute_force_visits_every_allowed_subset_once():
    space, seen = FeatureSpace(NAMES, max_features=2), []
    study = optuna.create_study(sampler=optuna.samplers.BruteForceSampler(seed=0))
    study.optimize(lambda trial: seen.append(tuple(space.suggest(trial))) or 0)
    assert len(seen) == len(set(seen)) == 6 + 15


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_a_quasi_random_sampler_draws_each_column_about_as_often_under_a_cap():
    space, seen = FeatureSpace(NAMES, max_features=2), []
    study = optuna.create_study(sampler=optuna.samplers.QMCSampler(seed=0))
    study.optimize(lambda trial: seen.extend(space.suggest(trial)) or 0, n_trials=64)
    assert min(map(seen.count, NAMES)) > max(map(seen.count, NAMES)) / 3
