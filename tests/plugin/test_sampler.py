import pickle
import subprocess
import sys

import numpy as np
import optuna
import pytest

from optsel import FeatureSpace, FoldPruner, Landscape, SubsetSampler

USEFUL = {3, 11, 20, 34, 47}


def worth(columns):
    return len(USEFUL.intersection(columns)) - 0.05 * len(columns)


def subsets(study):
    return Landscape(study).subsets()["columns"].tolist()


def run(study, n_trials, space=None, **options):
    space = space or FeatureSpace(range(50))
    study.optimize(lambda trial: worth(space.suggest(trial)), n_trials, **options)
    return study


def new_study(sampler=None, **options):
    return optuna.create_study(direction="maximize", sampler=sampler or SubsetSampler(0), **options)


def test_it_finds_a_sparse_optimum_and_sooner_with_a_prior():
    assert run(new_study(), 120).best_value == worth(USEFUL)
    prior = np.random.default_rng(0).random(50) + 0.9 * np.isin(range(50), list(USEFUL))
    assert run(new_study(SubsetSampler(0, prior=prior)), 50).best_value == worth(USEFUL)


def test_it_minimises_too():
    space, study = FeatureSpace(range(50)), optuna.create_study(direction="minimize", sampler=SubsetSampler(0))
    study.optimize(lambda trial: -worth(space.suggest(trial)), 120)
    assert Landscape(study).alternatives() == [frozenset(map(str, USEFUL))]


def test_two_objectives_give_the_whole_front():
    space, study = (
        FeatureSpace(range(22)),
        optuna.create_study(directions=["maximize", "minimize"], sampler=SubsetSampler(0)),
    )

    def objective(trial):
        columns = space.suggest(trial)
        return len(USEFUL.intersection(columns)), len(columns)

    study.optimize(objective, 120)
    assert {tuple(trial.values) for trial in study.best_trials} == {(1, 1), (2, 2), (3, 3)}


def test_threads_repeat_no_subset(optuna_storage):
    found = subsets(run(new_study(storage=optuna_storage), 24, FeatureSpace(range(5)), n_jobs=4))
    assert len(set(found)) == 24


def test_workers_with_the_same_seed_repeat_no_subset(tmp_path):
    url, space = f"sqlite:///{tmp_path}/s.db", FeatureSpace(range(6))
    studies = [
        new_study(SubsetSampler(0, prior=range(6)), storage=url, study_name="s", load_if_exists=True) for _ in range(3)
    ]
    assert len({tuple(space.suggest(study.ask())) for _ in range(4) for study in studies}) == 12


def test_a_killed_and_resumed_study_makes_the_same_draws(tmp_path):
    path, space = str(tmp_path / "s.log"), FeatureSpace(range(12))
    code = f"""
import optuna, os, optsel
space = optsel.FeatureSpace(range(12))
def objective(trial):
    columns = space.suggest(trial)
    if trial.number == 15:
        os.kill(os.getpid(), 9)
    return len({USEFUL}.intersection(columns)) - 0.05 * len(columns)
storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend({path!r}))
sampler = optsel.SubsetSampler(0)
optuna.create_study(direction="maximize", sampler=sampler, storage=storage, study_name="s").optimize(objective)
"""
    subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(path))
    resumed = run(new_study(storage=storage, study_name="s", load_if_exists=True), 15, space)
    assert subsets(resumed) == subsets(run(new_study(), 30, space))


def test_a_failing_subset_gets_one_more_try_and_no_more():
    space, seen = FeatureSpace("abc"), []

    def objective(trial):
        seen.append("".join(space.suggest(trial)))
        return 1 / (seen[-1] != "ab")

    new_study().optimize(objective, 30, catch=ZeroDivisionError)
    assert sorted(seen) == ["a", "ab", "ab", "abc", "ac", "b", "bc", "c"]


@pytest.mark.parametrize("subset_first", [True, False])
def test_conditional_hyperparameters_are_used_up_without_a_repeat(subset_first):
    space, seen = FeatureSpace("abc"), []

    def objective(trial):
        columns = space.suggest(trial) if subset_first else None
        family = trial.suggest_categorical("family", ["tree", "line"])
        depth = trial.suggest_int("depth", 1, 2) if family == "tree" else 0
        seen.append((tuple(columns or space.suggest(trial)), family, depth))
        return len(seen[-1][0]) + depth

    new_study().optimize(objective, 100)
    assert len(seen) == len(set(seen)) == 7 * 3


def test_other_parameters_are_optimised_by_the_fallback():
    space, study = FeatureSpace(range(6)), new_study()
    study.optimize(lambda trial: worth(space.suggest(trial)) - abs(trial.suggest_float("x", -5, 5) - 2), 80)
    assert study.best_params["x"] == pytest.approx(2, abs=0.3)


def test_it_sees_all_of_hyperbands_brackets_and_works_inside_a_wrapper():
    space = FeatureSpace(range(5))
    study = new_study(pruner=optuna.pruners.HyperbandPruner(1, 9))
    assert len(set(subsets(run(study, 100, space)))) == len(study.trials) == 31
    with pytest.warns(optuna.exceptions.ExperimentalWarning):
        wrapped = optuna.samplers.PartialFixedSampler({"x": 1}, SubsetSampler(0))
    assert len(set(subsets(run(new_study(wrapped), 31, space)))) == 31


def test_a_pickled_study_goes_on_where_it_was():
    study = pickle.loads(pickle.dumps(run(new_study(pruner=FoldPruner()), 12)))
    assert subsets(run(study, 8)) == subsets(run(new_study(), 20))
