"""Nothing stale is reused, nothing is lost, and nothing private is kept."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import psutil
import pytest
from optuna.storages.journal import JournalFileBackend
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression

from optsel import Assessment, Landscape, SubsetSearch, assess
from optsel.cli import main
from optsel.store.locks import DatabaseLocks
from optsel.store.storage import StorageError, open_store


def search(storage=None, **params):
    return SubsetSearch(storage=storage, **{"n_trials": 8, "cv": 3, "relevance": None} | params)


def explored(fitted):
    return fitted.landscape_.subsets().drop(columns="trial").reset_index(drop=True)


def test_a_scorer_that_changed_unseen_gets_new_scores(table, tmp_path):
    def scorer(model, X, y):
        return np.mean((model.predict_proba(X)[:, 1] > float((tmp_path / "cut").read_text())) == y)

    def run(cut, storage):
        (tmp_path / "cut").write_text(cut)
        fitted = search(storage, scoring=scorer, n_trials=3, cv=2).fit(*table)
        return fitted, assess(fitted, *table, cv=2)

    path = tmp_path / "s.log"
    (first, _), (second, assessed), (fresh, freshly) = run("0.5", path), run("0.99", path), run("0.99", None)
    pd.testing.assert_frame_equal(explored(second), explored(fresh))
    assert assessed.score == freshly.score == Assessment.of_search(path, second.study_name_).score
    assert run("0.5", path)[0].study_name_ == first.study_name_ != second.study_name_


def test_a_model_that_no_seed_reaches_still_resumes(table, tmp_path):
    def jittery(model, X, y):
        return model.score(X, y) + 1e-3 * np.random.default_rng().choice([-1, 1]) * np.random.default_rng().random()

    names = {search(tmp_path / "s.log", scoring=jittery, n_trials=1, cv=8).fit(*table).study_name_ for _ in range(2)}
    assert len(names) == 1


@pytest.mark.parametrize(("error", "lasts"), [(OSError, 1), (MemoryError, 1), (OSError, 5)])
@pytest.mark.parametrize("starts", [3, 60], ids=["in the curve", "in a trial"])
def test_a_passing_failure_does_not_change_the_result(table, tmp_path, error, lasts, starts):
    class Unlucky(LogisticRegression):
        fits = 0

        def fit(self, X, y):
            Unlucky.fits += 1
            if starts <= Unlucky.fits < starts + lasts:
                raise error("just now")
            return super().fit(X, y)

    selector = search(tmp_path / "s.log", estimator=Unlucky(), n_trials=20)
    if lasts > 1:
        with pytest.raises(ValueError, match=r"keeps failing with OSError: just now.*run again"):
            selector.fit(*table)
    resumed = explored(selector.fit(*table))
    assert Unlucky.fits > starts + lasts
    pd.testing.assert_frame_equal(resumed, explored(search(estimator=Unlucky(), n_trials=20).fit(*table)))


def test_an_error_that_quotes_a_cell_is_shown_but_not_stored(table, tmp_path):
    X, y = table
    with pytest.warns(FitFailedWarning, match="Jane Doe"):
        fitted = search(tmp_path / "s.log", estimator=LogisticRegression(), n_trials=12).fit(
            X.assign(who="Jane Doe"), y
        )
    assert "ValueError" in fitted.landscape_.failures()
    assert "Jane" not in (tmp_path / "s.log").read_text()


def test_the_report_keeps_the_runs_notes_but_no_cell(table, tmp_path):
    X, y = table
    (data := tmp_path / "t.csv").write_text("Exported for Jane Doe\n" + X.assign(y=y).to_csv(index=False))
    assert main(["run", str(data), "--target", "y", "--trials", "2", "--no-assess", "--out", str(tmp_path)]) == 0
    first = (tmp_path / "report.html").read_text()
    assert main(["report", str(tmp_path)]) == 0
    assert (tmp_path / "report.html").read_text() == first
    assert "Took the column names from row 2" in first
    assert "Jane" not in first + (tmp_path / "study.log").read_text()


@pytest.mark.parametrize(
    "address", ["postgresql:/me:{}@host/db", "me:{}@host/db", "host=h user=me password={}", "postgresql:me:{}@h/db"]
)
@pytest.mark.parametrize("kind", [str, Path])
def test_a_mistyped_url_becomes_no_file(table, tmp_path, monkeypatch, address, kind):
    monkeypatch.chdir(tmp_path)
    selector = search(kind(address.format("hunter2")))
    with pytest.raises(ValueError, match=r"\*\*\*.*scheme://") as caught:
        selector.fit(*table)
    assert "hunter2" not in f"{caught.value}{selector!r}"
    assert not list(tmp_path.iterdir())


def test_a_url_is_no_output_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--out", "postgresql://me:hunter2@host/db"]) == 1
    assert "hunter2" not in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_journal_shared_with_plain_optuna_loses_no_line(tmp_path):
    path = str(tmp_path / "s.log")
    ours = optuna.create_study(storage=open_store(path).storage, study_name="ours")
    code = f"""
import optuna
storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend({path!r}))
study = optuna.create_study(storage=storage, study_name="theirs")
for i in range(300):
    study.set_user_attr(str(i), "x" * 30_000)
"""
    with subprocess.Popen([sys.executable, "-c", code]) as theirs:
        while theirs.poll() is None:
            ours.set_user_attr("busy", 1)
    assert theirs.returncode == 0
    assert len(optuna.load_study(storage=open_store(path).storage, study_name="theirs").user_attrs) == 300


def test_the_users_journal_lock_is_held_for_every_line(table, tmp_path):
    class Counting:
        held = 0

        def acquire(self):
            self.held += 1

        def release(self):
            pass

    backend = JournalFileBackend(str(tmp_path / "s.log"), lock := Counting())
    search(optuna.storages.JournalStorage(backend), n_trials=2).fit(*table)
    assert lock.held == len((tmp_path / "s.log").read_text().splitlines())


def test_a_garbled_line_is_named_and_its_remedy_works(table, tmp_path):
    path = tmp_path / "s.log"
    whole = explored(search(path).fit(*table))
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:19], "garbage\n", *lines[20:]]))
    with pytest.raises(ValueError, match=r"Line 20 of the journal .*s\.log is garbled. Copy the 19 lines"):
        search(path).fit(*table)
    path.write_text("".join(lines[:19]))
    pd.testing.assert_frame_equal(explored(search(path).fit(*table)), whole)


def test_whichever_line_is_garbled_the_other_studies_stay_whole(table, tmp_path):
    path, whole, ends = tmp_path / "s.log", {}, []
    for name in "abc":
        whole[name] = search(path, study_name=name).fit(*table).landscape_.subsets()
        ends.append(path.read_text().count("\n"))
    lines = path.read_text().splitlines(keepends=True)
    first_trial = next(at for at in range(ends[0], ends[1]) if lines[at].startswith('{"op_code":4'))
    for at in (ends[0], ends[0] + 2, first_trial, first_trial + 1, ends[1] - 1):
        path.write_text("".join([*lines[:at], "\0garbage\n", *lines[at + 1 :]]))
        with pytest.warns(UserWarning, match=f"Line {at + 1} of the journal"):
            for name in "ac" if at > ends[0] else "c":
                pd.testing.assert_frame_equal(Landscape.load(path, name).subsets(), whole[name])
            with pytest.raises(ValueError, match="is garbled"):
                Landscape.load(path, "b")


def test_a_study_deleted_meanwhile_is_named(table, storage, optuna_storage):
    def vandal(model, X, y):
        for study in optuna.get_all_study_summaries(optuna_storage, include_best_trial=False):
            if study.n_trials > 1:
                optuna.delete_study(study_name=study.study_name, storage=optuna_storage)
        return 0.5

    with pytest.raises(StorageError, match="deleted"):
        search(storage, scoring=vandal, max_features=1).fit(*table)


def test_optunas_cached_storage_gets_the_databases_locks(postgres):
    assert isinstance(open_store(optuna.storages.get_storage(postgres)).locks, DatabaseLocks)


def test_a_sqlite_fit_leaves_no_file_open(table, tmp_path):
    fitted = search(tmp_path / "s.db", n_trials=2).fit(*table)
    assert len(fitted.study_.trials) == len(Landscape.load(tmp_path / "s.db").subsets())
    assert [file.path for file in psutil.Process().open_files() if str(tmp_path) in file.path] == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
@pytest.mark.parametrize("name", ["s.log", "s.db"])
def test_a_file_system_without_locks_is_refused(table, tmp_path, monkeypatch, name):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_locks)
    with pytest.raises(StorageError, match="offers no locks"):
        search(tmp_path / name).fit(*table)


@pytest.mark.parametrize(
    "command",
    [["run", "{}/t.csv", "--target", "y"], ["predict", "{}", "t.csv"], ["report", "{}"], ["report", "{}/s.db"]],
)
def test_a_folder_that_may_not_be_read_is_not_called_missing(tmp_path, monkeypatch, capsys, command):
    def stat(path, **options):  # Permissions would not hold for root.
        if "closed/" in str(path):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path, **options)

    real = os.stat
    (tmp_path / "closed").mkdir()
    monkeypatch.setattr(os, "stat", stat)
    assert main([part.format(tmp_path / "closed") for part in command]) == 1
    assert "Permission denied" in capsys.readouterr().err
