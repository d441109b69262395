"""Subjects, series and made rows as real tables hold them, and values that are the user's to judge."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from optsel import RelevanceFilter, StructureWarning, SubsetSearch, assess
from optsel.structure.finding import examine
from tests.support.row_structures import drifting, normal, visits

pytestmark = pytest.mark.filterwarnings("ignore::optsel.StructureWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def test_a_panel_is_found_by_its_key_though_only_the_target_is_alike(rng):
    child, age = np.repeat(np.arange(200), 4), np.tile([7, 8, 9, 10], 200)
    X = normal(rng, 800, 3).assign(c=child, d=age)
    search = SubsetSearch().fit(X, rng.normal(size=200)[child] + 0.7 * rng.normal(size=800) > 0.5)
    assert search.structure_.subjects == "c" and "c" not in search.get_feature_names_out()
    assert search.expected_score_ < 0.6


def test_a_measurement_that_gives_the_folds_can_still_be_chosen(rng):
    mix = np.repeat(np.arange(80), 5)
    X = normal(rng, 80, 5).iloc[mix].assign(water=rng.permutation(np.arange(120, 200))[mix], day=np.tile(range(5), 80))
    search = SubsetSearch().fit(X, X.water / 10 + X.day + rng.normal(size=400))
    assert search.structure_.subjects == "water" and "water" in search.get_feature_names_out()


@pytest.mark.parametrize("name", ["household", "patient_id", "dose"])
def test_a_name_alone_makes_no_subject(rng, name):
    X = normal(rng, 600, 4).assign(**{name: rng.integers(1, 30, 600)})
    assert examine(X, X[name] + rng.normal(size=600), cvs=[5]).structure is None


def test_subjects_are_found_under_any_name(rng):
    X, y = visits(rng, "temperature", [6] * 50)
    assert examine(X, y, cvs=[5]).structure.subjects == "temperature"


QUARTERS = pd.period_range("1950Q1", periods=260, freq="Q")
CLOCKS = {
    "the order of the rows": {},
    "when": {"when": QUARTERS.strftime("%Y Q%q")},
    "a and b": {"a": 2000 + np.arange(260) // 52, "b": 1 + np.arange(260) % 52},
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_unrelated_walks_are_a_series_and_confirm_nothing(rng, clock):
    X = drifting(rng, 260, 16, memory=1).assign(**CLOCKS[clock])
    selector = RelevanceFilter().fit(X.drop(columns="x0"), X.x0)
    assert selector.structure_.time == clock and selector.support_.sum() <= 1


def test_a_table_that_is_sorted_by_its_target_is_no_series(rng):
    X = normal(rng, 500, 8).assign(y=lambda X: X.x0 + X.x1 + X.x2).sort_values("y")
    assert examine(X.drop(columns="y"), X.y, cvs=[5]).structure is None


def test_rows_made_between_others_are_left_out_of_the_filter_and_the_score(rng):
    real, ends, share = normal(rng, 330, 12).to_numpy(), rng.integers(30, size=(270, 2)), rng.random((270, 1))
    X = np.vstack([real, share * real[ends[:, 0]] + (1 - share) * real[ends[:, 1]]])
    with pytest.warns(StructureWarning, match="SMOTE"):
        search = SubsetSearch().fit(X, (np.arange(600) < 30) | (np.arange(600) >= 330))
    assert 268 <= search.structure_.interpolated <= 270
    assert not search.found_signal_ and search.expected_score_ < 0.7


def test_whole_numbers_that_line_up_by_chance_were_not_made(rng):
    X = np.rint(np.vstack([rng.normal(0, 18, (1500, 3)), rng.normal(0, 300, (700, 3))]))
    assert examine(X, np.arange(2200) < 1500, cvs=[5]).is_made is None


def test_a_record_number_with_gaps_is_never_selected(rng):
    y = np.arange(400) >= 150
    X = normal(rng, 400, 3).assign(x0=lambda X: X.x0 + y, c=pd.Series(np.arange(400.0)).mask(rng.random(400) < 0.03))
    assert list(SubsetSearch().fit(X, y).get_feature_names_out()) == ["x0"]


def test_rare_large_claims_count_in_the_model_and_in_every_score(rng):
    X = normal(rng, 3000, 4)
    y = np.where(np.arange(3000) % 100 == 0, 50_000, 500 + 200 * X.x0 + 50 * rng.normal(size=3000))
    search = SubsetSearch().fit(X, y)
    assert search.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)
    assert max(search.expected_score_, assess(search, X, y, cv=2).score, r2_score(y, search.predict(X))) < 0.1


def test_far_values_with_a_cause_are_learned(rng):
    X = normal(rng, 1400, 3)
    y = 20 + 2 * X.x1 + rng.normal(size=1400) + 300 * (X.x2.abs() > 2)
    assert r2_score(y[700:], SubsetSearch().fit(X[:700], y[:700]).predict(X[700:])) > 0.75


@pytest.mark.parametrize("code", [-999, 99999999])
def test_a_likely_code_for_missing_is_named_and_does_not_lose_its_column(rng, code):
    X = normal(rng, 600, 5)
    y = 2 * X.x0 + X.x1 + rng.normal(size=600)
    with pytest.warns(StructureWarning, match=f"{code} in 'x0'.*NaN"):
        search = SubsetSearch().fit(X.assign(x0=X.x0.mask(X.index % 20 == 0, code)), y)
    assert list(search.get_feature_names_out()) == ["x0", "x1"]


def test_numbered_classes_are_told_from_a_quantity_by_their_rows(rng):
    y, noise = rng.integers(18, size=900), normal(rng, 900, 4)
    assert examine(noise + 3 * rng.normal(size=(18, 4))[y], y, cvs=[5]).target.task == "multiclass"
    assert examine(noise.add(y, axis=0), y, cvs=[5]).target.task == "regression"


def test_probabilities_are_right_on_average_after_calm_last_months(rng):
    X, month = normal(rng, 6000, 2), np.arange(6000) // 1200
    y = X.x0 + np.array([1, 1, 1, -1, -1.5])[month] + rng.logistic(size=6000) > 3
    search = SubsetSearch().fit(X, y, time=np.arange(6000))
    assert search.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)
