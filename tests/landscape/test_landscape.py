import numpy as np
import optuna
import pandas as pd
import pytest

from optsel import FeatureSpace, Landscape, SubsetSampler, SubsetSearch
from tests.support import known_truth, mechanisms

XOR_MECHANISMS = {frozenset(pair) for pair in (("A", "B"), ("nA", "B"), ("AnB", "AoB"))}


def own_study(scores_by_subset, columns="abcd", direction="maximize"):
    space, study = FeatureSpace(columns), optuna.create_study(direction=direction)
    for subset, scores in scores_by_subset.items():
        study.enqueue_trial(space.params_of(list(subset)))
        trial = study.ask()
        space.suggest(trial)
        for fold, score in enumerate(scores):
            trial.report(score, fold)
        study.tell(trial, np.mean(scores))
    return study


@pytest.mark.parametrize("seed", range(3))
def test_xor_has_exactly_three_mechanisms(seed):
    case = known_truth.make("xor32", seed)
    landscape = SubsetSearch(random_state=seed).fit(case.X, case.y).landscape_
    assert set(landscape.alternatives()) == XOR_MECHANISMS
    features = landscape.features()
    assert set(features.index[features["role"] == "replaceable"]) == case.relevant
    assert (features.loc["A", "stand_ins"], features.loc["B", "stand_ins"]) == (("nA",), ())  # It takes two for B.
    assert set(features.loc[["N1", "N2", "N3"], "role"]) == {"no evidence"}


def test_three_noisy_mechanisms_among_a_hundred_columns():
    X, y, planted = mechanisms.sums_regression(np.random.default_rng(0))
    assert set(SubsetSearch().fit(X, y).landscape_.alternatives()) >= set(map(frozenset, planted))


def test_roles(table):
    X, y = table
    X["echo"] = X["a"] + np.random.default_rng(5).normal(size=len(X))
    features = SubsetSearch(tolerance=0.02).fit(X, y).landscape_.features()
    expected = {
        "b": "indispensable",
        "a": "replaceable",
        "copy": "replaceable",
        "echo": "redundant",
        "n0": "no evidence",
    }
    assert features.loc[list(expected), "role"].to_dict() == expected
    assert features.loc["b", "effect"] > 0.1
    assert features.loc["a", "stand_ins"] == ("copy",)


def test_what_was_never_tried_is_not_guessed():
    landscape = Landscape(own_study({"ab": [0.9, 0.9], "cb": [0.9, 0.9], "a": [0.5, 0.5], "b": [0.5, 0.5]}))
    assert landscape.alternatives() == [{"a", "b"}]
    assert landscape.alternatives(checked=False) == [{"a", "b"}, {"b", "c"}]
    features = landscape.features()
    assert features.loc[["b", "d"], "role"].tolist() == ["not examined"] * 2
    assert np.isnan(features.loc["d", "effect"])
    assert features.loc["b", "effect"] == pytest.approx(0.4)


def test_a_comparison_too_noisy_to_call_is_undecided():
    scores = {"abc": [0.8] * 4, "ab": [0.795] * 4, "a": [0.6, 1.0, 0.6, 0.98], "b": [0.7] * 4}
    landscape = Landscape(own_study(scores), tolerance=0.01)
    assert landscape.subsets()["verdict"].tolist() == ["as good", "as good", "undecided", "worse"]
    assert landscape.chosen()["columns"] == ("a", "b")


def test_the_automatic_tolerance_never_widens_past_a_smaller_subset():
    noise = np.array([0.02, -0.02, 0.01, -0.01])
    cliff = Landscape(own_study({"ab": 0.9 + noise, "cd": 0.885 + noise, "a": 0.6 + noise}))
    slope = Landscape(own_study({"ab": 0.9 + noise, "cd": 0.885 + noise, "a": 0.89 + noise}))
    assert cliff.alternatives(checked=False) == [{"a", "b"}, {"c", "d"}]
    assert slope.alternatives(checked=False) == [{"a", "b"}]
    assert slope.tolerance < 0.01 < 0.015 < cliff.tolerance


def test_front_of_a_minimised_study():
    landscape = Landscape(own_study({"a": [5, 7], "b": [4, 4], "ab": [1, 3], "abc": [3, 3]}, direction="minimize"))
    front = landscape.front()
    assert front[["size", "score", "score_se", "pareto"]].to_numpy().tolist() == [
        [1, 4, 0, True],
        [2, 2, 1, True],
        [3, 3, 0, False],
    ]
    assert landscape.chosen(1)["columns"] == ("b",)


@pytest.mark.parametrize("storage", ["journal"], indirect=True)
def test_a_users_study_is_read_from_the_storage_while_it_runs(storage, optuna_storage):
    case = known_truth.make("xor32", 0)
    space = FeatureSpace(case.X.columns)
    study = optuna.create_study(
        direction="maximize", sampler=SubsetSampler(0), storage=optuna_storage, study_name="mine"
    )
    unfinished = study.ask()
    space.suggest(unfinished)
    assert Landscape.load(storage, "mine").subsets().empty
    with pytest.raises(ValueError, match="has finished yet"):
        Landscape.load(storage).alternatives()
    study.tell(unfinished, 1.0)
    study.optimize(lambda trial: float(any(pair <= set(space.suggest(trial)) for pair in XOR_MECHANISMS)), 80)
    assert set(Landscape.load(storage, "mine").alternatives()) == XOR_MECHANISMS


def test_loading_lists_the_matches(table, tmp_path):
    X, y = table
    path = tmp_path / "study.log"
    first = SubsetSearch(n_trials=3, storage=path, study_name="mine").fit(X, y)
    pd.testing.assert_frame_equal(Landscape.load(path, "mine").subsets(), first.landscape_.subsets())
    second = SubsetSearch(n_trials=3, storage=path, study_name="mine").fit(X[1:], y[1:])
    with pytest.raises(ValueError, match=f"(?s)2 studies.*{first.study_name_}.*{second.study_name_}"):
        Landscape.load(path, "mine")
    assert Landscape.load(path, second.study_name_).settings["n_rows"] == 239
    with pytest.raises(ValueError, match="No search named 'other'"):
        Landscape.load(path, "other")
    with pytest.raises(RuntimeError, match="no storage at"):
        Landscape.load(tmp_path / "typo.db")
    assert not (tmp_path / "typo.db").exists()
