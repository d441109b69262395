"""What a reviewer asks: chance, subgroups, more rows, the batch and competing events."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import optsel
from optsel import Assessment, StructureWarning, SubsetSearch, assess
from optsel.cli import main
from optsel.data.dataset import prepare
from optsel.nested import permutations
from optsel.nested.learning import fewer_rows
from optsel.structure.adjusting import adjusted
from optsel.targets import follow_up
from tests.support.reviewed import aalen_johansen, batched_markers, competing_cohort, null_table

QUICK = {"estimator": "linear", "n_trials": 1, "cv": 2, "relevance": None}


@pytest.fixture(scope="module")
def sites():
    """The marker tells nothing at the third site."""
    rng = np.random.default_rng(0)
    X, site = (
        pd.DataFrame(rng.normal(size=(600, 4))).add_prefix("c"),
        pd.Series(rng.choice(list("ABC"), 600), name="site"),
    )
    return X, (rng.logistic(size=600) < 3 * X.c0 * (site != "C")).astype(int), site


def test_a_real_signal_gets_the_least_p_value_and_more_shuffles_resume(sites, tmp_path, monkeypatch):
    X, y, _ = sites
    search, drawn, shuffled = SubsetSearch(**QUICK, storage=tmp_path), [], permutations.shuffled
    monkeypatch.setattr(permutations, "shuffled", lambda *args: drawn.append(args[2]) or shuffled(*args))
    assert assess(search, X, y, cv=2, permutations=4).p_value == 1 / 5
    assert assess(search, X, y, cv=2, permutations=9, n_jobs=2).p_value == 1 / 10
    assert sorted(drawn) == list(range(9))
    loaded = Assessment.load(tmp_path)
    assert loaded.p_value == 0.1 and "the p-value is 0.1, the least" in loaded.summary()
    with pytest.raises(ValueError, match="permutations must be a number"):
        assess(search, X, y, permutations=True)


def test_noise_stops_early_and_subjects_are_shuffled_whole():
    X, y, groups = null_table(3, is_grouped=True, n_columns=5)
    found = assess(SelectKBest(k=2), X, y, groups=groups, estimator="linear", cv=2, permutations=999)
    assert found.p_value > 0.05 and found.p_value == 10 / found.record.n_permutations
    shuffled = permutations.shuffled(prepare(X, y, groups=groups), 0, 0)
    assert pd.Series(shuffled.y).groupby(groups).nunique().max() == 1
    assert (shuffled.y != y).any()


def test_a_shuffled_series_stays_smooth():
    y = np.sin(np.arange(300) / 20)
    moved = permutations.shuffled(prepare(y[:, None], y, time=np.arange(300)), 0, 1).y
    assert np.median(np.abs(np.diff(moved))) < 0.05 < np.abs(moved - y).mean()


def test_each_subgroup_gets_its_own_score_and_a_weak_one_is_named(sites, tmp_path):
    X, y, site = sites
    by = site.mask(site.index < 15).mask(site.index == 20, "one patient")
    found = assess(SubsetSearch(**QUICK), X, y, cv=3, by=by, storage=tmp_path)
    table = Assessment.load(tmp_path).subgroups
    assert table.index.tolist() == ["(missing)", "(rare values)", "A", "B", "C"] and table["n_rows"].sum() == 600
    assert table.loc["A", "score"] == pytest.approx(roc_auc_score(y[by == "A"], found.predictions[by == "A"]))
    assert table.loc["C", "low"] < 0.5 < table.loc["C", "high"] < table.loc["A", "low"]
    assert abs(table.loc["C", "calibration_slope"]) < 0.4 < 1 < table.loc["A", "calibration_slope"]
    assert np.isnan(table.loc["(rare values)", "score"])
    assert "Clearly below the others: C." in found.summary()
    with pytest.raises(ValueError, match="different values of `by`"):
        assess(SubsetSearch(**QUICK), X, y, by="c0")


def test_three_sites_are_each_left_out(sites):
    X, y, site = sites
    search = SubsetSearch("linear", n_trials=1).fit(X, y, groups=site)
    found = assess(search, X, y, groups=site, by=site)
    assert sorted(found.folds["n_test"]) == sorted(site.value_counts())
    assert found.subgroups[["score", "low", "high"]].notna().all(axis=None) and found.weak_subgroups == ["C"]


def test_the_learning_curve_rises_while_rows_are_scarce_and_ends_at_the_assessment(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 60))
    y = X[:, :50].sum(axis=1) + rng.normal(size=150)
    found = assess(SubsetSearch(**QUICK), X, y, cv=3, learning_curve=True, storage=tmp_path)
    curve = Assessment.load(tmp_path).learning_curve
    assert curve["n_rows"].tolist() == [25, 50, 75, 100] and curve["score"].idxmax() == 3
    assert curve.iloc[-1][["score", "stability"]].tolist() == pytest.approx([found.score, found.stability])
    assert "More rows would probably help" in found.summary()


def test_fewer_rows_keep_groups_whole_and_the_latest_times():
    rows, y = np.arange(40), np.arange(40.0)
    by_group = fewer_rows(prepare(y[:, None], y, groups=rows // 5), rows, 0.5, 0)
    assert set(np.bincount(by_group // 5)) == {0, 5} and len(by_group) == 20
    assert fewer_rows(prepare(y[:, None], y, time=rows), rows, 0.25, 0).tolist() == list(range(30, 40))


def test_columns_that_track_the_batch_are_not_chosen():
    X, y = batched_markers(0, n_trackers=40)
    assert set(SubsetSearch(**QUICK).fit(X.drop(columns="batch"), y).get_feature_names_out()) - {"marker"}
    search = SubsetSearch(adjust_for=["batch"], n_trials=4, cv=3).fit(X, y)
    assert search.get_feature_names_out().tolist() == search.relevance_.get_feature_names_out().tolist() == ["marker"]
    assert roc_auc_score(y, search.predict_proba(X[["marker"]])[:, 1]) > 0.65


def test_a_batch_alone_is_no_signal_and_no_score():
    X, y = batched_markers(1, n_trackers=20)
    search = SubsetSearch(LogisticRegression(), adjust_for="batch", n_trials=2, cv=3).fit(X.drop(columns="marker"), y)
    assert search.found_signal_ is False and "batch" not in search.get_feature_names_out()
    found = assess(search, X.drop(columns="marker"), y, cv=3)
    assert max(found.score, found.score_all, found.score_lasso) < 0.58


def test_levels_spreads_gaps_and_categories_are_evened_out():
    rng = np.random.default_rng(0)
    batch, age, n = rng.integers(2, size=2000), rng.normal(size=2000), 2000
    X = pd.DataFrame(
        {"batch": batch, "age": age, "with age": age + 0.5 * rng.normal(size=n), "plain": rng.normal(size=n)}
    )
    X["gaps"] = np.where(rng.random(n) < 0.1 + 0.5 * batch, np.nan, rng.normal(size=n) * (1 + 3 * batch))
    X["lot"] = np.where(rng.random(n) < 0.1 + 0.8 * batch, "new", "old")
    even = adjusted(prepare(X, rng.normal(size=n)), ["batch", "age"]).table.source
    assert even.dtypes.equals(X.dtypes) and even[["batch", "age"]].equals(X[["batch", "age"]])
    signs = pd.DataFrame({"gap": even.gaps.isna(), "spread": even.gaps.abs(), "lot": even.lot == "new"})
    assert signs.corrwith(X.batch).abs().max() < 0.06 and abs(even["with age"].corr(X.age)) < 0.1
    assert even.plain.corr(X.plain) > 0.95


def test_a_category_that_has_nothing_to_do_with_the_batch_keeps_most_of_its_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.integers(28, size=600).astype(str), "batch": rng.integers(3, size=600)})
    data = SubsetSearch(adjust_for=["batch"]).options().prepare(X, rng.normal(size=600))
    assert (data.table.source["ward"] == X["ward"]).mean() > 0.8


def test_an_outcome_that_is_the_batch_is_said_to_be_so():
    X, _ = batched_markers(0, n_trackers=5)
    with pytest.warns(StructureWarning, match="cannot be told apart from 'batch', which alone explains 100%"):
        search = SubsetSearch(**QUICK, adjust_for=["batch"]).fit(X, X.batch.isin(["b0", "b1"]), groups=False)
    assert search.found_signal_ is False
    with pytest.raises(ValueError, match="cannot also be in always"):
        SubsetSearch(adjust_for=["batch"], always=["batch"]).fit(X, X.marker)


def test_the_incidence_allows_for_competing_events(tmp_path):
    (X, y), times = competing_cohort(0, 800), [1, 4, 10]
    search = SubsetSearch(**QUICK, positive_class=1).fit(X, y)
    risks = search.predict_incidence(X, times)
    np.testing.assert_allclose(risks.mean(axis=0), aalen_johansen(y, times), atol=0.015)
    assert (np.diff(risks, axis=1) > 0).all() and (risks + search.predict_survival(X, times) < 1).all()
    np.testing.assert_array_equal(optsel.load(search.save(tmp_path)).predict_incidence(X, times), risks)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_incidence(X, times), risks)
    for found in (search.assessment_, optsel.validate(search, *competing_cohort(1, 800))):
        assert found.has_competing_events and abs(found.metrics["calibration_intercept"]) < 0.25


def test_without_competing_events_the_incidence_is_the_rest_of_survival():
    X, y = competing_cohort(0, 200)
    search = SubsetSearch(**QUICK).fit(X, y.assign(status=y.status > 0))
    np.testing.assert_allclose(search.predict_incidence(X, 3), 1 - search.predict_survival(X, 3))
    with pytest.warns(StructureWarning, match=r"codes \['a', 'c2'\] all count as censored"):
        SubsetSearch(**QUICK, positive_class="b").fit(X, y.assign(status=np.array(["a", "b", "c2"])[y.status]))


def test_the_curves_and_their_band_are_those_of_the_textbook():
    alone = follow_up.aalen_johansen(np.array([[0.0, 10, 60], [20, 10, 0]]))
    assert alone["at_risk"].tolist() == [100, 80, 60] and alone["event_free"] == pytest.approx([1, 0.8, 0.7])
    greenwood = 0.7 * np.sqrt(20 / (100 * 80) + 10 / (80 * 70))
    assert logit(alone["high"][2]) - logit(0.3) == pytest.approx(1.96 * greenwood / 0.21, rel=1e-3)
    both = follow_up.aalen_johansen(np.array([[0.0, 0, 30], [10, 10, 0], [50, 0, 0]]))
    assert both["incidence"] == pytest.approx([0, 0.1, 0.2])


def test_the_command_takes_each_of_them(tmp_path, capsys):
    X, y = competing_cohort(0, 240)
    path, out = str(tmp_path / "cohort.csv"), str(tmp_path / "out")
    X.assign(**y, site=list("ABC") * 80, plate=np.arange(240) % 4).to_csv(path, index=False)
    asked = ["--by", "site", "--drop", "site", "--adjust-for", "plate", "--permutations", "3", "--learning-curve"]
    quick = ["--model", "linear", "--trials", "1", "--folds", "2", "--json", "--out", out]
    assert main(["run", path, "--target", "years", "--event", "status", "--positive", "1", *asked, *quick]) == 0
    found = json.loads(capsys.readouterr().out)["assessment"]
    assert [row["value"] for row in found["subgroups"]] == list("ABC") and found["p_value"] in (0.25, 0.5)
    assert found["learning_curve"][-1]["score"] == pytest.approx(found["score"])
    assert main(["predict", out, path, "--times", "2", "5", "-o", str(tmp_path / "p.csv")]) == 0
    risks = pd.read_csv(tmp_path / "p.csv")[["incidence_2", "incidence_5"]]
    np.testing.assert_allclose(risks, optsel.load(out).predict_incidence(X, [2, 5]), rtol=1e-6)
