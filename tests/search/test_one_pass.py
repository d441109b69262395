"""What one fit gives besides its columns: the held-out score, the order, and roles that agree with the subsets."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from optsel import Assessment, SubsetSearch
from tests.support import known_truth
from tests.support.row_structures import normal


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = normal(rng, 5400, 12).assign(same=1.0)
    return X, 2 * X.x5 + X.x2 + rng.normal(size=5400)


@pytest.mark.parametrize("estimator", [None, "linear", "trees", Ridge()], ids=str)
def test_the_held_out_score_holds_on_new_rows_and_is_stored(table, estimator, tmp_path):
    X, y = table
    search = SubsetSearch(estimator, storage=tmp_path / "s.log").fit(X[:400], y[:400])
    assessment = search.assessment_
    low, high = assessment.score_interval
    assert low < r2_score(y[400:], search.predict(X[400:])) < high < low + 0.2
    assert search.expected_score_ == assessment.score == Assessment.load(tmp_path / "s.log").score
    assert assessment.stability > 0.7 and assessment.metrics["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert r2_score(y[:400], assessment.predictions) == pytest.approx(assessment.score, abs=0.02)
    resumed = SubsetSearch(estimator, storage=tmp_path / "s.log").fit(X[:400], y[:400])
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(resumed)).assessment_.predictions, assessment.predictions)


def test_the_order_holds_every_column_and_starts_with_the_given_ones(table):
    X, y = table
    order = SubsetSearch(always=["x9"]).fit(X[:400], y[:400]).feature_order_
    assert order[:3] == ["x9", "x5", "x2"] and order[-1] == "same" and sorted(order) == sorted(X)


def test_names_change_no_prediction(table):
    X, y = table[0][:300], table[0].x0[:300] * table[0].x1[:300]
    renamed = X.set_axis([f"patient_id_{j}" for j in range(13, 0, -1)], axis=1)
    assert SubsetSearch().fit(X, y).predict(X).tolist() == SubsetSearch().fit(renamed, y).predict(renamed).tolist()


@pytest.mark.parametrize("name", ["xor_noise", "linear"])
def test_no_subset_that_is_as_good_lacks_a_needed_column(name):
    case = known_truth.make(name, 0)
    landscape = SubsetSearch().fit(case.X, case.y).landscape_
    needed = set(landscape.features().query("role in ['needed', 'indispensable']").index)
    good = [*landscape.alternatives(), *map(set, landscape.subsets().query("verdict == 'as good'")["columns"])]
    assert all(needed <= subset for subset in good)
