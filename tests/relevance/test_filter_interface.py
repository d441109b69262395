"""RelevanceFilter as a scikit-learn selector, and as the search drives it."""

import json
import pickle
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from optsel import RelevanceFilter
from optsel.data.dataset import prepare
from optsel.parallel import threads
from optsel.relevance import filter as filter_module
from optsel.relevance.verdicts import Verdicts
from tests.support import known_truth

pytestmark = pytest.mark.filterwarnings("ignore:No features were selected")


@pytest.fixture
def table():
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 8))).add_prefix("c")
    return X, (X.c0 + X.c1 * X.c2 > 0).to_numpy()


@estimator_checks.parametrize_with_checks([RelevanceFilter()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_optional_estimator_checks(check):
    check("RelevanceFilter", RelevanceFilter())


def test_routing_brings_the_groups():
    case = known_truth.make("grouped", 0)
    model = make_pipeline(RelevanceFilter(), LogisticRegression())
    with config_context(enable_metadata_routing=True):
        params = {"groups": case.groups}
        done = cross_validate(model, case.X, case.y > 0, cv=GroupKFold(2), params=params, return_estimator=True)
    assert all(fit[0].support_.sum() < 6 for fit in done["estimator"])


@pytest.mark.parametrize("name", ["xor_noise", "genes", "grouped"])
def test_threads_do_not_change_the_verdicts(name):
    case = known_truth.make(name, 0)
    one, three = (RelevanceFilter(n_jobs=n).fit(case.X, case.y, groups=case.groups).verdicts_ for n in (1, 3))
    pd.testing.assert_frame_equal(one.report, three.report, check_exact=True)
    assert one.shadow_quantiles == three.shadow_quantiles


def test_verdicts_survive_json_and_can_be_adopted(table):
    X, y = table
    X, selector = X.assign(one=1), RelevanceFilter()
    verdicts = selector.judge(prepare(X, y))
    assert vars(selector) == vars(RelevanceFilter())
    assert verdicts.complete
    assert set(verdicts.report["test"]) - {""} <= set(verdicts.shadow_quantiles)
    assert all(len(found) == 101 and found == sorted(found) for found in verdicts.shadow_quantiles.values())
    stored = json.loads(json.dumps([verdicts.report.to_dict(), verdicts.shadow_quantiles]))
    adopted = pickle.loads(pickle.dumps(selector.adopt(X, Verdicts(pd.DataFrame(stored[0]), stored[1], True))))
    assert list(adopted.transform(X)) == list(RelevanceFilter().fit_transform(X, y)) == ["c0", "c1", "c2"]
    with pytest.raises(ValueError, match="cover 9 columns, but X has 2"):
        selector.adopt(X[["c0", "c1"]], verdicts)


def test_a_passed_deadline_confirms_nothing_and_rejects_nothing(table):
    verdicts = RelevanceFilter().judge(prepare(*table), deadline=time.monotonic() - 1)
    assert not verdicts.complete
    assert set(verdicts.report["status"]) == {"tentative"}
    assert np.isfinite(verdicts.report["evidence"]).all()


def test_a_deadline_keeps_what_was_found_before_it(table, monkeypatch):
    done = [0.0]
    monkeypatch.setattr(threads, "monotonic", lambda: done[-1])
    verdicts = RelevanceFilter().judge(prepare(*table), deadline=0.3, progress=done.append)
    assert not verdicts.complete
    assert verdicts.report.loc["c0", "status"] == "confirmed"
    assert list(verdicts.shadow_quantiles) == ["alone"]
    assert done == sorted(done)
    assert done[-1] == 1


def test_quiet_unless_verbose(table, capfd):
    state = np.random.get_state()[1].copy()
    RelevanceFilter(random_state=None).fit(*table)
    assert capfd.readouterr() == ("", "")
    assert (np.random.get_state()[1] == state).all()
    RelevanceFilter(verbose=True).fit(*table)
    assert "100%" in capfd.readouterr().err


def test_the_default_needs_neither_shap_nor_optuna():
    script = (
        "import sys, numpy; from optsel import RelevanceFilter; RelevanceFilter().fit(numpy.eye(9), range(9));"
        "print({'shap', 'optuna'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_rows_that_no_fold_trains_on_stay_unseen(table):
    X, y = table
    held_out = np.arange(300) >= 200
    cv = PredefinedSplit(np.where(held_out, 0, -1))
    report = RelevanceFilter(cv=cv).fit(X, y ^ held_out).report_
    pd.testing.assert_frame_equal(report, RelevanceFilter().fit(X[:200], y[:200]).report_)


def test_forward_folds_imply_row_order():
    case = known_truth.make("null_serial", 0)
    assert RelevanceFilter().fit(case.X, case.y, time=False).support_.sum() > 10
    assert not RelevanceFilter(cv=list(TimeSeriesSplit().split(case.X))).fit(case.X, case.y).support_.any()


def test_rows_may_lack_some_classes(table):
    X, _ = table
    data = prepare(X, np.digitize(X.c3, [-0.5, 0.5]))
    report = RelevanceFilter().judge(data.rows(np.flatnonzero(data.y != 0))).report
    assert report.loc["c3", "status"] == "confirmed"


def test_a_sampled_table_keeps_its_rare_class(monkeypatch):
    monkeypatch.setattr(filter_module, "_MOST_CELLS", 10_000)
    X, y = np.random.default_rng(0).normal(size=(100_000, 5)), np.arange(100_000) % 5000 == 0
    X[y, 2] += 1.5
    assert RelevanceFilter().fit(X, y).support_[2]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fdr": 0}, "fdr must be"),
        ({"fdr": "low"}, "fdr must be"),
        ({"estimator": LogisticRegression}, "estimator must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"cv": GroupKFold()}, "groups"),
        ({"cv": "five"}, "cv must be"),
    ],
)
def test_bad_settings_are_named(table, params, message):
    with pytest.raises(ValueError, match=message):
        RelevanceFilter(**params).fit(*table)


def test_weights_that_leave_one_class_are_refused(table):
    with pytest.raises(ValueError, match="only one class"):
        RelevanceFilter().fit(*table, sample_weight=table[1] * 1.0)
