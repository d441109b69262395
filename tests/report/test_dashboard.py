import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from shutil import copy
from urllib.request import urlopen

import optuna
import pytest

from optsel import FeatureSpace, Landscape
from optsel.report.dashboard import publish, serve
from optsel.store.storage import StorageError, open_store
from tests.support.browser import visit
from tests.support.reported import CLASSES, HTML, MARKDOWN, TARGET, awkward_search, own_study

dashboard = pytest.importorskip("optuna_dashboard")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    journal = tmp_path_factory.mktemp("run") / "study.log"
    return journal, awkward_search(journal)[0]


@pytest.fixture
def storage():
    return optuna.storages.InMemoryStorage()


def figure_ids(storage, name):
    keys = storage.get_study_system_attrs(storage.get_study_id_from_name(name))
    return {key.split(":")[2] for key in keys if key.startswith("dashboard:plot_data:")}


@contextmanager
def served(storage):
    command = [sys.executable, "-m", "optsel", "dashboard", str(storage), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def test_only_the_main_study_gets_figures_and_a_second_time_adds_nothing(stored):
    journal, search = stored
    assert publish(journal) == [search.study_name_]
    size = journal.stat().st_size
    assert publish(journal.parent, search.study_name_) == [search.study_name_]
    assert journal.stat().st_size == size
    storage = open_store(journal).storage
    counts = {name: len(figure_ids(storage, name)) for name in optuna.get_all_study_names(storage)}
    assert counts.pop(search.study_name_) == 7
    assert set(counts.values()) == {0}


def test_our_note_follows_the_search_until_someone_edits_it(storage):
    study, space = own_study("abcdef", n_trials=1, storage=storage)
    publish(storage)
    assert "optsel chose trial 0" in dashboard.get_note(study)
    study.enqueue_trial(space.params_of(["c"]))
    study.optimize(lambda trial: -9.0 * len(space.suggest(trial)), n_trials=1)
    publish(storage)
    assert "optsel chose trial 1" in dashboard.get_note(study)
    assert "No score on new data is known." in dashboard.get_note(study)
    edited = dashboard.get_note(study) + "\n\nAsk the lab."
    dashboard.save_note(study, edited)
    publish(storage)
    assert dashboard.get_note(study) == edited


def test_a_users_note_is_kept(storage):
    study, _ = own_study(n_trials=3, storage=storage)
    dashboard.save_note(study, "Mine.")
    publish(storage)
    assert dashboard.get_note(study) == "Mine."
    assert figure_ids(storage, study.study_name) == {
        "optsel-result",
        "optsel-front",
        "optsel-alternatives",
        "optsel-progress",
    }


def test_each_search_is_published_unless_one_is_named(storage):
    own_study(n_trials=3, storage=storage, name="done")
    waiting = optuna.create_study(storage=storage, study_name="waiting")
    FeatureSpace("ab").suggest(waiting.ask())
    foreign = optuna.create_study(storage=storage, study_name="foreign")
    assert publish(storage, "done") == ["done"]
    assert dashboard.get_note(waiting) == ""
    assert publish(storage) == ["done", "waiting"]
    assert "There is no result yet." in dashboard.get_note(waiting)
    assert (dashboard.get_note(foreign), foreign.user_attrs) == ("", {})


def test_publishing_to_a_database_leaves_the_landscape_as_it_was(tmp_path):
    url = f"sqlite:///{tmp_path / 'study.db'}"
    before = Landscape(own_study(n_trials=4, storage=url)[0]).subsets()
    publish(url)
    assert Landscape.load(url).subsets().equals(before)


def test_a_missing_storage_is_not_created(tmp_path):
    with pytest.raises(StorageError, match="no storage"):
        serve(tmp_path / "missing.db", port=0)
    assert not list(tmp_path.iterdir())


def test_an_error_shows_no_password(tmp_path):
    with pytest.raises(StorageError) as raised:
        serve(f"postgresql://me:hunter2@/db?host={tmp_path}", port=0)
    assert "hunter2" not in str(raised.value)


def test_a_busy_port_is_named(stored):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=f"port {port}"):
            serve(stored[0], port=port)


@pytest.mark.parametrize("function", [publish, serve])
def test_without_the_extra_the_error_names_it(function, storage, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna_dashboard", None)
    with pytest.raises(ImportError, match=r"optsel\[dashboard\]"):
        function(storage)


def test_the_dashboards_own_views_agree_with_a_study_of_version_1(tmp_path):
    journal = copy(Path(__file__).parents[1] / "stored/0.1/run/study.log", tmp_path)
    landscape = Landscape.load(journal)
    with served(journal) as url:
        api = url.replace("/dashboard/", "/api/")
        study, later = (json.load(urlopen(f"{api}?after={after}")) for after in (0, 5))
        (bars,) = json.load(urlopen(f"{api}/param_importances"))["param_importances"]
    assert [trial["number"] for trial in later["best_trials"]] == [landscape.chosen()["trial"]]
    assert later["trials"] == study["trials"][5:]
    assert not any("values" in trial for trial in study["trials"] if trial["state"] == "Pruned")
    assert bars[0]["name"].split(":")[1] == landscape.relevance["shap"].idxmax()
    assert "optsel chose this trial" in study["best_trials"][0]["note"]["body"]


def test_in_a_browser_the_figures_and_the_note_show_names_as_text(stored):
    journal, search = stored
    with served(journal.parent) as url, visit(url, url.split("/dashboard")[0]) as seen:
        page = seen.page
        assert url.startswith("http://127.0.0.1:")
        for key in ("front", "alternatives", "shadows", "frequencies", "progress"):
            page.wait_for_selector(f"[id='user-defined-plot:optsel-{key}'] .point", state="attached")
        labels = page.locator("[id='user-defined-plot:optsel-alternatives'] .ytick text").all_text_contents()
        assert {HTML, MARKDOWN} <= set(labels)
        assert page.locator(".main-svg a").count() == 0

        assert page.get_by_text(f"Best Trial (number={search.landscape_.chosen()['trial']})").count() == 1
        page.click("a[href$='/smartSelection']")
        page.wait_for_selector("th:has-text('(size)')")
        assert [head.split("\n")[0] for head in page.locator("th").all_inner_texts()][2:5] == [
            "Value",
            "Param (size)",
            "Param (verdict)",
        ]
        assert page.locator("tbody tr").first.bounding_box()["height"] < 80
        page.click("a[href$='/note']")
        note = page.locator("h2", has_text=f"optsel chose trial {search.landscape_.chosen()['trial']}").locator("..")
        shown = note.inner_text()
        assert all(name in shown for name in (HTML, MARKDOWN, TARGET, *CLASSES))
        assert note.locator("a, img, i, u").count() == 0
        assert (seen.errors, seen.outside_requests) == ([], [])
