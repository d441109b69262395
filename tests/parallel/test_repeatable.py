"""Any number of workers gives one result, and a timeout the best for the time."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest

from optsel import SubsetSearch
from optsel.parallel.lookahead import Lookahead
from optsel.parallel.pools import Pool
from optsel.report import terminal
from optsel.report.findings import findings
from optsel.search.trials.runner import generation_end
from optsel.search.trials.trial_queue import TrialQueue


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 14))
    return X, X[:, :6] @ np.linspace(1, 0.2, 6) + rng.normal(size=300)


def assert_same(first, second, X):
    pd.testing.assert_frame_equal(first.landscape_.subsets(), second.landscape_.subsets())
    pd.testing.assert_frame_equal(first.landscape_.features(), second.landscape_.features())
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert first.expected_score_ == second.expected_score_


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "linear", "n_trials": 100, "relevance": None},
        {"estimator": "linear", "n_trials": 90, "cv": 2, "relevance": None, "sampler": optuna.samplers.RandomSampler()},
    ],
)
def test_threads_change_nothing(rows, options):
    assert_same(*(SubsetSearch(**options, n_jobs=n_jobs).fit(*rows) for n_jobs in (1, 5)), rows[0])


def test_a_generation_that_a_crash_cut_ends_as_an_unbroken_one(rows, tmp_path, monkeypatch):
    options = {"estimator": "linear", "n_trials": 110, "relevance": None, "cv": 3}
    unbroken, report, calls = SubsetSearch(**options).fit(*rows), TrialQueue.report, iter(range(1000))

    def crashing(*args):
        report(*args)
        if next(calls) in (30, 47, 81):
            raise KeyboardInterrupt

    search = SubsetSearch(**options, storage=tmp_path / "study.log")
    with monkeypatch.context() as patch:
        patch.setattr(TrialQueue, "report", crashing)
        patch.setattr(TrialQueue, "fail", lambda *_: None)  # A killed process writes nothing more.
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                search.fit(*rows)
    assert_same(search.fit(*rows), unbroken, rows[0])


def test_small_budgets_go_one_trial_at_a_time():
    assert [generation_end(number, 60) for number in (0, 1, 30)] == [1, 2, 31]
    assert [generation_end(number, 640) for number in (0, 1, 4, 16, 64, 136, 137)] == [1, 4, 16, 64, 137, 137, 210]


def test_idle_workers_take_what_is_likely_and_nothing_else():
    done, both_run = [], threading.Barrier(2, timeout=10)

    def task(data, key):
        done.append(key)
        return both_run.wait() is not None and key

    with ThreadPoolExecutor(2) as threads, Lookahead(Pool(None, lambda: 2, threads), lambda key: (task, key)) as fits:
        assert (fits.take("now", ["next"]), fits.take("next")) == ("now", "next")
    assert sorted(done) == ["next", "now"]
    with Lookahead(Pool(None), lambda key: (lambda data: done.append(key),)) as fits:
        fits.start(["later"])
        fits.take("alone", ["never"])
    assert done[2:] == ["alone"]


def test_with_no_time_the_result_says_so_and_holds_the_likeliest_columns(rows):
    X, y = rows[0][:, ::-1], rows[1]
    search = SubsetSearch(timeout=1e-6).fit(np.hstack([np.random.default_rng(1).normal(size=(300, 50)), X]), y)
    assert search.found_signal_ is None
    assert {"x61", "x62", "x63"} <= set(search.get_feature_names_out()) and search.support_.sum() < 15
    assert "rejected" not in set(search.relevance_.report_["status"])
    for text in (
        search._repr_html_(),
        " ".join(terminal.selection(search.landscape_)),
        " ".join(map(str, findings(search.landscape_, search.assessment_))),
    ):
        assert "time ran out before the filter could tell" in text
        assert "othing was found" not in text and "o signal" not in text


def test_a_short_timeout_gets_fewer_rows_and_a_study_of_its_own(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = X[:, 0] - X[:, 1] + rng.normal(size=3000)
    monkeypatch.setattr("optsel.search.problem.CELLS_PER_SECOND", 1)  # As if the machine were that slow.
    search = SubsetSearch("linear", n_trials=2, timeout=60, storage=tmp_path).fit(X, y)
    assert search.landscape_.search.rows_per_fit == 500 and "partial" in search.study_name_
    assert search.get_feature_names_out().tolist() == ["x0", "x1"]
    search.set_params(timeout=None).fit(X, y)
    assert search.landscape_.search.rows_per_fit is None and "partial" not in search.study_name_


def test_progress_names_each_stage_and_the_time_left(rows, capsys):
    SubsetSearch("linear", n_trials=2, verbose=True).fit(*rows)
    lines = capsys.readouterr().err.strip().split("\r")
    stages = list(dict.fromkeys(line.partition(":")[0] for line in lines))
    assert stages == ["Filter", "Ranking", "Size", "Search", "Roles", "Held-out score", "Final model", "Done"]
    assert all(" left" in line for line in lines)
