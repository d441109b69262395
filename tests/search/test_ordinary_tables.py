"""Ordinary tables that once fooled the defaults."""

import numpy as np
import pandas as pd
import pytest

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


def test_the_model_uses_tiny_values(rng):
    exponent = rng.uniform(40, 300, 600)
    X, y = noise(rng, 600).assign(p=10.0**-exponent), exponent > 150
    assert (SubsetSearch().fit(X[:400], y[:400]).predict(X[400:]) == y[400:]).mean() > 0.95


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
