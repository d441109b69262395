"""Real processes: killed, sharing a study, and on a Dask cluster."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.linear_model import LogisticRegression

from optsel import SubsetSearch, assess
from optsel.cli import main


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", ["journal", "sqlite", "postgres"])
def test_kills_change_nothing_and_eight_workers_share_one_study(kind):
    server = os.environ.get("OPTSEL_TEST_POSTGRES", "")
    if kind == "postgres" and not server:
        pytest.skip("set OPTSEL_TEST_POSTGRES to the URL of a PostgreSQL server")
    command = [
        sys.executable,
        "-m",
        "studies.crashes",
        "--kills",
        "4",
        "--workers",
        "8",
        "--only",
        kind,
        "--postgres",
        server,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True, timeout=300)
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
