"""The model and the size follow from cross-validating the selection."""

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import LeaveOneOut

from optsel import Landscape, SubsetSearch, assess
from optsel.plugin.equivalence import Rule
from tests.support import known_truth
from tests.support.tables import make_table

FAMILIES = [None, "linear", "trees"]


def normal(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("c"), rng


def test_a_difference_between_near_copies_gets_a_linear_model():
    X, rng = normal(400, 30)
    X += 100 * rng.normal(size=(400, 1))
    y = X["c3"] - X["c17"] + X["c0"] / 50 + 0.2 * rng.normal(size=400)
    search = SubsetSearch().fit(X[:150], y[:150])
    assert search.landscape_.model == "linear"
    assert r2_score(y[150:], search.predict(X[150:])) > 0.98


def test_a_smooth_interaction_gets_a_kernel_and_steps_get_trees():
    X, rng = normal(1200, 4)
    smooth = SubsetSearch().fit(X[:300], X["c0"][:300] * X["c1"][:300] + 0.2 * rng.normal(size=300))
    assert "kernel" in smooth.landscape_.model
    assert r2_score(X["c0"] * X["c1"], smooth.predict(X)) > 0.85
    steps = SubsetSearch().fit(X, np.floor(2 * X["c0"]) % 2 + 0.1 * rng.normal(size=1200))
    assert (steps.landscape_.model, steps.get_feature_names_out().tolist()) == ("trees", ["c0"])


def test_a_few_lucky_columns_do_not_pass_for_many_weak_ones():
    X, rng = normal(2060, 500)
    y = rng.random(2060) < 0.5
    X.iloc[:, :40] += 0.9 * y[:, None]
    search = SubsetSearch().fit(X[:60], y[:60])
    held_out = roc_auc_score(y[60:], search.predict_proba(X[60:])[:, 1])
    assert search.support_.sum() >= 8
    assert held_out > 0.9
    assert search.expected_score_ == pytest.approx(held_out, abs=0.07)


def test_on_noise_the_expected_score_is_chance_whatever_the_search_claims():
    searches = []
    for seed in range(6):
        case = known_truth.make("null_wide", seed)
        searches.append(SubsetSearch(n_trials=1).fit(case.X.iloc[:, :500], case.y))
    assert np.mean([search.landscape_.chosen()["score"] for search in searches]) > 0.7
    assert np.mean([search.expected_score_ for search in searches]) == pytest.approx(0.5, abs=0.08)


def test_the_filter_has_no_veto_over_many_weak_columns():
    X, rng = normal(3300, 100)
    y = X.sum(axis=1) + 3 * rng.normal(size=3300)
    search = SubsetSearch().fit(X[:300], y[:300])
    assert search.widened_
    assert search.support_.sum() > 2 * search.relevance_.support_.sum()
    assert r2_score(y[300:], search.predict(X[300:])) > 0.7
    assert "did not pass the filter" in search._repr_html_()
    assert not SubsetSearch(n_trials=1).fit(*make_table(600, n_noise=30)).widened_


def test_the_users_linear_model_gets_a_ranking_that_suits_it():
    X, rng = normal(300, 20)
    y = 1.5 * X["c0"] ** 2 + X["c1"] + X["c2"] + 0.1 * rng.normal(size=300)
    search = SubsetSearch(Ridge(), max_features=2, n_trials=1, relevance=None).fit(X, y)
    assert search.get_feature_names_out().tolist() == ["c1", "c2"]
    assert type(search.best_estimator_) is Ridge


@pytest.mark.parametrize("estimator", FAMILIES)
@pytest.mark.parametrize("sampler", [None, optuna.samplers.TPESampler(seed=0)])
def test_the_seeds_are_trials_and_keep_every_limit(table, estimator, sampler):
    limits = {"always": ["n0"], "feature_groups": [["b", "n3"]], "costs": {"a": 9}, "max_cost": 6, "max_features": 4}
    search = SubsetSearch(estimator, sampler=sampler, n_trials=8, **limits).fit(*table)
    subsets, curve = search.landscape_.subsets(), search.landscape_.curve
    assert subsets["columns"].tolist()[: len(curve.seeds)] == [tuple(table[0].columns[seed]) for seed in curve.seeds]
    assert subsets["cost"].max() <= 6 and subsets["size"].max() <= 4
    assert set(search.get_feature_names_out()) == {"n0", "b", "n3", "copy"}


@pytest.mark.parametrize("estimator", FAMILIES)
@pytest.mark.parametrize(
    "by_row", [{"groups": np.arange(240) // 4}, {"time": np.arange(240)}, {"sample_weight": np.arange(240) % 3}]
)
def test_every_family_takes_groups_time_and_weights(table, estimator, by_row):
    search = SubsetSearch(estimator, n_trials=3).fit(*table, **by_row)
    assert "b" in search.get_feature_names_out() and search.support_.sum() <= 4
    assert search.expected_score_ > 0.9
    assert (search.predict(table[0]) == table[1]).mean() > 0.9


@pytest.mark.parametrize("estimator", FAMILIES)
def test_a_class_of_one_row_and_useless_columns_break_no_family(estimator):
    X, y = make_table(40, n_noise=1)
    X = X.assign(empty=np.nan, same=1.0, name=[f"p{i}" for i in range(40)], huge=1e200 * X["a"])
    search = SubsetSearch(estimator, relevance=None, n_trials=20).fit(X, y.mask(y.index == 0, 2))
    assert not search.landscape_.failures()
    assert search.predict_proba(X).sum(axis=1) == pytest.approx(np.ones(40))
    assert search.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "scoring", ["neg_mean_absolute_error", make_scorer(mean_absolute_error, greater_is_better=False)]
)
def test_the_expected_score_is_in_the_users_metric(table, scoring):
    X, _ = table
    y = X["a"] + X["b"] + np.random.default_rng(1).normal(size=240)
    assert SubsetSearch(scoring=scoring, n_trials=4).fit(X, y).expected_score_ == pytest.approx(-0.8, abs=0.12)


def test_many_tiny_folds_do_not_multiply_the_curve():
    X, y = make_table(40, n_noise=1)
    assert set(SubsetSearch(cv=LeaveOneOut(), n_trials=2).fit(X, y).get_feature_names_out()) >= {"b"}


def test_predict_finds_the_selected_columns_by_name(table):
    X, y = table
    search = SubsetSearch(n_trials=3, positive_class="ill").fit(X.drop(columns="copy"), np.where(y, "ill", "well"))
    probabilities = search.predict_proba(X)
    np.testing.assert_array_equal(search.predict_proba(X[["b", "a"]].assign(other="x")), probabilities)
    assert (search.classes_[probabilities.argmax(axis=1)] == search.predict(X)).all()
    assert (search.predict(X) == np.where(y, "ill", "well")).mean() > 0.9
    with pytest.raises(ValueError, match=r"lacks the selected column.*'b'"):
        search.predict(X.drop(columns="b"))
    assert not hasattr(SubsetSearch(n_trials=1).fit(X, X["a"]), "predict_proba")


def test_assess_scores_the_model_that_fit_gives(table):
    X, y = table
    train, test = np.arange(160), np.arange(160, 240)
    fitted = SubsetSearch(n_trials=5).fit(X.iloc[train], y[train])
    held_out = assess(SubsetSearch(n_trials=5), X, y, cv=[(train, test)])
    expected = -np.log(fitted.predict_proba(X.iloc[test])[np.arange(80), y[test]]).mean()
    assert held_out.metrics["log_loss"] == pytest.approx(expected)


def test_a_share_of_the_loss_means_the_same_at_any_score(table, tmp_path):
    assert Rule("1%", top=1).stated_tolerance(0.7) == pytest.approx(0.003)
    assert Rule("1%", top=1).stated_tolerance(0.99) == pytest.approx(0.0001)
    assert Rule("10%", top=0).stated_tolerance(-4.0) == pytest.approx(0.4)
    search = SubsetSearch(LogisticRegression(), tolerance="5%", storage=tmp_path / "s.log").fit(*table)
    assert search.tolerance_ == pytest.approx(0.05 * (1 - search.landscape_.chosen("best")["score"]))
    assert Landscape.load(tmp_path / "s.log").tolerance == search.tolerance_
    assert SubsetSearch(tolerance="2000%").fit(*table).support_.sum() == 1
    with pytest.raises(ValueError, match="share of the loss such as '1%'"):
        SubsetSearch(tolerance="one percent").fit(*table)


def test_the_models_name_is_checked(table):
    with pytest.raises(ValueError, match="'linear', 'trees' or a scikit-learn estimator, not 'forest'"):
        SubsetSearch("forest").fit(*table)
