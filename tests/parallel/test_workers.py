"""Real processes: killed, sharing a study, and on a Dask cluster."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from sklearn.linear_model import LogisticRegression

from optsel import SubsetSearch, assess
from optsel.cli import main
from optsel.data.dataset import prepare
from optsel.data.table import Table
from optsel.parallel.pools import open_pool
from optsel.parallel.processes import process_workers


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", ["journal", "sqlite", "postgres"])
def test_kills_change_nothing_and_four_workers_share_one_study(kind):
    server = os.environ.get("OPTSEL_TEST_POSTGRES", "")
    if kind == "postgres" and not server:
        pytest.skip("set OPTSEL_TEST_POSTGRES to the URL of a PostgreSQL server")
    # In a process of its own, since forking needs a parent with one thread.
    code = (
        "from threadpoolctl import threadpool_limits; from tests.support import crashes; threadpool_limits(1);"
        f"crashes.whole_job('sqlite://'); crashes.kill_repeatedly({kind!r}, {server!r}, 3);"
        f"crashes.share_a_study({kind!r}, {server!r}, 4, 16)"
    )
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as connected:
        yield connected


def test_dask_runs_the_fits_and_a_lost_worker_loses_nothing(table, client, tmp_path):
    class Doomed(LogisticRegression):
        def fit(self, X, y):
            with (tmp_path / "pids").open("a") as log:
                print(os.getpid(), file=log)
            if len((tmp_path / "pids").read_text().split()) >= 20 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(X, y)

    search = SubsetSearch(Doomed(), relevance=None, n_trials=20, client=client).fit(*table)
    subsets = search.landscape_.subsets()
    assert (tmp_path / "died").exists()
    assert subsets["columns"].nunique() == len(search.study_.trials) == 20
    assert "fail" not in set(subsets["state"])
    assert (tmp_path / "pids").read_text().split().count(str(os.getpid())) == 1  # The final fit.
    client.wait_for_workers(2)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not any("optsel" in name for names in plugins.values() for name in names)


def test_a_cluster_serves_as_client_and_a_closed_client_can_be_pickled(table, client):
    from distributed import Client

    assert SubsetSearch(n_trials=2, client=client.cluster).fit(*table).found_signal_
    with Client(client.scheduler.address, set_as_default=False) as brief:
        search = SubsetSearch(client=brief)
    assert pickle.loads(pickle.dumps(search)).client is None


def test_dask_assesses_as_one_process_does(table, client):
    search = SubsetSearch(n_trials=5, cv=2)
    assert assess(search, *table, cv=2, client=client).folds.equals(assess(search, *table, cv=2).folds)


def test_the_command_takes_a_scheduler_address(table, client, tmp_path, capsys):
    table[0].assign(y=table[1]).to_csv(tmp_path / "t.csv", index=False)
    options = [
        "--target",
        "y",
        "--trials",
        "7",
        "--no-assess",
        "--out",
        str(tmp_path),
        "--scheduler",
        client.scheduler.address,
    ]
    assert main(["run", str(tmp_path / "t.csv"), *options]) == 0
    assert "Selected 2" in capsys.readouterr().out


def test_n_jobs_fits_here_at_once_and_in_another_process_when_it_is_ready(table):
    def process_of(data):
        time.sleep(0.05)
        return os.getpid(), data.n_rows

    with open_pool(prepare(*table), 2, None, is_built_in=False) as pool:
        seen, patience = {pool.run(process_of)}, time.monotonic() + 120
        assert seen == {(os.getpid(), 240)}
        while len(seen) < 2 and time.monotonic() < patience:
            seen.add(pool.run(process_of))
    ((other, n_rows),) = seen - {(os.getpid(), 240)}
    assert (n_rows, psutil.pid_exists(other)) == (240, False)


def test_the_table_is_pickled_before_any_thread_can_fill_its_caches(table, monkeypatch):
    def state(self):
        threads.append(threading.current_thread())
        return vars(self)

    threads = []
    monkeypatch.setattr(Table, "__getstate__", state, raising=False)
    with process_workers(prepare(*table), 3):
        assert threads == [threading.current_thread()]
