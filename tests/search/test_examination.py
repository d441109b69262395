"""What each chosen column does, and what adds to known covariates."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.svm import LinearSVC

from optsel import Assessment, Landscape, RelevanceFilter, SubsetSearch, assess
from optsel.report import terminal
from optsel.report.findings import findings
from tests.support import known_truth
from tests.support.interruption import interrupted_after


@pytest.fixture(scope="module")
def table():
    """`a` has two twins, `b` only a distant relative, and `c` is the sum of `c1` and `c2`."""
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(600, 10)), columns=["a", "b", "c1", "c2", *(f"n{j}" for j in range(6))])
    noise = rng.normal(size=(4, 600))
    X = X.assign(twin=X.a + 0.03 * noise[0], other=2 * X.a + 0.06 * noise[1], cousin=X.b + noise[2], c=X.c1 + X.c2)
    return X, X.a + X.b + X.c + noise[3]


@pytest.fixture(scope="module")
def fitted(table):
    return SubsetSearch().fit(*table)


def test_each_chosen_column_gets_its_role(fitted):
    chosen = fitted.landscape_.features().query("selected")
    (one,) = {"a", "twin", "other"} & set(chosen.index)
    assert set(chosen.index) == {one, "b", "c"}
    assert set(chosen.loc[one, "stand_ins"]) == {"a", "twin", "other"} - {one}
    assert min(chosen.loc[one, "recovers"]) > 0.95
    assert (chosen.loc[one, "role"], chosen.loc["b", "role"]) == ("replaceable", "indispensable")
    assert chosen.loc["c", "role"] in ("needed", "replaceable") and chosen.loc["c", "stand_ins"] == ()
    assert chosen.loc["b", "effect_low"] < 1 / 5 < chosen.loc["b", "effect_high"] < 0.3


def test_the_features_the_alternatives_the_terminal_and_the_report_agree(fitted):
    landscape = fitted.landscape_
    chosen, *others = landscape.alternatives()
    pairs = {
        (column, other) for column, row in landscape.features().query("selected").iterrows() for other in row.stand_ins
    }
    assert pairs == {(*chosen - other, *other - chosen) for other in others if len(other ^ chosen) == 2}
    assert set(others) <= set(map(frozenset, landscape.subsets()["columns"]))
    opening = " ".join(finding.detail for finding in findings(landscape, None)).replace("\0", "")
    for text in (opening, " ".join(terminal.selection(landscape))):
        assert all(f"{other} (recovers" in text and f"in place of {column}" in text for column, other in pairs)
    listed = json.loads(terminal.as_json(landscape, None, {}))["stand_ins"]
    assert pairs == {(column, other) for column in listed for other in listed[column]}


@pytest.mark.parametrize("n_trials", [1, 6, 25])
def test_the_examination_stays_within_the_budget(table, n_trials):
    search = SubsetSearch(n_trials=n_trials).fit(*table)
    assert len(search.study_.trials) == n_trials
    roles = set(search.landscape_.features().query("selected")["role"])
    assert roles == {"not examined"} if n_trials == 1 else n_trials == 6 or "not examined" not in roles


def test_a_rerun_or_another_select_runs_no_trial_and_a_larger_budget_examines_more(table, tmp_path):
    search = SubsetSearch(storage=tmp_path / "s.log", n_trials=2).fit(*table)
    assert "not examined" in set(search.landscape_.features().query("selected")["role"])
    features = search.set_params(n_trials="auto").fit(*table).landscape_.features()
    assert "not examined" not in set(features.query("selected")["role"])
    n_trials = len(search.study_.trials)
    for select in ("smallest", 2, "best", "smallest"):
        assert len(search.set_params(select=select).fit(*table).study_.trials) == n_trials
    pd.testing.assert_frame_equal(Landscape.load(tmp_path / "s.log").features(), features)


def test_an_interrupted_examination_ends_as_an_unbroken_one(table, fitted, tmp_path):
    with interrupted_after(len(fitted.study_.trials) - 1):
        SubsetSearch(storage=tmp_path / "s.log").fit(*table)
    resumed = SubsetSearch(storage=tmp_path / "s.log").fit(*table).landscape_
    pd.testing.assert_frame_equal(resumed.subsets(), fitted.landscape_.subsets())
    pd.testing.assert_frame_equal(resumed.features(), fitted.landscape_.features())


def test_a_recoded_category_stands_in_and_a_model_needs_no_probabilities(table):
    X, y = table
    ward = pd.qcut(X.b, 5, labels=False)
    coded = X[["a", "n0", "n1"]].assign(
        ward=pd.Categorical(ward), unit=pd.Categorical(ward.map(dict(enumerate("caebd"))))
    )
    chosen = SubsetSearch().fit(coded, y).landscape_.features().query("selected")
    assert [{column, *others} for column, others in chosen["stand_ins"].items() if others] == [{"ward", "unit"}]
    margins = SubsetSearch(LinearSVC()).fit(X[["a", "twin", "b", "n0", "n1"]], X.a + X.b > 0).landscape_.features()
    assert margins.loc[["a", "twin", "b"], "role"].tolist() == ["replaceable", "replaceable", "indispensable"]


def test_the_cheaper_of_two_copies_is_chosen(table):
    X, y = table
    chosen = SubsetSearch(costs={"a": 9, "twin": 9}, max_cost=5).fit(X, y).get_feature_names_out()
    assert set(chosen) == {"other", "b", "c"}


def test_stability_counts_twins_as_one_mechanism(table):
    X, y = table[0].drop(columns=["b", "c", "c1", "c2", "cousin"]), table[0].a + table[0].n0 / 2 + table[0].b
    result = assess(SelectKBest(f_regression, k=1), X, y, cv=8)
    assert [set(mechanism) - {"a", "twin", "other"} for mechanism in result.mechanisms] == [set()]
    assert result.stability < 0.7 and result.mechanism_stability == 1
    assert "counted as one, it is 1.00" in result.summary() and result.gain is None


def test_always_reaches_the_filter_and_the_assessment_gives_the_gain(tmp_path):
    case = known_truth.make("adjusted", 1)
    search = SubsetSearch(always=case.given, cv=2, storage=tmp_path / "s.log").fit(case.X, case.y)
    assert set(search.relevance_.get_feature_names_out()) == case.relevant
    assert set(search.relevance_.report_.query("status == 'given'").index) == set(case.given)
    result = assess(search, case.X, case.y, cv=3)
    assert 0 < result.gain_interval[0] < result.gain == pytest.approx(result.score - result.score_always)
    assert Assessment.load(tmp_path / "s.log").gain_interval == result.gain_interval
    assert any(found.lead.startswith("The other columns add to") for found in findings(search.landscape_, result))


def test_where_nothing_adds_the_covariates_are_still_a_signal():
    case = known_truth.make("null_adjusted", 2)
    search = SubsetSearch(always=case.given).fit(case.X, case.y)
    assert search.found_signal_ and not search.relevance_.support_.any()
    assert assess(RelevanceFilter(given=case.given), case.X, case.y, cv=3).gain_interval[0] <= 0
    assert not SubsetSearch(always=["n0"]).fit(case.X.filter(like="n"), case.y).found_signal_
