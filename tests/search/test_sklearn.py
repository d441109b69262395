import logging
import pickle
import random
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from optsel import SubsetSearch, assess

WEIGHTS_CHANGE_FOLDS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Repeated rows fall into other folds than weighted ones.",
)


@estimator_checks.parametrize_with_checks(
    [SubsetSearch(n_trials=2, cv=2), SubsetSearch("linear", n_trials=2, cv=2, task="regression")],
    expected_failed_checks=lambda _: WEIGHTS_CHANGE_FOLDS,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_checks_outside_the_default_set(check):
    getattr(estimator_checks, check)("SubsetSearch", SubsetSearch(n_trials=2, cv=2))


def test_transform_checks_the_column_names_where_predict_looks_them_up():
    class OnlyTransforms(SubsetSearch):
        predict = predict_proba = score = property()

    estimator_checks.check_dataframe_column_names_consistency("SubsetSearch", OnlyTransforms(n_trials=2, cv=2))


def test_routing_brings_groups_to_the_search(table):
    pipeline = make_pipeline(SubsetSearch(n_trials=3, cv=2), LogisticRegression())
    with config_context(enable_metadata_routing=True):
        result = cross_validate(
            pipeline, *table, cv=GroupKFold(2), params={"groups": np.arange(240) // 10}, return_estimator=True
        )
    assert "groups kept whole" in result["estimator"][0][0].landscape_.settings["folds"]


def test_clone_and_pickle_keep_their_promises(table):
    search = SubsetSearch(n_trials=5).set_output(transform="pandas").fit(*table)
    assert not hasattr(clone(search), "support_")
    assert isinstance(clone(search).fit_transform(table[0].to_numpy(), table[1]), pd.DataFrame)
    loaded = pickle.loads(pickle.dumps(search))
    pd.testing.assert_frame_equal(loaded.transform(table[0]), search.transform(table[0]))
    assert len(loaded.study_.trials) == 5
    assert loaded.landscape_.alternatives() == search.landscape_.alternatives()


def test_notebook_display_keeps_names_as_text(table):
    X, y = table
    shown = SubsetSearch(n_trials=5).fit(X.rename(columns={"b": "<img src=x>"}), y)._repr_mimebundle_()["text/html"]
    assert "&lt;img src=x&gt;" in shown
    assert "<img" not in shown


def test_no_global_state_changes(table, tmp_path):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "optuna", "alembic", "optuna.storages._rdb.storage")]
        return (
            np.random.get_state()[1].tolist(),
            random.getstate(),
            list(warnings.filters),
            [(x.level, list(x.filters)) for x in loggers],
        )

    SubsetSearch(n_trials=2, storage=tmp_path / "imports.db").fit(*table)
    before = state()
    assess(
        SubsetSearch(n_trials=3, cv=2, random_state=None, storage=tmp_path / "a.db", n_jobs=2).fit(*table), *table, cv=2
    )
    assert state() == before


def test_the_library_is_quiet():
    code = (
        "import optsel; from sklearn.datasets import load_wine; X, y = load_wine(return_X_y=True, as_frame=True);"
        "s = optsel.SubsetSearch(n_trials=4, cv=2).fit(X, y); s.best_estimator_.predict(s.transform(X));"
        "optsel.assess(s, X, y, cv=2)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout + done.stderr == ""


def quick(**settings):
    return SubsetSearch("linear", n_trials=2, cv=2, relevance=None, **settings)


@pytest.fixture
def measured():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    return X, 2 * X.a + rng.normal(size=300)


def test_the_kind_follows_the_parameters_and_then_the_fit(measured):
    X, y = measured
    assert is_regressor(quick(task="count")) and is_regressor(quick(scoring="r2")) and is_classifier(quick())
    assert not hasattr(quick(task="regression"), "predict_proba")
    assert is_regressor(search := quick().fit(X, y)) and search.score(X, y) > 0.7
    assert not hasattr(search, "predict_survival") and not hasattr(search, "classes_")
    assert is_classifier(search.fit(X, y > 0)) and search.score(X, y > 0) > 0.8


def test_sorted_classes_are_stratified_before_the_task_is_known():
    assert cross_val_score(quick(), *load_iris(return_X_y=True), cv=3).min() > 0.85


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda X, y: CalibratedClassifierCV(quick(), cv=2),
        lambda X, y: CalibratedClassifierCV(FrozenEstimator(quick(positive_class="no").fit(X, y))),
        lambda X, y: CalibratedClassifierCV(GridSearchCV(quick(), {"max_features": [1]}, cv=2), cv=2),
        lambda X, y: GridSearchCV(quick(), {"max_features": [1, 2]}, scoring="roc_auc", cv=2, error_score="raise"),
        lambda X, y: TunedThresholdClassifierCV(quick(), cv=2),
    ],
)
def test_scikit_learns_wrappers_read_the_probabilities_the_right_way(measured, wrapped):
    X, y = measured[0], np.where(measured[1] > 0, "yes", "no")
    assert roc_auc_score(y, wrapped(X, y).fit(X, y).predict_proba(X)[:, 1]) > 0.85


def test_a_regressor_that_was_taken_for_a_classifier_says_what_to_pass(measured):
    def nested(search):
        grid = GridSearchCV(search, {"max_features": [1]}, cv=2)
        return cross_val_score(grid, *measured, cv=2, scoring="r2", error_score="raise")

    assert nested(quick(task="regression")).min() > 0.7
    with pytest.raises(AttributeError, match="task='regression'"):
        nested(quick())


@pytest.mark.parametrize("has_classes", [False, True])
def test_inspection_tools_see_the_chosen_column(measured, has_classes):
    X, y = measured[0], measured[1] > 0 if has_classes else measured[1]
    search = quick(max_features=1).fit(X, y)
    assert (permutation_importance(search, X, y, n_repeats=2).importances_mean > 0).tolist() == [True, False, False]
    assert (np.diff(partial_dependence(search, X, ["a"], grid_resolution=4).average) > 0).all()


def test_margins_serve_where_there_are_no_probabilities(measured):
    search = SubsetSearch(LinearSVC(), n_trials=2, cv=2)
    assert cross_val_score(search, measured[0], measured[1] > 0, cv=2, scoring="roc_auc").min() > 0.85


def test_a_survival_search_gives_curves_and_its_concordance(measured):
    X, y = measured[0], pd.DataFrame({"event": np.arange(300) % 4 > 0, "days": np.exp(-measured[1])})
    search = quick().fit(X, y)
    assert search.score(X, y) > 0.8 and not is_classifier(search) and not is_regressor(search)
    np.testing.assert_array_equal(search.predict_survival(X, [1, 2]), search.model_.predict_survival(X, [1, 2]))


def test_each_result_shows_a_chart_in_a_notebook_and_names_stay_text(measured):
    search = SubsetSearch("linear", n_trials=4).fit(measured[0].rename(columns={"a": "<b onclick=x>"}), measured[1])
    for shown in (search, search.relevance_, search.landscape_, search.assessment_):
        page = shown._repr_html_()
        assert "<rect" in page and "&lt;b onclick=x&gt;" in page and "<b onclick" not in page
