"""Ordinary tables that once fooled the defaults."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, make_scorer, r2_score
from sklearn.model_selection import LeaveOneOut

from optsel import RelevanceFilter, SubsetSearch


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def noise(rng, n_rows=400, n_columns=8):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def confirmed(X, y, **options):
    report = RelevanceFilter().fit(X, y, **options).report_
    return list(report.index[report["status"] == "confirmed"])


def test_columns_that_share_their_gaps_with_a_relevant_one_are_not_relevant(rng):
    X = noise(rng, 600, 14).assign(arm=rng.choice(["a", "b", "c"], 600))
    y = 2 * X.x0 + rng.normal(size=600)
    panel = ["x0", "x1", "x2", "x3", "x4", "arm"]
    X.loc[rng.random(600) < 0.4, panel] = np.nan
    assert [set(confirmed(X, target)) & set(panel) for target in (y, y > 0)] == [{"x0"}, {"x0"}]


def test_an_interaction_is_still_found_among_gaps(rng):
    X = noise(rng, 600)
    y = X.x1 * X.x2 + 0.5 * rng.normal(size=600)
    X.loc[rng.random(600) < 0.25] = np.nan
    assert confirmed(X, y) == ["x1", "x2"]


def test_a_trend_that_the_filter_cannot_confirm_is_still_selected(rng):
    X = noise(rng).assign(price=np.linspace(0, 20, 400) + 0.05 * rng.normal(size=400))
    search = SubsetSearch().fit(X, 3 * X.price + rng.normal(size=400), time=np.arange(400))
    assert list(search.get_feature_names_out()) == ["price"]
    assert search.found_signal_ and "confirmed none of the chosen" in search.landscape_.remarks()[0]


def test_the_model_uses_tiny_values(rng):
    exponent = rng.uniform(40, 300, 600)
    X, y = noise(rng, 600).assign(p=10.0**-exponent), exponent > 150
    search = SubsetSearch().fit(X[:400], y[:400])
    assert search.structure_ is None and search.score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize(
    ("name", "is_kept"), [("league_position", True), ("c9", True), ("record", False), ("id", False)]
)
def test_the_name_tells_a_ranking_from_a_record_number(rng, name, is_kept):
    X = noise(rng).assign(**{name: rng.permutation(400) + 1})
    assert (name in confirmed(X, X[name] + 30 * rng.normal(size=400) < 150)) == is_kept


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_number_given_class_by_class_is_an_id_even_with_a_repeat(rng, is_shuffled):
    X, y = noise(rng).assign(c9=np.r_[1:100, 99, 101:401]), np.arange(400) >= 170
    rows = rng.permutation(400) if is_shuffled else np.arange(400)
    assert confirmed(X.assign(x0=X.x0 + y).iloc[rows], y[rows]) == ["x0"]


def test_indexes_in_another_order_are_refused(rng):
    X = noise(rng)
    y, X = X.x0 + rng.normal(size=400), X.sort_values("x5")
    with pytest.raises(ValueError, match="X and y hold the same labels in another order"):
        confirmed(X, y)
    assert confirmed(X, y.loc[X.index]) == ["x0"]


def test_numbers_with_a_stray_mark_are_refused_unless_they_are_a_category(rng):
    X = noise(rng)
    text = X.x1.round(1).astype(str).mask(X.index == 7, "n.d.")
    with pytest.raises(ValueError, match=r"'x1' holds numbers as text, with 'n\.d\.'"):
        confirmed(X.assign(x1=text), X.x0)
    assert "x0" in confirmed(X.assign(x1=text.astype("category")), X.x0)


@pytest.mark.parametrize("estimator", ["linear", "trees"])
def test_a_category_of_numbers_matches_their_text(rng, estimator):
    X = noise(rng).assign(ward=pd.Categorical(rng.integers(5, size=400)))
    search = SubsetSearch(estimator).fit(X, X.ward.astype(int) % 2 * 5 + rng.normal(size=400))
    assert search.predict(X.astype({"ward": str})) == pytest.approx(search.predict(X))


def test_an_empty_selection_warns_before_the_next_step_fails(rng):
    X = noise(rng)
    with pytest.warns(UserWarning, match="No column was selected"):
        assert RelevanceFilter().fit_transform(X, rng.normal(size=400)).shape == (400, 0)


@pytest.mark.parametrize("sizes", [[400, 150, 120, 80, 60, 50, 40, 30, 20, 20, 15, 15], [300, 100, 60, 30]])
@pytest.mark.parametrize("sorted_by", ["site", "y", "x0"])
def test_sites_of_unequal_size_keep_their_power_in_any_order(rng, sizes, sorted_by):
    X = noise(rng, sum(sizes)).assign(site=np.repeat(np.arange(len(sizes)), sizes))
    X = X.assign(y=X.x0 + X.x1 + rng.normal(size=len(X))).sort_values(sorted_by, kind="stable")
    y, site = X.pop("y"), X.pop("site")
    assert {"x0", "x1"} <= set(confirmed(X, y, groups=site))


def test_a_few_sites_with_a_slope_each_give_no_finding(rng):
    site, elapsed = np.repeat(np.arange(4), 100), np.tile(np.linspace(-3, 3, 100), 4)[:, None]
    X = noise(rng, 400, 13) + elapsed * rng.normal(size=(4, 13))[site]
    assert confirmed(X.iloc[:, 1:], X.x0, groups=site) == []


def test_a_season_does_not_hide_what_follows_it(rng):
    season = 5 * np.sin(np.arange(700) * 2 * np.pi / 7)
    X = noise(rng, 700).assign(x0=lambda X: X.x0 + season)
    assert "x0" in confirmed(X, 0.5 * X.x0 + season + rng.normal(size=700), time=np.arange(700))


@pytest.mark.parametrize("estimator", [None, "linear"])
def test_the_model_uses_a_category_of_many_levels(rng, estimator):
    codes = rng.integers(400, size=4000)
    X = noise(rng, 4000, 3).assign(code=pd.Categorical(codes))
    y = X.x0 + 1.5 * rng.normal(size=400)[codes] + rng.normal(size=4000)
    search = SubsetSearch(estimator).fit(X[:2000], y[:2000])
    assert r2_score(y[2000:], search.predict(X[2000:])) > 0.62
    if estimator:
        table = search.best_estimator_.coefficients()["coefficient"]
        by_hand = table["(intercept)"] + table["x0"] * X.x0[0] + table[f"code={codes[0]}"]
        assert by_hand == pytest.approx(search.predict(X[:1])[0])


def test_the_model_uses_a_rare_flag(rng):
    X = noise(rng, 30_000, 3).assign(flag=rng.permutation(30_000) < 25)
    y = X.x0 + 60 * X.flag
    assert r2_score(y, SubsetSearch("trees").fit(X, y).predict(X)) > 0.9


@pytest.mark.parametrize("scoring", ["f1", "neg_root_mean_squared_error", make_scorer(f1_score)])
def test_a_metric_that_one_row_cannot_give_is_refused_under_leave_one_out(rng, scoring):
    X = noise(rng, 30)
    with pytest.raises(ValueError, match="as with leave-one-out"):
        SubsetSearch(cv=LeaveOneOut(), scoring=scoring).fit(X, X.x0 > 0)


def test_a_column_that_carries_the_score_is_named(rng):
    X = noise(rng)
    y = X.x0 + X.x1 + rng.normal(size=400) > 0
    assert SubsetSearch().fit(X, y).landscape_.remarks() == []
    (remark,) = SubsetSearch().fit(X.assign(after=2.6 * y + rng.normal(size=400)), y).landscape_.remarks()
    assert remark.startswith("after carries nearly all of the score")


@pytest.mark.parametrize(("lag", "leaks"), [(1, []), (0, ["other"])])
def test_a_lag_is_no_leak(rng, lag, leaks):
    y = pd.Series(30 * np.sin(np.arange(900) / 12) + 0.3 * rng.normal(size=900).cumsum())
    X = noise(rng, 900, 3).assign(other=y.shift(lag) + 0.01 * rng.normal(size=900))
    assert list(SubsetSearch().fit(X, y, time=np.arange(900)).landscape_.leaks) == leaks
