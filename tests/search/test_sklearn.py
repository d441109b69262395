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
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from optsel import SubsetSearch, assess

WEIGHTS_CHANGE_FOLDS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Repeated rows fall into other folds than weighted ones.",
)


@estimator_checks.parametrize_with_checks(
    [SubsetSearch(n_trials=3)], expected_failed_checks=lambda _: WEIGHTS_CHANGE_FOLDS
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
        predict = predict_proba = property()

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
