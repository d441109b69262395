import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, PredefinedSplit, TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

from optsel import RelevanceFilter, SubsetSearch
from optsel.data.dataset import prepare
from optsel.data.samples import stratified_sample
from optsel.data.splits import make_folds
from tests.support.tables import make_table

DTYPES = {
    "float32": lambda level: level.astype("float32"),
    "Int64": lambda level: pd.array(level, dtype="Int64"),
    "arrow": lambda level: pd.array(level, dtype="int64[pyarrow]"),
    "boolean": lambda level: pd.array(level > 1, dtype="boolean"),
    "text": lambda level: np.array(["w", "x", "y", "z"], dtype=object)[level],
    "string": lambda level: pd.array(level.astype(str), dtype="string"),
    "category": lambda level: pd.Categorical(level),
    "intervals": lambda level: pd.cut(level, 4),
    "datetime": lambda level: pd.to_datetime(level, unit="D", utc=True),
    "dates": lambda level: [datetime.date(2024, 1, 1 + int(day)) for day in level],
    "timedelta": lambda level: pd.to_timedelta(level, unit="h"),
    "period": lambda level: pd.period_range("2024-01", periods=4, freq="M")[level],
    "sparse": lambda level: pd.arrays.SparseArray(level.astype(float)),
}


def quick(**params):
    return SubsetSearch(n_trials=8, cv=params.pop("cv", 3), **params)


@settings(max_examples=12)
@given(
    dtypes=st.lists(st.sampled_from(sorted(DTYPES)), min_size=3, max_size=3),
    names=st.lists(st.text(max_size=6), min_size=3, max_size=3, unique=True),
    missing=st.sampled_from([0, 0.1]),
)
def test_the_deciding_column_is_found_whatever_its_dtype_name_and_gaps(dtypes, names, missing):
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=(3, 200))
    X = pd.DataFrame({name: DTYPES[dtype](level) for name, dtype, level in zip(names, dtypes, levels)})
    X = X.apply(lambda column: column.mask(rng.random(200) < missing)) if missing else X
    before = X.copy()
    search = quick(max_features=1).fit(X, np.where(levels[1] > 1, "yes", "no"))
    assert search.get_feature_names_out().tolist() == [names[1]]
    pd.testing.assert_frame_equal(search.transform(X), before[[names[1]]])
    pd.testing.assert_frame_equal(X, before)
    assert set(search.best_estimator_.predict(search.transform(X))) == {"yes", "no"}


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_array, pl.from_pandas, np.ndarray.tolist])
def test_every_container_gives_the_frames_result(table, convert):
    X, y = table
    given_X = convert(X if convert is pl.from_pandas else X.to_numpy())
    search = quick().fit(given_X, y.tolist())
    assert search.support_.tolist() == quick().fit(X, y).support_.tolist()
    assert search.transform(given_X).shape == (len(X), search.support_.sum())


def test_names_need_not_be_text(table):
    X, y = table
    X.columns = [5, ("t", 1), *range(10, 15), "copy"]
    assert "('t', 1)" in quick().fit(X, y).get_feature_names_out()


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"] * 20, "binary"),
        ([1.0, 2.0] * 20, "binary"),
        ([True, False] * 20, "binary"),
        ([1, 2, 3, 4] * 10, "multiclass"),
        (pd.Categorical(list("abcd") * 10), "multiclass"),
        (list(range(20)) * 2, "regression"),
        ([0.5, 1, 2, 3] * 10, "regression"),
    ],
)
def test_task_follows_the_target(y, task):
    assert prepare(np.eye(40), y).target.task == task


@pytest.mark.parametrize("selector", [SubsetSearch, RelevanceFilter])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y * 0, {}), "only one class"),
        (lambda X, y: (X, y.mask(y.index == 3), {}), "missing value.*row 3"),
        (lambda X, y: (X, y[1:], {}), "240 rows but y has 239"),
        (lambda X, y: (X, "a", {}), "not a column's name"),
        (lambda X, y: (X, y, {"groups": [1, 2]}), "groups has 2"),
        (lambda X, y: (X, y, {"sample_weight": -np.ones(240)}), "not negative"),
        (lambda X, y: (X, y, {"time": ["01/02/2024"] * 240}), "order is unclear"),
        (lambda X, y: (X[["a", "a"]], y, {}), "must be unique.*'a'"),
        (lambda X, y: (X, y.astype(str) + X.index.astype(str), {}), "240 classes in y are past the limit"),
        (lambda X, y: (sparse.csr_array((10, 2 * 10**6)), y, {}), "columns are past the limit"),
    ],
)
def test_bad_input_is_named(table, selector, spoil, message):
    X, y, by_row = spoil(*table)
    with pytest.raises(ValueError, match=message):
        selector().fit(X, y, **by_row)


@pytest.mark.parametrize(
    ("params", "by_row", "message"),
    [
        ({"cv": 200}, {}, "too few for 200 folds"),
        ({}, {"groups": np.arange(240) % 2}, "2 groups are too few"),
        ({"cv": KFold(3)}, {"groups": np.arange(240) % 12}, "one group on both sides"),
        ({"cv": KFold(3)}, {"time": np.arange(240)}, "later in time"),
        ({"cv": GroupKFold(3)}, {}, "groups"),
        ({"cv": [(range(100), range(90, 200))]}, {}, "rows that it trains on"),
        ({"always": ["cpoy"]}, {}, "Did you mean 'copy'"),
        ({"scoring": "rocauc"}, {}, "Did you mean 'roc_auc'"),
        ({"min_features": 20}, {}, "No subset"),
        ({"n_trials": 0}, {}, "n_trials must be"),
        ({"tolerance": -1}, {}, "tolerance must be"),
        ({"positive_class": "maybe"}, {}, "positive class 'maybe'"),
    ],
)
def test_bad_settings_are_named_before_any_work(table, tmp_path, params, by_row, message):
    with pytest.raises(ValueError, match=message):
        SubsetSearch(storage=tmp_path / "study.log", **params).fit(*table, **by_row)
    assert not list(tmp_path.iterdir())


def test_folds_are_stratified_and_keep_groups_whole():
    y, groups = np.arange(300) < 30, np.arange(300) // 3
    for _, test in make_folds(5, prepare(np.eye(300), y), 0):
        assert y[test].sum() == 6
    for train, test in make_folds(5, prepare(np.eye(300), y, groups=groups), 0):
        assert not set(groups[train]) & set(groups[test])
        assert y[test].any()


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(4)])
@pytest.mark.parametrize("groups", [None, "panel", "episodes"])
def test_folds_validate_on_later_times_only(cv, groups):
    time = np.random.default_rng(0).permutation(400) // 4
    groups = {None: None, "panel": np.arange(400) % 20, "episodes": time // 7}[groups]
    for train, test in make_folds(cv, prepare(np.eye(400), np.arange(400) % 2, time=time, groups=groups), 0):
        assert time[train].max() < time[test].min()
        assert groups is None or not set(groups[train]) & set(groups[test])


def test_groups_keep_a_subject_marker_from_scoring():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 10)
    X, y = (
        pd.DataFrame({"marker": rng.normal(size=40)[subject], "noise": rng.normal(size=400)}),
        rng.normal(size=40)[subject],
    )
    assert quick(estimator=DecisionTreeRegressor()).fit(X, y).landscape_.chosen()["score"] > 0.4
    grouped = quick(estimator=DecisionTreeRegressor()).fit(X, y, groups=subject)
    assert grouped.landscape_.chosen()["score"] < 0.1
    assert not grouped.found_signal_


@pytest.mark.parametrize("scale", [1, 1e-6])
def test_weights_decide_which_rows_count(scale):
    X, _ = make_table(600)
    first_half = np.arange(600) < 300
    y = np.where(first_half, X["n0"], X["n1"])
    search = quick().fit(X, y, sample_weight=first_half * scale)
    assert search.get_feature_names_out().tolist() == ["n0"]


def test_a_sample_keeps_a_rare_class_and_its_share():
    y = np.arange(50_000) % 100 == 0
    sample = y[stratified_sample(prepare(y[:, None], y), np.arange(50_000), 2000, 0)]
    assert (sample.sum(), sample.mean()) == (200, 0.01)


@pytest.mark.parametrize("estimator", ["linear", "trees"])
def test_the_scale_of_the_weights_does_not_matter(table, estimator):
    weight = np.arange(240) % 3 + 1.0
    models = [quick(estimator=estimator).fit(*table, sample_weight=weight * scale) for scale in (1, 2.0**-20)]
    np.testing.assert_allclose(models[0].predict_proba(table[0]), models[1].predict_proba(table[0]), atol=1e-6)


def test_single_row_folds_get_a_metric_that_is_defined_on_them():
    X, y = make_table(32, n_noise=0)
    assert quick(cv=LeaveOneOut()).fit(X, y).landscape_.metric == "neg_log_loss"


def test_the_filter_does_not_see_a_fixed_test_set():
    X, y = make_table(400)
    is_test = np.arange(400) >= 200
    X["tells_test"] = np.where(is_test, y, np.arange(400) % 2)
    search = quick(cv=PredefinedSplit(np.where(is_test, 0, -1))).fit(X, y)
    assert search.relevance_.report_.loc["tells_test", "status"] != "confirmed"
    assert search.landscape_.subsets().filter(like="fold_").shape[1] == 1


@pytest.mark.parametrize("by_row", [{"groups": np.arange(240) // 40}, {"time": np.arange(240)}])
def test_rows_of_no_weight_leave_no_fold_empty(table, by_row):
    search = quick(cv=4).fit(*table, sample_weight=np.arange(240) >= 80, **by_row)
    assert search.landscape_.chosen()["score"] > 0.85


def test_one_pair_is_a_fixed_split_and_bins_are_classes(table):
    X, _ = table
    search = quick(cv=(np.arange(160), np.arange(160, 240))).fit(X, pd.qcut(X["b"], 3))
    assert (search.landscape_.settings["folds"], search.get_feature_names_out().tolist()) == ("1 given", ["b"])
