"""Survival, counts, and the models that a metric asks for."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import StratifiedKFold

from optsel import Assessment, RelevanceFilter, StructureWarning, SubsetSearch, assess
from optsel.cli import main
from optsel.data.dataset import prepare
from optsel.data.splits import make_folds
from optsel.models.families.linear import GeneralisedLinearModel
from optsel.targets.aims import Aim
from optsel.targets.follow_up import kaplan_meier
from optsel.targets.predictions import Predictions
from tests.support import known_truth


def outcome(events, durations):
    return pd.DataFrame({"event": events, "days": durations})


def survival_table(n_rows=400, seed=2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6)), columns=["a", "b", "dropout", "n0", "n1", "n2"])
    ends, followed = rng.exponential(np.exp(-X.a + 0.7 * X.b)), rng.exponential(2 * np.exp(X.dropout))
    return X, outcome(ends <= followed, np.minimum(ends, followed).round(1))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6), st.integers(0, 9), st.integers(1, 3)), max_size=25))
def test_concordance_counts_every_comparable_pair(rows):
    events, days, risks, weight = np.array([(1, 0, 3, 1), (1, 9, 3, 1), *rows]).T
    outlasts = (days > days[:, None]) | ((days == days[:, None]) & (events == 0))
    pairs = outlasts * np.outer(events * weight, weight)
    expected = (pairs * (1 + np.sign(risks[:, None] - risks)) / 2).sum() / pairs.sum()
    target = prepare(np.zeros((len(days), 1)), outcome(events, days)).target
    assert target.own_score(Predictions(risks * 1.0), weight * 1.0) == pytest.approx(expected)


def test_known_answers_on_the_leukaemia_trial():
    """Freireich and others, 1963: Cox's coefficient under Breslow's ties is -1.509."""
    treated = [6, 6, 6, 7, 10, 13, 16, 22, 23, 6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    placebo = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
    events = np.r_[np.arange(21) < 9, np.ones(21, bool)]
    model = GeneralisedLinearModel(alpha=1e-9).fit(
        (np.arange(42) < 21)[:, None] * 1.0, outcome(events, treated + placebo)
    )
    assert model.coef_ == pytest.approx([-1.509], abs=1e-3)
    assert kaplan_meier(np.array(treated), events[:21], np.ones(21), [5, 6, 23]) == pytest.approx(
        [1, 0.857, 0.448], abs=1e-3
    )


@pytest.mark.parametrize(
    ("codes", "positive"),
    [((0, 1), None), ((False, True), None), (("Alive", "Dead"), None), ((1, 2), 2), (("a", "b"), "b")],
)
def test_an_event_is_read_in_any_clear_coding_and_either_order(codes, positive):
    X, y = survival_table(40)
    coded = y.assign(event=y.event.map(dict(zip((False, True), codes))))
    for form in (coded, coded[["days", "event"]], coded.to_records(index=False)):
        assert prepare(X, form, positive=positive).target.labels.tolist() == y.to_records(index=False).tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda y: y.assign(event=y.event + 1), "unclear which value marks an event"),
        (lambda y: y.assign(event=False), "has 0 event"),
        (lambda y: y.assign(days=y.days.mask(y.index == 3, -2)), "negative in 1 row.*row 3"),
        (lambda y: pd.DataFrame({"p": y.days, "q": y.days + 1}), "must be one column, or the event and the duration"),
    ],
)
def test_an_unclear_survival_target_is_refused(change, cause):
    X, y = survival_table(40)
    with pytest.raises(ValueError, match=cause):
        prepare(X, change(y))


@pytest.mark.parametrize("name", ["hazards", "claims"])
def test_what_bears_only_on_censoring_or_exposure_is_noise(name):
    case = known_truth.make(name, 1)
    assert set(RelevanceFilter().fit(case.X, case.y, exposure=case.exposure).get_feature_names_out()) == case.relevant


@pytest.mark.parametrize("estimator", [None, "linear", "trees"])
def test_a_survival_search_predicts_risks_and_curves(estimator):
    (X, y), (new, truth) = survival_table(), survival_table(2000, seed=1)
    search = pickle.loads(pickle.dumps(SubsetSearch(estimator).fit(X, y)))
    assert list(search.get_feature_names_out())[:2] == ["a", "b"] and search.support_.sum() <= 3
    assert search.landscape_.metric == "concordance"
    assert search.best_estimator_.score(search.transform(new), truth) > 0.74
    lasting = search.best_estimator_.predict_survival(search.transform(new), [1.0])[:, 0]
    assert np.abs(lasting - np.exp(-1.05 * np.exp(new.a - 0.7 * new.b))).mean() < 0.09
    assert estimator != "linear" or search.best_estimator_.coef_[:2] == pytest.approx([1, -0.7], abs=0.2)


@pytest.mark.parametrize("kind", ["survival", "count"])
@pytest.mark.parametrize("rows", ["groups", "time", "sample_weight"])
def test_each_kind_works_with_groups_time_weights_and_always(kind, rows):
    X, y = survival_table(300)
    given = {
        rows: {"groups": np.arange(300) // 3, "time": np.arange(300), "sample_weight": np.linspace(0, 2, 300)}[rows]
    }
    if kind == "count":
        given["exposure"] = np.exp(X.dropout)
        y = np.random.default_rng(0).poisson(np.exp(X.a - 0.7 * X.b + X.dropout))
    search = SubsetSearch("linear", always=["a"], cv=3).fit(X, y, **given)
    assert (
        "b" in search.relevance_.get_feature_names_out() and "dropout" not in search.relevance_.get_feature_names_out()
    )
    assert assess(search, X, y, cv=2, **given).gain > 0


def test_a_survival_study_from_the_command(tmp_path, capsys):
    X, y = survival_table()
    X.join(y.assign(event=y.event + 1)).to_csv(path := tmp_path / "trial.csv", index=False)
    options = [
        "--target",
        "days",
        "--event",
        "event",
        "--positive",
        "2",
        "--folds",
        "3",
        "--out",
        str(tmp_path),
        "--json",
    ]
    assert main(["run", str(path), *options]) == 0
    printed = capsys.readouterr()
    assert f"survival ({y.event.sum()} events)" in printed.err and json.loads(printed.out)["selected"] == ["a", "b"]
    assessment = Assessment.load(tmp_path)
    found = assessment.comparison
    assert found.loc["concordance", "none"] == found.loc["time_dependent_auc", "none"] == pytest.approx(0.5)
    assert found.loc["integrated_brier", "selected"] < 0.8 * found.loc["integrated_brier", "none"]
    assert assessment.survival_curves.iloc[10].is_monotonic_decreasing
    assert "chart-survival" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("estimator", [None, "trees", PoissonRegressor(alpha=0.01)])
def test_counts_give_a_rate_for_each_unit_of_exposure(estimator):
    X, rng = survival_table(1500)[0], np.random.default_rng(0)
    rate, exposure = np.exp(0.6 * X.a - 0.4 * X.b), np.exp(X.dropout).mask(X.index < 5, 0)
    search = SubsetSearch(estimator).fit(X, rng.poisson(rate * exposure * rng.gamma(4, 1 / 4, 1500)), exposure=exposure)
    assert list(search.get_feature_names_out()) == ["a", "b"]
    assert np.abs(np.log(search.predict(X) / rate)).mean() < 0.2


def test_rare_counts_are_shared_among_the_folds():
    data = prepare(np.eye(60), (np.arange(60) < 5) * 3, task="count")
    assert [data.y[test].sum() for _, test in make_folds(5, data, 0)] == [3] * 5


def test_a_count_that_cannot_be_is_refused():
    X = np.eye(4)
    with pytest.raises(ValueError, match="at least 0, but row 2 is not"):
        prepare(X, [0, 1, -1, 2], task="count")
    with pytest.raises(ValueError, match="Row 1 has a count but an exposure of 0"):
        prepare(X, [0, 1, 1, 2], exposure=[0, 0, 1, 1])


@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("estimator", [None, "linear"])
def test_a_deviance_gets_a_positive_model(power, estimator):
    X, rng = survival_table()[0], np.random.default_rng(0)
    y = rng.gamma(2, np.exp(1.5 * X.a) / 2)
    named = {1: "neg_mean_poisson_deviance", 2: "neg_mean_gamma_deviance"}
    scoring = named.get(power) or metrics.make_scorer(
        metrics.mean_tweedie_deviance, power=power, greater_is_better=False
    )
    search = SubsetSearch(estimator, scoring=scoring).fit(X, y)
    fitted = search.predict(X)
    assert search.landscape_.failures() == "" and fitted.min() > 0 and "a" in search.get_feature_names_out()
    assert Aim(power).losses(y, fitted).mean() == pytest.approx(metrics.mean_tweedie_deviance(y, fitted, power=power))


@pytest.mark.parametrize("estimator", ["linear", "trees"])
def test_a_pinball_loss_gets_its_quantile(estimator):
    X = survival_table(4000)[0]
    y = X.a + np.exp(X.b / 3) * np.random.default_rng(2).normal(size=4000)
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    search = SubsetSearch(estimator, scoring=scorer).fit(X[:1000], y[:1000])
    assert 0.87 < (y[1000:] <= search.predict(X[1000:])).mean() < 0.93
    assert {"a", "b"} == set(search.get_feature_names_out())


def test_timedeltas_are_days():
    X, y = survival_table()
    plain, timed = (
        SubsetSearch("linear").fit(X, each).model_ for each in (y, y.assign(days=pd.to_timedelta(y.days, "D")))
    )
    for times in ([10], pd.to_timedelta([240], "h")):
        assert timed.predict_survival(X, times) == pytest.approx(plain.predict_survival(X, [10]), abs=1e-6)


def test_a_stratified_splitter_gets_the_events():
    X, y = survival_table()
    data = prepare(X, y.assign(days=y.days + np.linspace(0, 0.1, len(y))))
    counts = [y.event[test].sum() for _, test in make_folds(StratifiedKFold(4), data, 0)]
    assert np.ptp(counts) <= 1


def test_two_columns_that_only_look_like_survival_are_said_to_be_read_so():
    X, y = survival_table()
    with pytest.warns(StructureWarning, match="(?i)survival|time to an event"):
        RelevanceFilter().fit(X, pd.DataFrame({"churned": y.event * 1, "revenue": y.days}))
