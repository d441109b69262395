"""The built-in models, against known answers."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.preprocessing import StandardScaler

from optsel import SubsetSearch
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.models.calibration import Calibration
from optsel.models.families.blend import FAMILIES
from optsel.models.families.fold_view import FoldView
from optsel.models.families.linear import LinearClassifier, LinearRegressor
from tests.support.tables import make_table

BLENDS = [[key] for key in FAMILIES] + [["linear", "kernel", "trees"]]
WEIGHT = np.random.default_rng(0).uniform(0.2, 2, 240)


def learner(keys, **settings):
    return replace(learner_for(None), **settings).as_stored(keys)


def messy(n_rows, seed):
    """Each column matters, and none is a plain number."""
    rng = np.random.default_rng(seed)
    dose, ward, is_skipped = rng.normal(size=n_rows), rng.choice(["e", "n", "w"], n_rows), rng.random(n_rows) < 0.3
    X = pd.DataFrame({"dose": 1e9 + dose, "ward": ward, "lab": np.where(is_skipped, np.nan, rng.random(n_rows))})
    return X, dose + 2 * (ward == "n") + 2 * is_skipped + 0.3 * rng.normal(size=n_rows)


@pytest.mark.parametrize("n_columns", [5, 400], ids=["tall", "wide"])
@pytest.mark.parametrize("weight", [None, WEIGHT / WEIGHT.mean()])
def test_the_linear_models_equal_scikit_learns(n_columns, weight):
    X, y = make_table(n_noise=n_columns)
    scaled = StandardScaler().fit_transform(X)
    ours, theirs = LinearRegressor(30.0).fit(X, X["a"] + y, weight), Ridge(30.0).fit(scaled, X["a"] + y, weight)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(scaled), atol=1e-8)
    classes = y + (X["n0"] > 1)
    ours = LinearClassifier(4.0).fit(X, classes, weight)
    theirs = LogisticRegression(alpha=4, tol=1e-8, max_iter=999).fit(scaled, classes, weight)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(scaled), atol=2e-3)


def test_a_linear_prediction_can_be_worked_out_by_hand():
    X, y = messy(300, 0)
    model = SubsetSearch("linear", n_trials=3).fit(X, y > 1e-9 + np.median(y)).best_estimator_
    table = model.coefficients()
    terms = {"(intercept)": 1, "dose": X["dose"], "lab": X["lab"].fillna(table.loc["lab", "if_missing"])}
    terms |= {f"ward={level}": X["ward"] == level for level in "enw"} | {"lab missing": X["lab"].isna()}
    by_hand = sum(table.loc[term, "coefficient"] * values for term, values in terms.items())
    assert set(table.index) == set(terms)
    np.testing.assert_allclose(expit(by_hand), model.predict_proba(X)[:, 1], atol=1e-5)
    assert model.coef_.shape == (1, 6)


@pytest.mark.parametrize("n_rows", [300, 1200], ids=["exact", "random features"])
def test_the_kernel_follows_kernel_ridge(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    data, fold = prepare(X, np.sin(2 * X[:, 0]) * X[:, 1]), (np.arange(100, n_rows), np.arange(100))
    train, test = FoldView(data, fold).terms([0, 1], compress=True)
    mean = data.y[100:].mean()
    expected = (
        KernelRidge(alpha=0.3, kernel="rbf", gamma=1.2 / 2).fit(train.T, data.y[100:] - mean).predict(test.T) + mean
    )
    kernel = learner(["kernel"])
    assert r2_score(expected, kernel.predictions(data, [0, 1], {}, fold).point) > 0.99
    final = kernel.final_predictions(data, [0, 1], {}, fold).point  # With no noise, it takes the finest shape.
    assert r2_score(data.y[:100], final) > r2_score(data.y[:100], expected)


@pytest.mark.parametrize("keys", BLENDS, ids=str)
def test_each_takes_categories_gaps_and_unseen_values_and_keeps_no_row(keys):
    (X, y), (new, truth) = messy(400, 0), messy(400, 1)
    model = learner(keys).fit(prepare(X, y), [0, 1, 2], {})
    assert r2_score(truth, model.predict(new)) > 0.9
    assert np.isfinite(model.predict(new.assign(ward="unseen", dose=np.inf))).all()
    np.testing.assert_allclose(clone(model).fit(X, y).predict(new), model.predict(new))
    saved = pickle.dumps(model)
    assert sum(value.tobytes() in saved for value in X["dose"].to_numpy()) <= 3  # The extremes and the median.


@pytest.mark.parametrize("keys", BLENDS, ids=str)
@pytest.mark.parametrize("balance", [False, True])
def test_each_gives_calibrated_probabilities(keys, balance):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(11_000, 2))
    y = rng.random(len(X)) < expit(1.5 * X[:, 0] + X[:, 1] - 2)
    model = learner(keys, balance=balance).fit(prepare(X[:1000], y[:1000]), [0, 1], {})
    probabilities = model.predict_proba(X[1000:])[:, 1]
    slope = LogisticRegression(alpha=0).fit(logit(probabilities)[:, None], y[1000:]).coef_[0, 0]
    assert 0.8 < slope < 1.25
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.025)


def test_calibration_undoes_a_known_distortion():
    rng = np.random.default_rng(0)
    odds = rng.normal(size=20_000)
    said = expit(3 * odds + 1)
    said, y = np.column_stack([1 - said, said]), (rng.random(len(odds)) < expit(odds)).astype(int)
    calibration = Calibration.learn(said, y, None, ["no", "yes"])
    np.testing.assert_allclose(calibration.apply(said, ["no", "yes"])[:, 1], expit(odds), atol=0.02)


def test_trees_are_lightgbm_trained_until_more_rounds_do_not_help():
    X, y = make_table(3000)
    model = SubsetSearch("trees", n_trials=2).fit(X[:2000], y[:2000])
    assert isinstance(model.best_estimator_, LGBMClassifier)
    assert model.best_estimator_.n_estimators > 30
    default = LGBMClassifier(verbose=-1, n_jobs=1).fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < log_loss(y[2000:], default.predict_proba(X[2000:]))


def test_a_score_does_not_depend_on_what_was_encoded_before():
    X, y = messy(200, 0)
    fold, blend = (np.arange(150), np.arange(150, 200)), learner(["linear", "kernel"])
    fresh, used = prepare(X, y), prepare(X, y)
    blend.predictions(used, [0], {}, fold)
    blend.predictions(used, [1, 2], {}, fold)
    assert (blend.predictions(used, [0, 2], {}, fold).point == blend.predictions(fresh, [0, 2], {}, fold).point).all()


def test_quick_trees_see_a_rare_flag_on_a_tall_table():
    flag = np.arange(9000) % 900 == 0
    data = prepare(np.column_stack([flag, np.random.default_rng(0).random(9000)]), flag)
    fold = np.arange(6000), np.arange(6000, 9000)
    assert (learner(["trees"]).predictions(data, [0, 1], {}, fold).point == flag[6000:]).all()


def test_the_final_kernel_is_wide_where_a_narrow_one_would_follow_noise():
    X, _ = make_table(300)
    targets = (X["a"] * X["b"] * X["n0"], X["a"] + 3 * X["n4"])
    assert [learner(["kernel"]).fit(prepare(X, y), [0, 1, 2], {}).decay for y in targets] == [1.2, 0.3]
