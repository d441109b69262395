"""Relevance beyond given columns, and SHAP against the shadows."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestRegressor

from optsel import RelevanceFilter
from tests.support import known_truth


def confirmed(X, y, rows=None, **settings):
    return set(RelevanceFilter(**settings).fit(X, y, **rows or {}).get_feature_names_out())


@pytest.mark.parametrize("kind", ["plain", "classes", "groups", "time", "gaps", "many sites"])
def test_only_what_adds_to_the_covariates_is_confirmed(kind):
    rng, group = np.random.default_rng(3), np.arange(600) // 10

    def column():
        if kind == "time":
            return lfilter([0.3], [1, -0.95], rng.normal(size=700))[100:]
        return rng.normal(size=600) + (rng.normal(size=60)[group] if kind == "groups" else 0)

    age, sex, site = column(), rng.integers(2, size=600), rng.integers(120 if kind == "many sites" else 4, size=600)
    parts = [age, age**2 / 2, 2.0 * (age > 0.5), rng.normal(size=120)[site], age * (2 * sex - 1)]
    X = pd.DataFrame({f"echo{j}": part + column() for j, part in enumerate(parts)})
    X = X.assign(old=age > 0.5, band=pd.cut(age + column(), 3, labels=list("abc")), marker=age / 2 + column())
    y = sum(parts) / 2 + X.marker + column()
    X = X.mask(rng.random(X.shape) < 0.15) if kind == "gaps" else X
    X = X.assign(age=age, sex=sex, site=pd.Categorical(site))
    rows = {"groups": {"groups": group}, "time": {"time": np.arange(600)}}.get(kind)
    y = y > y.median() if kind == "classes" else y
    assert confirmed(X, y, rows, given=["age", "sex", "site"]) == {"marker"}
    assert len(confirmed(X, y, rows)) > 3


def test_a_column_that_acts_only_together_with_a_given_one_adds_to_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 10))).add_prefix("x").assign(arm=rng.choice([-1, 1], 500))
    report = RelevanceFilter(given="arm").fit(X, X.arm * (1 + 0.3 * X.x3) + rng.normal(size=500)).report_
    assert report.query("status == 'confirmed'")["why"].to_dict() == {"x3": "beats its shadows together with arm"}


def test_wrong_settings_are_named():
    case = known_truth.make("adjusted", 0)
    with pytest.raises(ValueError, match=r"given names 'agee'.*Did you mean 'age'"):
        confirmed(case.X, case.y, given=["agee"])
    with pytest.raises(ValueError, match="tests must be 'all' or 'shap'"):
        confirmed(case.X, case.y, tests="boruta")


@pytest.mark.parametrize("name", ["friedman", "grouped", "adjusted", "null"])
def test_shap_can_decide_alone(name):
    case = known_truth.make(name, 1)
    rows = {"groups": case.groups}
    report = RelevanceFilter(tests="shap", given=case.given).fit(case.X, case.y, **rows).report_
    found = report.query("status == 'confirmed'")
    assert set(found.index) == case.relevant and set(found["test"]) <= {"model"}


@pytest.mark.parametrize("estimator", [None, RandomForestRegressor(10, max_depth=4)])
@pytest.mark.parametrize("columns", [["s0", "s3"], slice(None)])
def test_every_column_is_shown_against_the_best_shadow(estimator, columns):
    case = known_truth.make("friedman", 1)
    report = RelevanceFilter(estimator=estimator).fit(case.X.loc[:, columns], case.y).report_
    assert 0 < report.loc["s3", "shadow_shap"] < report.loc["s3", "shap"] / 2
    assert report["shadow_shap"].nunique() == 1


def test_echoes_of_covariates_that_interact_are_not_confirmed_though_they_have_gaps():
    rng = np.random.default_rng(4)
    dose, arm = rng.lognormal(0, 0.6, 900), rng.integers(2, size=900)
    effect = np.log(dose) * (4 * arm - 2)
    X = pd.DataFrame(rng.normal(size=(900, 16))).add_prefix("c").assign(dose=dose, arm=arm)
    X.iloc[:, 2:16] += np.where(rng.random((900, 14)) < 0.15, np.nan, effect[:, None])
    selector = RelevanceFilter(given=["dose", "arm"]).fit(X, effect + X.c0 + X.c1 + rng.normal(size=900))
    assert list(selector.get_feature_names_out()) == ["c0", "c1"]
