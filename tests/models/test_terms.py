"""Dates, text and ids: one column, many terms."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score

import optsel
from optsel import RelevanceFilter, StructureWarning, SubsetSearch
from optsel.data.dataset import prepare
from optsel.data.table import Table
from optsel.models import learner_for
from optsel.report.page import write_report
from tests.support.tables import reviews


def fitted(family, X, y):
    return learner_for(family).fit(prepare(X, y), list(range(X.shape[1])), {})


def days(n_rows=700, frequency="D", zone=None):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=n_rows, freq=frequency, tz=zone)})
    return X.assign(x=rng.normal(size=n_rows)), 5.0 * (X.day.dt.day_of_week < 5) + rng.normal(size=n_rows) / 2


@pytest.fixture(scope="module")
def reviewed():
    X, y = reviews()
    X.loc[:3, "review"] += " Rumpelstiltskin"
    return SubsetSearch(n_trials=4).fit(X[:600], y[:600]), X, y


@pytest.mark.parametrize("family", ["auto", "linear", "trees"])
def test_every_family_reads_the_calendar_of_a_date_that_orders_the_rows(family):
    X, y = days()
    search = SubsetSearch(family, n_trials=3).fit(X[:560], y[:560], time=X.day[:560])
    assert search.get_feature_names_out().tolist() == ["day"]
    assert r2_score(y[560:], search.predict(X[560:])) > 0.9
    assert search.relevance_.report_.why["day"].endswith("by its calendar")
    assert next(iter(search.landscape_.description.terms["day"])) == "weekday"


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
def test_dates_left_as_text_give_the_same_model(form):
    X, y = days()
    written = X.assign(day=X.day.dt.strftime(form))
    model, expected = fitted("linear", written, y), fitted("linear", X, y).predict(X[:3])
    np.testing.assert_allclose(model.predict(written[:3]), expected)  # Alone, these three could be read two ways.
    np.testing.assert_allclose(model.predict(X[:3]), expected)


def test_days_and_months_that_could_be_swapped_are_not_guessed():
    firsts = pd.date_range("2010-01-01", periods=80, freq="MS").strftime("%d/%m/%Y")
    assert Table.of(pd.DataFrame({"month": firsts})).kinds == ("categorical",)


def test_the_calendar_is_that_of_the_columns_own_zone(tmp_path):
    X, y = days(zone="Europe/London")  # In summer, midnight there is still yesterday in UTC.
    model = optsel.load(SubsetSearch("linear", n_trials=2).fit(X, y).save(tmp_path / "model.json"))
    assert r2_score(y, model.predict(X.assign(day=X.day.dt.tz_convert("UTC")))) > 0.9
    assert "day: weekday=Sunday" in model.coefficients().index


def test_on_few_rows_a_cycle_needs_an_effect():
    X, y = days(150, "29h")
    terms = fitted("linear", X, y).terms_
    assert "day: weekday=Monday" in terms and not any("hour" in term for term in terms)


def test_a_duration_has_no_calendar():
    X = pd.DataFrame({"wait": pd.to_timedelta(np.arange(100), "D")})
    assert fitted("linear", X, np.arange(100) / 3).terms_ == ["wait"]


def test_text_is_chosen_for_its_words(reviewed):
    search, X, y = reviewed
    assert search.get_feature_names_out().tolist() == ["review"]
    assert roc_auc_score(y[600:], search.predict_proba(X[600:])[:, 1]) > 0.9
    assert search.relevance_.report_.why["review"].endswith("by its words")
    assert abs(search.expected_score_ - roc_auc_score(y[600:], search.predict_proba(X[600:])[:, 1])) < 0.04


def test_nothing_kept_holds_a_rare_word_and_the_study_holds_no_word(reviewed, tmp_path):
    search, X, _ = reviewed
    path = search.save(tmp_path / "model.json")
    assert "awful" in path.read_text() and "awful" not in str(search.study_.user_attrs)
    for kept in (path.read_bytes().lower(), pickle.dumps(search).lower()):
        assert b"rumpel" not in kept and b"stiltskin" not in kept
    np.testing.assert_allclose(optsel.load(path).predict_proba(X), search.predict_proba(X))


def test_the_report_names_the_terms_and_words(reviewed, tmp_path):
    page = write_report(reviewed[0].landscape_, reviewed[0].assessment_, tmp_path).read_text()
    terms = page.partition('id="terms"')[2].partition("</ul>")[0]
    assert "words" in terms and "awful" in terms and 'id="cuts"' in page


def test_new_texts_are_no_drift_and_odd_ones_still_get_an_answer(reviewed):
    search, X, y = reviewed
    assert not optsel.validate(search, X[600:], y[600:]).moved
    odd = pd.DataFrame({"review": [None, "", "未知", "AWFUL"]})
    chances = search.predict_proba(odd)[:, 1]
    assert np.isfinite(chances).all() and chances.argmax() == 3
    np.testing.assert_allclose(search.predict_proba(pl.from_pandas(odd))[:, 1], chances)


def test_the_final_model_can_be_cloned_and_fitted_on_few_rows(reviewed):
    search, X, y = reviewed
    assert clone(search.best_estimator_).fit(X[["review"]][:45], y[:45]).predict(X[["review"]]).shape == y.shape


def test_text_past_the_limit_is_refused():
    X, y = reviews(100)
    X.loc[0, "review"] *= 5000
    with pytest.raises(ValueError, match="characters in one cell of 'review' are past the limit of 100,000"):
        SubsetSearch().fit(X, y)


@pytest.mark.parametrize("label", ["Normal tissue {}", "case_{}", "TCGA-AB-{}"])
def test_a_label_with_a_number_is_still_a_row_id(label):
    X, y = reviews(100)
    report = RelevanceFilter().fit(X.assign(review=list(map(label.format, range(100)))), y).report_
    assert report.why["review"].startswith("row id")


def test_trees_take_an_id_by_its_effects():
    rng = np.random.default_rng(0)
    codes = rng.integers(500, size=5000)
    X, y = pd.DataFrame({"shop": [f"s{code}" for code in codes]}), rng.normal(size=500)[codes] + rng.normal(size=5000)
    trees, linear = (fitted(family, X[:4000], y[:4000]).score(X[4000:], y[4000:]) for family in ("trees", "linear"))
    assert trees > linear - 0.02 > 0.3


@pytest.mark.parametrize("rows", ["independent", "groups", "time"])
def test_noise_text_and_dates_are_seldom_confirmed(rows):
    n_confirmed = 0
    for seed in range(20):
        rng, (X, _) = np.random.default_rng(seed), reviews(300, seed)
        X["day"], groups = pd.date_range("2020-01-01", periods=300), np.arange(300) // 5
        y = X.x + rng.normal(size=300)
        if rows == "groups":  # Each subject has one text, one date and a level of its own.
            X[["review", "day"]], y = (
                X[["review", "day"]].iloc[groups * 5].set_axis(X.index),
                y + rng.normal(size=60)[groups],
            )
        y += rng.normal(size=300).cumsum() / 4 * (rows == "time")
        ties = {"groups": groups if rows == "groups" else False, "time": X.day if rows == "time" else False}
        n_confirmed += (RelevanceFilter().fit(X, y, **ties).report_.status[["review", "day"]] == "confirmed").sum()
    assert n_confirmed <= 3


def test_what_the_users_estimator_fails_on_is_left_out_with_a_word():
    X, y = days(200)
    search = SubsetSearch(RandomForestRegressor(5), n_trials=3, cv=2)
    with pytest.warns(StructureWarning, match="'day' was left out, since RandomForestRegressor fails on it"):
        assert search.fit(X, y + 3 * X.x).get_feature_names_out().tolist() == ["x"]
