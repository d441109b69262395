"""How many workers one fit keeps busy.

python -m studies.cluster [--workers 64] [--trial-seconds 5] [--rounds 10] [--only replay dask]

A replay books each task's real time on simulated workers. The Dask workers are threads of a few real processes on
loopback, since sleeping needs no core. Either the model's `fit` sleeps, or the scorer, which is called more often.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from optuna.pruners import NopPruner
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from optsel import SubsetSearch
from studies.harness import print_table
from studies.replay import Cluster
from studies.tables import ten_true_columns

FOLDS = 5
CASES = [("model", "none"), ("model", "FoldPruner"), ("scorer", "none"), ("scorer", "FoldPruner")]


def slow_search(slow, pruner, n_trials, pause, **options):
    class SlowRidge(Ridge):
        def fit(self, X, y):
            pause()
            return super().fit(X, y)

    def slow_score(model, X, y):
        pause()
        return model.score(X, y)

    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    y = X[:, :20].sum(axis=1) + rng.normal(size=200)
    options |= {"cv": KFold(FOLDS), "relevance": None, "pruner": NopPruner() if pruner == "none" else None}
    model, scoring = (SlowRidge(), None) if slow == "model" else (Ridge(), slow_score)
    with tempfile.TemporaryDirectory() as folder:
        SubsetSearch(model, scoring=scoring, n_trials=n_trials, storage=f"{folder}/study.log", **options).fit(X, y)


def replayed(n_workers, fit):
    with Cluster(n_workers).as_pool() as cluster:
        fit(cluster)
        return cluster.now, cluster.busy_seconds()


def replays(args):
    per_fold, n_trials = args.trial_seconds / FOLDS, args.workers * args.rounds
    fits = {
        f"slow {slow}, pruner {pruner}": lambda cluster, slow=slow, pruner=pruner: slow_search(
            slow, pruner, n_trials, lambda: cluster.sleep(per_fold)
        )
        for slow, pruner in CASES
    }
    X, y = ten_true_columns(30_000, 80, seed=0)
    fits["defaults, 30,000 × 80"] = lambda cluster: SubsetSearch().fit(X, y)
    rows = []
    for label, fit in fits.items():
        (seconds, busy), alone = replayed(args.workers, fit), replayed(1, fit)[0]
        rows.append([label, f"{seconds:.1f}", f"{busy / seconds / args.workers:.0%}", f"{alone / seconds:.1f}"])
    print_table(["Replayed", "Seconds", f"Share of {args.workers} workers busy", "Times as fast as one"], rows)


def on_dask(args):
    from distributed import Client, LocalCluster

    layout = {"n_workers": 4, "threads_per_worker": args.workers // 4, "host": "127.0.0.1", "dashboard_address": None}
    rows, per_fold = [], args.trial_seconds / FOLDS
    with LocalCluster(**layout) as cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        client.run(lambda: __import__("optsel.search.selector") and None)
        for slow, pruner in CASES:
            log = Path(folder, f"{slow}-{pruner}")

            def pause(log=log):
                time.sleep(per_fold)
                with open(log, "a") as file:
                    file.write(".")

            started = time.monotonic()
            slow_search(slow, pruner, args.workers * args.rounds, pause, client=client)
            seconds = time.monotonic() - started
            share = len(log.read_text()) * per_fold / seconds / args.workers
            rows.append([f"slow {slow}, pruner {pruner}", f"{seconds:.0f}", f"{share:.0%}"])
    print_table(["On Dask", "Seconds", f"Share of {args.workers} workers busy"], rows)


def main():
    parts = {"replay": replays, "dask": on_dask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--trial-seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
