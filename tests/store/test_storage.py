import copy
import os
import pickle
import re
import shutil
import subprocess
import sys
import traceback
import types
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from sqlalchemy import create_engine, make_url

from optsel import Assessment, Landscape, RelevanceFilter, SubsetSearch
from optsel.data.fingerprint import fingerprint
from optsel.store.storage import StorageError, open_store
from tests.support.interruption import interrupted_after
from tests.support.tables import make_table

CALLS = []


def counted(estimator, X, y):
    CALLS.append(X.shape)
    return estimator.score(X, y)


class Shuffler:
    """A splitter that no seed reaches."""

    def split(self, X, y, groups):
        return KFold(3, shuffle=True, random_state=int.from_bytes(os.urandom(2))).split(X)


def search(storage=None, **params):
    return SubsetSearch(storage=storage, **{"n_trials": 12, "cv": 3, "relevance": None} | params)


def explored(fitted):
    return fitted.landscape_.subsets().drop(columns="trial").reset_index(drop=True)


def test_a_rerun_finishes_the_job_without_repeating_the_filter(storage, monkeypatch):
    X, y = make_table(150, n_noise=12)
    unbroken = search(relevance="auto", n_trials=14).fit(X, y)
    with interrupted_after(5):
        search(storage, relevance="auto", n_trials=14).fit(X, y)
    monkeypatch.setattr(RelevanceFilter, "judge", None)
    resumed = search(storage, relevance="auto", n_trials=14).fit(X, y)
    pd.testing.assert_frame_equal(explored(resumed), explored(unbroken))
    pd.testing.assert_frame_equal(resumed.relevance_.report_, unbroken.relevance_.report_)
    pd.testing.assert_frame_equal(Landscape.load(storage).subsets(), resumed.landscape_.subsets())


def test_a_finished_job_checks_one_trial_and_writes_nothing_more(table, tmp_path):
    path = tmp_path / "study.log"
    search(path, scoring=counted).fit(*table)
    before = len(CALLS), path.read_bytes()
    search(path, scoring=counted).fit(*table)
    assert (len(CALLS) - 3, path.read_bytes()) == before


@pytest.mark.parametrize("params", [{"random_state": None}, {"cv": KFold(3, shuffle=True)}, {"cv": Shuffler()}])
def test_unseeded_folds_are_the_same_on_resume(table, tmp_path, params):
    rows = set()

    def note_rows(estimator, X, y):
        rows.add(tuple(X.index))
        return estimator.score(X, y)

    first = search(tmp_path / "s.log", n_trials=1, scoring=note_rows, **params).fit(*table)
    second = search(tmp_path / "s.log", n_trials=2, scoring=note_rows, **params).fit(*table)
    assert second.study_name_ == first.study_name_
    assert sum(len(own) == 80 for own in rows) == 3  # The jackknife scores parts of these.


def test_clones_in_cross_validate_each_get_their_own_study(table, storage):
    pipeline = make_pipeline(search(storage, study_name="shared", n_trials=4), LogisticRegression())
    fitted = [steps[0] for steps in cross_validate(pipeline, *table, cv=3, return_estimator=True)["estimator"]]
    assert len({one.study_name_ for one in fitted}) == 3
    assert [len(one.study_.trials) for one in fitted] == [4, 4, 4]


def test_whatever_could_change_a_score_changes_the_study(table):
    X, y = table

    def name(X=X, y=y, by_row=None, **params):
        return search(**{"n_trials": 1, "cv": 2, "estimator": "linear"} | params).fit(X, y, **by_row or {}).study_name_

    def penalised(price):
        return lambda estimator, X, y: estimator.score(X, y) - price[0] * X.shape[1]

    one_cell = X.copy()
    one_cell.iloc[100, 4] += 1e-9
    different = [
        name(),
        name(X=one_cell),
        name(X=X.rename(columns={"a": "A"})),
        name(y=1 - y),
        name(X=X.round()),
        name(X=X.round().astype(int)),
        name(by_row={"groups": X.index // 2}),
        name(by_row={"sample_weight": 1 + y}),
        name(cv=3),
        name(random_state=1),
        name(max_features=3),
        name(relevance=RelevanceFilter(fdr=0.1)),
        name(relevance=RelevanceFilter(fdr=0.2)),
        name(estimator=make_pipeline(LogisticRegression(alpha=1))),
        name(estimator=make_pipeline(LogisticRegression(alpha=2))),
        name(scoring=make_scorer(fbeta_score, beta=1)),
        name(scoring=make_scorer(fbeta_score, beta=2)),
        name(scoring=penalised([0.1])),
        name(scoring=penalised([0.2])),
        name(scoring=lambda estimator, X, y: 1.0),
        name(scoring=lambda estimator, X, y: 2.0),
    ]
    assert len(set(different)) == len(different)
    relaid = pd.DataFrame(np.ascontiguousarray(X.to_numpy()), columns=X.columns, copy=False)
    assert name(n_trials=2, n_jobs=2, timeout=99) == name(X=relaid) == different[0]
    assert name(scoring=penalised([0.1])) == different[-4]


def test_a_filter_cut_short_is_not_reused(table, tmp_path):
    hurried = search(tmp_path / "s.log", relevance="auto", timeout=1e-6).fit(*table)
    full = search(tmp_path / "s.log", relevance="auto").fit(*table)
    assert "/partial-" in hurried.study_name_
    assert full.relevance_.get_feature_names_out().tolist() == ["a", "b", "copy"]
    assert Landscape.load(tmp_path / "s.log").study_name == full.study_name_


def test_the_study_holds_no_raw_values(tmp_path):
    X, y = make_table()
    X["ward"] = np.where(y, "Jane's ward", "other ward")
    search(tmp_path / "s.log", relevance="auto").fit(X, y)
    text = (tmp_path / "s.log").read_text()
    assert "Jane" not in text
    assert not any(repr(value)[:10] in text for value in X["a"])


def test_a_torn_line_and_a_leftover_lock_cost_nothing(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("runs/study.log")
    with interrupted_after(6):
        search(path).fit(*table)
    path.write_bytes(path.read_bytes() + b'{"op_code":4,"worker_id":"cut o')
    Path("runs/study.log.lock").symlink_to("runs/study.log")
    assert len(Landscape.load(path).subsets()) == 6
    pd.testing.assert_frame_equal(explored(search(path).fit(*table)), explored(search().fit(*table)))
    optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(path)))


def test_another_kind_of_file_is_left_alone(table, tmp_path):
    (path := tmp_path / "data.csv").write_text("a,b\n1,2")
    with pytest.raises(ValueError, match="not an Optuna journal"):
        search(path).fit(*table)
    assert path.read_text() == "a,b\n1,2"


def test_a_full_disk_is_named_and_loses_no_finished_trial(table, tmp_path):
    path = tmp_path / "study.log"
    code = f"""
import resource, optsel, tests.support.tables as tables
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
optsel.SubsetSearch(storage={str(path)!r}, n_trials=12, cv=3, relevance=None).fit(*tables.make_table())
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert re.search("StorageError.*File too large.*run again", done.stderr)
    assert path.stat().st_size == 20_000
    assert 0 < len(Landscape.load(path).subsets()) < 12
    pd.testing.assert_frame_equal(explored(search(path).fit(*table)), explored(search().fit(*table)))


def test_a_lost_database_connection_is_named_and_the_rerun_recovers(table, postgres):
    class Saboteur(LogisticRegression):
        fits = 0

        def fit(self, X, y):
            Saboteur.fits += 1
            if Saboteur.fits == 14:  # What a restart of the server does to its clients.
                with create_engine(postgres).connect() as connection:
                    others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
                    connection.exec_driver_sql(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
            return super().fit(X, y)

    with pytest.raises(StorageError, match="run again"):
        search(postgres, estimator=Saboteur()).fit(*table)
    resumed, unbroken = (search(where, estimator=Saboteur()).fit(*table) for where in (postgres, None))
    pd.testing.assert_frame_equal(explored(resumed), explored(unbroken))


def test_an_interrupt_spends_no_budget(table, storage):
    class Impatient(LogisticRegression):
        fits = 0

        def fit(self, X, y):
            Impatient.fits += 1
            if Impatient.fits == 14:
                raise KeyboardInterrupt
            return super().fit(X, y)

    with pytest.raises(KeyboardInterrupt):
        search(storage, estimator=Impatient()).fit(*table)
    resumed, unbroken = (search(where, estimator=Impatient()).fit(*table) for where in (storage, None))
    pd.testing.assert_frame_equal(explored(resumed), explored(unbroken))


def test_a_worker_is_dead_only_once_it_has_gone(storage):
    ours, theirs = open_store(storage).locks, open_store(storage).locks
    with theirs.worker() as worker:
        assert not ours.is_dead(worker)
        assert not theirs.is_dead(worker)
    assert ours.is_dead(worker)


def test_a_trial_left_running_by_hand_is_cleared(table, storage, optuna_storage):
    with interrupted_after(4):
        search(storage).fit(*table)
    optuna.load_study(study_name=None, storage=optuna_storage).ask()
    resumed = search(storage).fit(*table)
    assert all(trial.state.is_finished() for trial in resumed.study_.trials)
    pd.testing.assert_frame_equal(explored(resumed), explored(search().fit(*table)))


@pytest.mark.parametrize("file", ["format-1.log", "format-1.db"])
def test_stored_studies_of_each_format_open_whole(file, tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "stored" / file, tmp_path)
    landscape, assessment = Landscape.load(path, "xor"), Assessment.load(path, "xor")
    assert sorted(map(sorted, landscape.alternatives())) == [["A", "B"], ["AnB", "AoB"], ["B", "nA"]]
    assert (len(landscape.subsets()), landscape.subsets()["fold_0"].notna().all()) == (31, True)
    assert landscape.chosen()[["score", "rescored", "size"]].tolist() == [1, 1, 2]
    assert landscape.relevance["status"].value_counts()["confirmed"] == 5
    assert (landscape.settings["n_rows"], landscape.found_signal, landscape.leaks) == (64, True, {})
    assert (assessment.score, len(assessment.folds), assessment.confusion.to_numpy().sum()) == (1, 2, 64)
    assert len(Landscape.load(path, f"{assessment.study_name}/outer-1").subsets()) == 4


def test_a_newer_format_is_refused(table, tmp_path):
    search(tmp_path / "s.log", n_trials=2).fit(*table).study_.set_user_attr("optsel:format", 99)
    for attempt in (lambda: Landscape.load(tmp_path / "s.log"), lambda: search(tmp_path / "s.log").fit(*table)):
        with pytest.raises(ValueError, match=r"format version 99.*Upgrade optsel"):
            attempt()


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://me:{}@127.0.0.1:1/db",
        "postgresql://me:p@{}@127.0.0.1:1/db",
        "postgresql://me@127.0.0.1:1/db?password={}",
        "postgresql://me:{}@127.0.0.1:port/db",
        "nosuchdb://me:{}@127.0.0.1/db",
        "postgres://me:{}@127.0.0.1:1/db",
    ],
)
def test_passwords_are_never_shown_or_saved(table, template):
    secret = "s3cr" + "et"
    url = template.format(secret)
    selector = search(url)
    pipeline = make_pipeline(selector, LogisticRegression())
    with pytest.raises(StorageError) as caught:
        selector.fit(*table)
    shown = [
        repr(pipeline),
        estimator_html_repr(pipeline),
        f"{selector.storage}",
        repr(selector.get_params()),
        *traceback.format_exception(caught.value),
    ]
    assert secret not in "".join(shown)
    assert secret.encode() not in pickle.dumps(pipeline)
    assert clone(selector).storage == copy.deepcopy(selector).storage == url


@pytest.mark.parametrize("wrap", [str, optuna.storages.RDBStorage])
def test_a_fitted_selector_travels_without_its_password(table, postgres, wrap):
    fitted = search(wrap(postgres), n_trials=3).fit(*table)
    saved = pickle.dumps(fitted)
    assert make_url(postgres).password.encode() not in saved
    loaded = pickle.loads(saved)
    assert loaded.transform(table[0]).equals(fitted.transform(table[0]))
    with pytest.raises(StorageError, match="Pass the full URL again"):
        _ = loaded.study_
    assert len(loaded.set_params(storage=postgres).study_.trials) == 3


def test_a_functions_fingerprint_follows_what_it_reads_and_nothing_else():
    helpers = types.ModuleType("helpers")
    helpers.__file__, helpers.price = "helpers.py", 1
    script = {"__name__": "__main__", "helpers": helpers, "K": 3}
    exec("def scorer(model, X, y): return model.score(X, y) * (0 < K < len(X)) - helpers.price", script)
    first = fingerprint(script["scorer"])
    script["score"] = 0.9
    assert fingerprint(script["scorer"]) == first
    script["K"] = 4
    second = fingerprint(script["scorer"])
    helpers.price = 2
    assert len({first, second, fingerprint(script["scorer"])}) == 3


def test_a_run_in_which_everything_failed_is_tried_again(table, tmp_path):
    def scorer(estimator, X, y):
        return estimator.score(X, y) - float((tmp_path / "price").read_text())

    with pytest.raises(ValueError, match="FileNotFoundError"):
        search(tmp_path / "s.log", scoring=scorer, n_trials=3).fit(*table)
    (tmp_path / "price").write_text("0")
    assert explored(search(tmp_path / "s.log", scoring=scorer, n_trials=3).fit(*table))["state"].ne("fail").sum() == 3


def test_optunas_own_journal_object_survives_pickling_and_a_torn_line(table, tmp_path):
    path = tmp_path / "s.log"
    selector = search(optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(path))), n_trials=2)
    path.write_text('{"op_code":0,"wor')
    pickle.loads(pickle.dumps(selector)).fit(*table)
    assert len(selector.set_params(n_trials=3).fit(*table).study_.trials) == len(Landscape.load(path).subsets()) == 3
