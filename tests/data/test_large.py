"""Sparse matrices and Arrow datasets, with the limits lowered so that small ones count as large."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression

import optsel
from optsel import RelevanceFilter, SubsetSearch
from optsel.analysis.subgroups import subgroup_labels
from optsel.cli import main
from optsel.data.files import read_input
from optsel.data.fingerprint import fingerprint
from optsel.data.large import scanned
from optsel.data.large.scanned import on_drawn_rows, opened

N_ROWS, N_AT_HAND = 6000, 2000


@pytest.fixture
def small_limits(monkeypatch):
    for name in ("data.large.scanned.MAX_LOADED_CELLS", "data.table.MAX_LOADED_CELLS"):
        monkeypatch.setattr(f"optsel.{name}", 1000)
    monkeypatch.setattr(scanned, "_CELLS_AT_HAND", 1)
    monkeypatch.setattr("optsel.relevance.filter._MOST_CELLS", 1)
    monkeypatch.setattr(scanned, "_FEWEST_ROWS_AT_HAND", N_AT_HAND)
    monkeypatch.setattr("optsel.data.files.formats.parquet._ROWS_PER_PART", 1000)


@pytest.fixture(scope="module")
def events():
    """Sorted by the target, with a row number that therefore gives it away."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N_ROWS, 3)), columns=["a", "b", "noise"])
    frame = frame.assign(city=rng.choice(list("wxyz"), N_ROWS), site=rng.choice(["north", "south"], N_ROWS))
    is_yes = rng.logistic(size=N_ROWS) < 2 * frame.a - frame.b + 2 * (frame.city == "x")
    return frame.assign(y=np.where(is_yes, "yes", "no")).sort_values("y").assign(n=range(N_ROWS)).reset_index(drop=True)


def dataset_of(frame, folder):
    frame.to_parquet(folder / "table.parquet", row_group_size=500)
    return ds.dataset(folder / "table.parquet")


def prepared(dataset, **by_row):
    X, y, by_row = opened(dataset, "y", by_row)
    return SubsetSearch().options().prepare(X, y, **by_row)


def test_a_small_dataset_gives_what_its_frame_does(events, tmp_path):
    frame = events[::10].drop(columns="n").reset_index(drop=True)
    dataset, search = dataset_of(frame, tmp_path), SubsetSearch("linear", n_trials=2)
    expected = search.fit(frame.drop(columns="y"), frame.y).predict_proba(frame)
    np.testing.assert_array_equal(search.fit(dataset, "y").predict_proba(dataset), expected)
    assert search.transform(dataset).equals(search.transform(frame.drop(columns="y")))
    assert optsel.validate(search, dataset, "y").score == optsel.validate(search, frame, frame.y).score
    with pytest.raises(ValueError, match="'yy'"):
        search.fit(dataset, "yy")


def test_a_large_dataset_is_read_in_parts_and_the_model_gets_all_rows(events, tmp_path, small_limits, monkeypatch):
    reads, scan = [], scanned.scan
    monkeypatch.setattr(scanned, "scan", lambda *args: reads.append((len(args[1]), len(args[2]))) or scan(*args))
    search = SubsetSearch(n_trials=3, cv=3).fit(dataset_of(events, tmp_path), "y")
    assert search.get_feature_names_out().tolist() == ["a", "b", "city"]
    assert search.relevance_.report_.loc["n", "why"].startswith("row id")
    assert [n_rows for n_rows, n_columns in reads if n_columns > 3] == [N_AT_HAND]
    assert (N_ROWS, 3) in reads


def test_any_rows_and_columns_come_as_the_frame_has_them(events, tmp_path, small_limits):
    table = prepared(dataset_of(events, tmp_path)).table
    whole = SubsetSearch().options().prepare(events.drop(columns="y"), events.y).table
    on_worker = pickle.loads(sent := pickle.dumps(table))
    assert len(sent) < whole.values.nbytes / 3
    for rows in (np.array([5999, 3, 3, 0]), np.flatnonzero(table.is_at_hand)[::-7]):
        for own in (table, on_worker):
            np.testing.assert_array_equal(own.cells(rows, [3, 0]), whole.cells(rows, [3, 0]))


def test_a_longer_dataset_is_sampled_from_end_to_end(events, tmp_path, small_limits, monkeypatch):
    monkeypatch.setattr(scanned, "MAX_SCANNED_ROWS", 4000)
    data = prepared(dataset_of(events, tmp_path), sample_weight=events.n + 1.0)
    assert data.n_rows == 4000
    assert data.y.mean() == pytest.approx((events.y == "yes").mean(), abs=0.001)
    np.testing.assert_array_equal(data.weight, data.table.values[:, 5] + 1)


def test_subjects_and_time_hold_on_all_rows(events, tmp_path, small_limits):
    rng = np.random.default_rng(1)
    subject = rng.integers(300, size=N_ROWS)
    own = rng.normal(size=(300, 3))[subject]
    frame = pd.DataFrame(own + 0.3 * rng.normal(size=own.shape), columns=list("abc"))
    frame = frame.assign(patient=[f"p{each}" for each in subject], day=rng.permutation(N_ROWS), y=events.y)
    data = prepared(dataset_of(frame, tmp_path), time="day")
    assert data.structure.subjects == "patient" and "day" not in data.table.names
    np.testing.assert_array_equal(data.groups, pd.factorize(subject)[0])
    np.testing.assert_array_equal(data.time, frame.day)


def test_copies_keep_the_search_to_the_rows_that_were_compared(events, tmp_path, small_limits):
    frame = events.drop(columns="n").sample(500, random_state=0).sample(N_ROWS, replace=True, random_state=0)
    data = prepared(dataset := dataset_of(frame.reset_index(drop=True), tmp_path))
    assert data.n_rows == N_AT_HAND and data.structure.copies > N_AT_HAND / 2
    sites = subgroup_labels(on_drawn_rows(dataset, "site", "by"), opened(dataset, "y", {})[0], data)
    assert list(sites) == list(data.table.source["site"])


def test_a_changed_cell_outside_the_sample_changes_the_study(events, tmp_path, small_limits):
    before = prepared(dataset_of(events, tmp_path))
    name, changed = fingerprint(before), events.copy()
    assert fingerprint(prepared(ds.dataset(tmp_path / "table.parquet"))) == name
    changed.loc[np.flatnonzero(~before.table.is_at_hand)[0], "a"] = 7.0
    assert fingerprint(prepared(dataset_of(changed, tmp_path))) != name


def test_the_commands_take_a_folder_and_predict_in_parts(events, tmp_path, small_limits, capsys):
    folder, out = tmp_path / "events", tmp_path / "out"
    events.assign(y=events.y.mask(events.n % 100 == 0)).to_parquet(folder, partition_cols=["site"], row_group_size=400)
    options = ["--target", "y", "--model", "linear", "--trials", "2", "--folds", "2", "--out", str(out)]
    assert main(["run", str(folder), *options]) == 0
    assert "Left out 60 rows with no value for 'y'" in capsys.readouterr().err
    assert main(["predict", str(out), str(folder), "--id", "n", "-o", str(tmp_path / "p.csv")]) == 0
    found, model = pd.read_csv(tmp_path / "p.csv").sort_values("n"), optsel.load(out)
    assert model.columns == ["a", "b", "city"]
    np.testing.assert_allclose(found["probability_yes"], model.predict_proba(events)[:, 1])
    assert main(["validate", str(out), str(folder)]) == 0
    assert "On these 5,940 rows" in capsys.readouterr().out

    # One part may lack a column's values, but not all. A refusal leaves the old predictions.
    for gaps, status in ((events.n > 3000, 0), (events.n >= 0, 1)):
        events.assign(a=events.a.mask(gaps)).to_parquet(tmp_path / "gaps.parquet", row_group_size=500)
        assert main(["predict", str(out), str(tmp_path / "gaps.parquet"), "-o", str(tmp_path / "p.csv")]) == status
        assert len(pd.read_csv(tmp_path / "p.csv")) == N_ROWS


def test_the_files_of_a_folder_may_differ_in_their_columns(tmp_path):
    pd.DataFrame({"y": [0, 1], "a": [1, 2]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"y": [1, 0], "a": [0.5, 3], "b": [5.5, 6]}).to_parquet(tmp_path / "2.parquet")
    (tmp_path / "_SUCCESS").touch()
    X = read_input(tmp_path, "y").X
    assert X["a"].tolist() == [1, 2, 0.5, 3] and X["b"].isna().tolist() == [True, True, False, False]
    (tmp_path / "notes.txt").write_text("These are the events.")
    with pytest.raises(ValueError, match=r"notes\.txt"):
        read_input(tmp_path, "y")


def words(n_rows=3000, n_columns=20_000, seed=0):
    """The columns 5, 6 and 7 are in one row in ten, and the last matters by its size."""
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n_rows, n_columns), density=10 / n_columns, rng=rng, format="lil")
    X[:, 5:8] = (rng.random((n_rows, 3)) < 0.1) * np.column_stack([np.ones((n_rows, 2)), rng.normal(size=n_rows)])
    return X.tocsr(), (rng.logistic(size=n_rows) < X.tocsr()[:, 5:8] @ np.array([2, -2, 3])).astype(int)


def test_the_filter_reads_every_row_of_a_sparse_table_and_never_makes_it_dense():
    X, y = words()
    tracemalloc.start()
    report = RelevanceFilter().fit(X, y).report_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.index[report["status"] == "confirmed"].tolist() == ["x5", "x6", "x7"]
    assert (report["shap"].iloc[5:8] > report["shadow_shap"].max()).all()
    assert peak < X.shape[0] * X.shape[1] * 8 / 4
    assert not RelevanceFilter().fit(X, np.random.default_rng(0).permutation(y)).support_.any()
    assert RelevanceFilter(given=["x5"]).fit(X, y).get_feature_names_out().tolist() == ["x6", "x7"]


def test_a_filter_that_needs_dense_rows_refuses_too_many():
    with pytest.raises(ValueError, match=r"sparse matrix are past the limit.*needs them dense"):
        RelevanceFilter(tests="shap").fit(
            sparse.eye_array(3000, 200_000), np.arange(3000) % 2, groups=False, time=False
        )


def test_the_users_estimator_gets_a_sparse_matrix():
    class Strict(LogisticRegression):
        def fit(self, X, y):
            assert sparse.issparse(X)
            return super().fit(X, y)

    X, y = words(1500)
    search = SubsetSearch(Strict(), n_trials=3, cv=2, relevance=None).fit(X, y)
    assert {"x5", "x6"} <= set(search.get_feature_names_out()) and sparse.issparse(search.transform(X))


def test_a_wide_libsvm_file_stays_sparse(tmp_path):
    (X, y), path, out = words(1500), str(tmp_path / "words.svm"), tmp_path / "out"
    dump_svmlight_file(X, y, path)
    assert sparse.issparse(read_input(path, "label").X)
    options = ["--target", "label", "--drop", "x6", "--trials", "2", "--folds", "2", "--model", "linear"]
    assert main(["run", path, *options, "--out", str(out)]) == 0
    assert main(["predict", str(out), path, "-o", str(tmp_path / "p.csv")]) == 0
    model = optsel.load(out)
    assert model.columns == ["x5", "x7"]
    expected = model.predict_proba(pd.DataFrame(X[:, [5, 7]].toarray(), columns=model.columns))[:, 1]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv").iloc[:, -1], expected, rtol=1e-6)
