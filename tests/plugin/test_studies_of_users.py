"""Whatever a study can do with TPESampler, it can do with SubsetSampler."""

from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from optuna.trial import BaseTrial, TrialState, create_trial

from optsel import FeatureSpace, FoldPruner, Landscape, SubsetSampler

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning", "ignore::FutureWarning")
either_sampler = pytest.mark.parametrize("make", [SubsetSampler, RandomSampler])
WORTH = np.random.default_rng(0).exponential(size=30)


def new_study(sampler=None, **options):
    return optuna.create_study(direction="maximize", sampler=sampler or SubsetSampler(0), **options)


def evaluated(study, space, n_trials):
    seen = []

    def objective(trial):
        seen.append(space.suggest(trial))
        assert space.columns_of(trial.params) == seen[-1] == space.suggest(trial)
        assert trial.user_attrs["size"] == len(seen[-1])
        return float(sum(seen[-1]) % 7)

    study.optimize(objective, n_trials)
    return seen


@pytest.mark.parametrize("way", ["set_constraint", "constraints_func", "fallback"])
def test_constraints_are_learnt_and_only_a_feasible_trial_is_chosen(way):
    space, costs = FeatureSpace(range(30)), np.arange(30) % 5 + 1.0

    def excess(trial):
        return [costs[space.columns_of(trial.params)].sum() - 15]

    def objective(trial):
        columns = space.suggest(trial)
        if way == "set_constraint":
            trial.set_constraint("cost", excess(trial)[0])
        return WORTH[columns].sum()

    options = {"constraints_func": excess, "fallback": TPESampler() if way == "fallback" else None}
    options = {} if way == "set_constraint" else options
    study = new_study(SubsetSampler(0, **options))
    study.optimize(objective, 60)
    landscape = Landscape(study)
    assert sum(excess(trial)[0] <= 0 for trial in study.trials) > 35
    assert costs[list(map(int, landscape.chosen("best")["columns"]))].sum() <= 15
    assert landscape.chosen("best")["score"] == study.best_value > 0.85 * WORTH[np.argsort(-WORTH / costs)[:8]].sum()
    assert landscape.subsets()["state"][0] == "infeasible"
    assert all(costs[list(map(int, subset))].sum() <= 15 for subset in landscape.alternatives())


def test_with_no_feasible_trial_nothing_is_chosen():
    study = new_study(SubsetSampler(0, constraints_func=lambda _: [1.0]))
    evaluated(study, FeatureSpace(range(8)), 15)
    with pytest.raises(ValueError, match="No feasible trial"):
        Landscape(study).chosen()


REPORTS = {
    "folds": (lambda scores, size: (scores, scores.mean()), True),
    "rounded": (lambda scores, size: (scores, round(scores.mean(), 3)), True),
    "one curve": (lambda scores, size: (scores.mean() - 1 / np.arange(1, 6), scores.mean() - 0.2), False),
    "finely rounded": (lambda scores, size: (scores, round(scores.mean(), 5)), True),
    "priced": (lambda scores, size: (scores, scores.mean() - 0.01 * size), True),
    "log priced": (lambda scores, size: (scores, scores.mean() - 0.01 * np.log(size)), True),
    "rounds": (lambda scores, size: (scores.mean() - size / np.arange(1, 6) ** 4, scores.mean() - size / 625), False),
    "running mean": (lambda scores, size: (scores.cumsum() / np.arange(1, 6), scores.mean()), False),
    "stopped early": (lambda scores, size: (scores[: 2 + size % 3], scores[: 2 + size % 3].mean()), False),
    "another metric": (lambda scores, size: (scores, scores.mean() ** 2), False),
}


@pytest.mark.parametrize("kind", REPORTS)
def test_reports_are_folds_only_where_the_trials_show_it(kind):
    (told, are_folds), space, study = REPORTS[kind], FeatureSpace(range(8)), new_study(pruner=FoldPruner())

    def objective(trial):
        columns = space.suggest(trial)
        scores = np.tanh(WORTH[columns].sum() / 4) + np.random.default_rng(trial.number).normal(0, 0.03, 5)
        reports, value = told(scores, len(columns))
        for step, report in enumerate(reports):
            trial.report(report, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    study.optimize(objective, 40)
    landscape = Landscape(study)
    assert ("fold_0" in landscape.subsets()) == are_folds == bool(landscape.subsets()["score_se"].notna().any())
    assert landscape.chosen("best")["trial"] == study.best_trial.number
    assert landscape.chosen()["score"] > study.best_value - 0.03
    assert study.get_trials(states=[TrialState.PRUNED])


@pytest.mark.parametrize("count", [len, lambda columns: len(columns) / 9, lambda columns: 3 + np.log(len(columns))])
def test_the_column_count_is_never_taken_for_the_score(count):
    space = FeatureSpace(range(9))
    study = optuna.create_study(directions=["minimize", "minimize"], sampler=SubsetSampler(0))
    study.set_metric_names(["columns", "loss"])
    study.optimize(lambda trial: (count(used := space.suggest(trial)), 5 - len({1, 4} & set(used))), 60)
    for landscape in (Landscape(study), Landscape(study, objective=1), Landscape(study, objective="loss")):
        assert (landscape.objective, landscape.metric, landscape.chosen()["columns"]) == (1, "loss", ("1", "4"))
    assert Landscape(study, objective=0).chosen()["size"] == 1
    with pytest.raises(ValueError, match="objective must be one of"):
        Landscape(study, objective=2)


@either_sampler
def test_fixed_switches_hold_and_the_others_vary(make):
    space = FeatureSpace(range(12), max_features=4)
    seen = evaluated(new_study(PartialFixedSampler({"3:3": 1, "5:5": 0}, make(seed=0))), space, 30)
    assert all(3 in columns and 5 not in columns and len(columns) <= 4 for columns in seen)
    assert len(set(map(tuple, seen))) >= (30 if make is SubsetSampler else 20)


def test_a_study_stops_when_its_fixed_switches_leave_nothing():
    seen = evaluated(new_study(PartialFixedSampler({"0:0": 1}, SubsetSampler(0))), FeatureSpace(range(3)), 30)
    assert sorted(seen) == [[0], [0, 1], [0, 1, 2], [0, 2]]


@either_sampler
@pytest.mark.parametrize("n_columns", [12, 300])
def test_a_trial_enqueued_again_has_the_same_subset(make, n_columns):
    space, study = FeatureSpace(range(n_columns), max_features=5), new_study(make(seed=0))
    first, second = evaluated(study, space, 2)
    study.enqueue_trial(study.trials[0].params)
    study.enqueue_trial(study.trials[1].params, user_attrs=study.trials[0].user_attrs)
    assert evaluated(study, space, 2) == [first, second]


@either_sampler
def test_a_partly_enqueued_trial_is_filled_in_within_the_limits(make):
    space, study = FeatureSpace(range(12), min_features=2, max_features=3), new_study(make(seed=0))
    for switch in range(12):
        study.enqueue_trial({f"{switch}:{switch}": 1})
    assert all(
        switch in columns and 2 <= len(columns) <= 3 for switch, columns in enumerate(evaluated(study, space, 12))
    )
    study.enqueue_trial({f"{switch}:{switch}": 1 for switch in range(4)})
    with pytest.raises(ValueError, match="breaks the space's limits"):
        evaluated(study, space, 1)


@either_sampler
@pytest.mark.parametrize("n_drawn", [0, 3, 12])
def test_a_retry_evaluates_what_it_records(make, n_drawn):
    space, study = FeatureSpace(range(12), max_features=5), new_study(make(seed=0))
    columns = space.suggest(dead := study.ask())
    study.tell(dead, state=TrialState.FAIL)
    names = list(dead.params)[:n_drawn]
    kept = {"params": {n: dead.params[n] for n in names}, "distributions": {n: dead.distributions[n] for n in names}}
    study.add_trial(create_trial(state=TrialState.WAITING, user_attrs=dead.user_attrs, **kept))
    (retried,) = evaluated(study, space, 1)
    assert Landscape(study).chosen()["columns"] == tuple(map(str, retried))
    assert retried == columns or (make is RandomSampler and n_drawn < 12)


@either_sampler
def test_trials_from_before_the_space_used_all_columns(make):
    space, study = FeatureSpace(range(6)), new_study(make(seed=0))
    study.optimize(lambda trial: 9 + trial.suggest_float("x", 0, 1), 3)
    study.optimize(lambda trial: len(space.suggest(trial)) + trial.suggest_float("x", 0, 1), 15)
    assert space.columns_of(study.best_params) == list(range(6))
    assert Landscape(study).chosen("best")[["trial", "size"]].tolist() == [study.best_trial.number, 6]


@either_sampler
def test_a_trial_that_only_forwards_its_calls_draws_a_subset(make):
    def forwarding(trial):
        calls = {name: property(lambda _, name=name: getattr(trial, name)) for name in BaseTrial.__abstractmethods__}
        return type("Forwarding", (BaseTrial,), calls)()

    space, study, seen = FeatureSpace(range(10), max_features=4), new_study(make(seed=0)), []
    study.optimize(lambda trial: seen.append(space.suggest(forwarding(trial))) or WORTH[seen[-1]].sum(), 20)
    assert seen == [space.columns_of(trial.params) for trial in study.trials]
    assert len(set(map(tuple, seen))) >= (20 if make is SubsetSampler else 15)
    assert make is RandomSampler or Landscape(study).chosen("best")["trial"] == study.best_trial.number


@pytest.mark.parametrize("subset_first", [True, False])
def test_models_settings_and_columns_are_learnt_together_in_batches(subset_first):
    space, study = FeatureSpace(range(20)), new_study()

    def value(trial):
        columns = space.suggest(trial) if subset_first else None
        if trial.suggest_categorical("model", ["tree", "line"]) == "tree":
            offset = 2 - abs(np.log10(trial.suggest_float("rate", 1e-4, 1, log=True)) + 2)
        else:
            offset = -abs(trial.suggest_int("degree", 1, 9) - 3) / 4
        columns = columns or space.suggest(trial)
        return offset + len({2, 7, 11}.intersection(columns)) - 0.1 * len(columns)

    for _ in range(25):
        batch = [(trial, value(trial)) for trial in [study.ask() for _ in range(4)]]
        for trial, result in reversed(batch):
            study.tell(trial, result)
    assert len({tuple(sorted(trial.params.items())) for trial in study.trials}) > 95
    assert study.best_params["model"] == "tree"
    assert study.best_value > 4.2


@pytest.mark.full
def test_the_hub_package_loads_and_is_optsel():
    optunahub = pytest.importorskip("optunahub")
    module = optunahub.load_local_module(
        "samplers/optsel", registry_root=str(Path(__file__).parents[2] / "hub/package")
    )
    assert (module.SubsetSampler, module.FeatureSpace) == (SubsetSampler, FeatureSpace)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("subset_first", [True, False])
def test_a_chosen_subset_can_be_fixed_and_then_tuned(n_jobs, subset_first):
    space, study = FeatureSpace(range(8)), new_study()
    evaluated(study, space, 5)
    study.sampler, columns = PartialFixedSampler(study.best_params, study.sampler), space.columns_of(study.best_params)

    def objective(trial):
        assert not subset_first or space.suggest(trial) == columns
        return trial.suggest_float("x", 0, 1) + (space.suggest(trial) == columns)

    study.optimize(objective, 15, n_jobs=n_jobs)
    assert len(study.get_trials(states=[TrialState.COMPLETE])) == 20


def test_a_batch_may_share_a_subset_but_not_its_settings():
    space, study = FeatureSpace("ab"), new_study()
    for _ in range(4):
        batch = [study.ask() for _ in range(8)]
        values = [
            trial.suggest_int("n", 1, 40) + trial.suggest_float("x", 0, 1) + len(space.suggest(trial))
            for trial in batch
        ]
        assert len({(trial.params["n"], trial.params["x"]) for trial in batch}) > 3
        for trial, value in zip(batch, values):
            study.tell(trial, -abs(value - 20))


def test_enqueued_trials_run_in_a_space_that_is_used_up():
    space, study = FeatureSpace(range(2)), new_study()
    evaluated(study, space, 9)
    for _ in range(3):
        study.enqueue_trial(space.params_of([1]))
    assert evaluated(study, space, 9) == [[1]] * 3


@pytest.mark.parametrize("violation", [1.0, np.inf])
def test_a_constraint_that_only_says_no_is_met(violation):
    for seed in range(3):
        study = new_study(
            SubsetSampler(seed, constraints_func=lambda trial: [violation if trial.user_attrs["size"] > 3 else 0])
        )
        assert sum(len(columns) <= 3 for columns in evaluated(study, FeatureSpace(range(10)), 30)) > 8


def test_a_count_is_known_among_stand_in_values_and_for_groups():
    space = FeatureSpace(range(9), feature_groups=[[0, 1, 2], [3, 4]])
    study = optuna.create_study(directions=["minimize", "minimize"], sampler=SubsetSampler(0))

    def objective(trial):
        loss = 9 - WORTH[space.suggest(trial)].sum()
        return (99, 99) if trial.number % 4 == 1 else (sum(trial.params.values()), loss)

    study.optimize(objective, 20)
    assert Landscape(study).objective == 1
