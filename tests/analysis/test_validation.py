import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import optsel
from optsel import Assessment, SubsetSearch, assess, validate
from tests.support.cohorts import cohort, outcomes
from tests.support.tables import make_table

X, NEW = cohort(900, 0), cohort(3000, 1)
OLD_Y, NEW_Y = outcomes(X, 0), outcomes(NEW, 1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return optsel.load(SubsetSearch("linear").fit(X, OLD_Y["binary"]).save(tmp_path_factory.mktemp("model")))


def test_its_figures_are_those_of_the_frozen_models_predictions(model):
    result, chances, came = (
        validate(model, NEW, NEW_Y["binary"]),
        model.predict_proba(NEW)[:, 1],
        NEW_Y["binary"] == "well",
    )
    assert isinstance(result, Assessment)
    assert result.score == pytest.approx(metrics.roc_auc_score(came, chances))
    assert result.metrics["brier"] == pytest.approx(metrics.brier_score_loss(came, chances))
    slope = LogisticRegression(alpha=0, tol=1e-9).fit(np.log(chances / (1 - chances))[:, None], came).coef_[0, 0]
    assert result.metrics["calibration_slope"] == pytest.approx(slope, abs=1e-3)
    assert result.predictions.to_numpy() == pytest.approx(chances)
    draws = np.random.default_rng(0).integers(3000, size=(200, 3000))
    spread = np.std([metrics.roc_auc_score(came[rows], chances[rows]) for rows in draws])
    assert np.ptp(result.score_interval) == pytest.approx(2 * 1.96 * spread, rel=0.25)
    benefit = ((chances >= 0.2) * (came - ~came * 0.25)).mean()
    assert result.record.checks.net_benefit[19] == pytest.approx(benefit, abs=1e-4)
    assert result.moved == []


def test_it_names_what_has_moved_and_shows_the_miscalibration(model):
    there = NEW.assign(
        age=NEW["age"] + 8, dose=NEW["dose"].mask(NEW.index % 3 == 0), ward=NEW["ward"].replace("east", "south")
    )
    result = validate(model, there, NEW_Y["binary"])
    assert result.shift["moved"][["age", "dose", "ward"]].tolist() == ["values", "gaps", "values, new categories"]
    assert result.metrics["calibration_intercept"] > 0.4
    assert "age (values)" in result.summary()


def test_repeated_rows_of_a_group_do_not_narrow_the_interval(model):
    rows = np.arange(300).repeat(10)
    grouped = validate(model, NEW.iloc[rows], NEW_Y["binary"][rows], groups=rows)
    assert grouped.score_interval == pytest.approx(validate(model, NEW[:300], NEW_Y["binary"][:300]).score_interval)


def test_sparse_input_and_another_coding_of_yes_and_no():
    table, y = sparse.csr_array(X[["age", "noise"]]), OLD_Y["binary"] == "ill"
    assert validate(SubsetSearch("linear").fit(table, y), table, y.astype(int)).score > 0.65


def test_a_class_that_the_model_never_saw_is_named(model):
    with pytest.raises(ValueError, match=r"\['dead'\].*knows only"):
        validate(model, NEW, np.where(NEW.index < 9, "dead", NEW_Y["binary"]))


@pytest.mark.parametrize("kind", ["multiclass", "quantity", "count", "survival"])
def test_a_right_model_is_calibrated_on_every_kind_of_target(kind):
    search = SubsetSearch("linear", task="count" if kind == "count" else "auto").fit(X, OLD_Y[kind])
    result = validate(search, NEW, NEW_Y[kind])
    assert result.metrics["calibration_slope"] == pytest.approx(1, abs=0.15)
    assert result.calibration["observed"].to_numpy() == pytest.approx(
        result.calibration["predicted"], abs=0.2, rel=0.15
    )
    assert result.score_interval[0] > result.score_none
    assessed = assess(search, X, OLD_Y[kind], cv=2)
    assert assessed.score_lasso == pytest.approx(assessed.score, abs=0.05)
    assert len(assessed.predictions) == len(X)


def test_out_of_fold_predictions_are_the_same_after_a_resume_and_never_stored(tmp_path):
    X, y = make_table(200)
    X = X.set_axis(range(500, 700))
    options = {"estimator": LogisticRegression(), "cv": KFold(4), "storage": tmp_path}
    pipeline = make_pipeline(SelectKBest(k=2), LogisticRegression())
    expected = cross_val_predict(pipeline, X, np.asarray(y), cv=KFold(4), method="predict_proba")[:, 1]
    for result in [assess(SelectKBest(k=2), X, np.asarray(y), **options) for _ in range(2)]:
        pd.testing.assert_series_equal(result.predictions, pd.Series(expected, X.index, name="prediction"))
        assert pickle.loads(pickle.dumps(result)).predictions.equals(result.predictions)
    loaded = Assessment.load(tmp_path)
    assert loaded.predictions is None
    assert loaded.calibration.equals(result.calibration)
    assert not any(f"{chance:.9f}"[:9] in (tmp_path / "study.log").read_text() for chance in expected[:20])


def test_the_lasso_is_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 150))
    y = X[:, :8].sum(axis=1) + 2 * rng.normal(size=300)
    result = assess(SelectKBest(k=1), X, y, estimator=Ridge(), cv=KFold(3))
    assert result.score_lasso == pytest.approx(cross_val_score(LassoCV(), X, y, cv=KFold(3)).mean(), abs=0.02)
    assert 8 <= result.lasso_size < 60


@pytest.mark.parametrize(("n_rows", "options", "n_folds"), [(120, {}, 15), (120, {"cv": 5}, 5), (900, {}, 5)])
def test_only_a_small_table_gets_repeated_folds(n_rows, options, n_folds):
    result = assess(SelectKBest(k=2), *make_table(n_rows), estimator=LogisticRegression(), **options)
    assert len(result.folds) == n_folds
    assert result.confusion.to_numpy().sum() == pytest.approx(n_rows)
