"""How many Dask workers one study keeps busy, with an objective that only sleeps.

python -m studies.cluster [--workers 64] [--trial-seconds 5] [--rounds 10]

The workers are threads of a few real worker processes on loopback, since sleeping needs no core.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from optuna.pruners import NopPruner
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from optsel import SubsetSearch
from studies.harness import print_table
from tests.support.processes import stopwatch

FOLDS = 5


def sleeping_scorer(seconds, log):
    def score(model, X, y):
        time.sleep(seconds)
        with open(log, "a") as file:
            file.write(".")
        return model.score(X, y)

    return score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--trial-seconds", type=float, default=5)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    y = X[:, :20].sum(axis=1) + rng.normal(size=200)
    layout = {"n_workers": 4, "threads_per_worker": args.workers // 4, "host": "127.0.0.1", "dashboard_address": None}
    rows = []
    with LocalCluster(**layout) as cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        client.run(lambda: __import__("optsel.search.selector") and None)
        for label, pruner in (("none", NopPruner()), ("FoldPruner", None)):
            log, per_fold = Path(folder) / label, args.trial_seconds / FOLDS
            search = SubsetSearch(
                Ridge(),
                scoring=sleeping_scorer(per_fold, str(log)),
                cv=KFold(FOLDS),
                relevance=None,
                pruner=pruner,
                n_trials=args.workers * args.rounds,
                storage=f"{folder}/study.log",
                client=client,
            )
            with stopwatch() as seconds:
                search.fit(X, y)
            busy = len(log.read_text()) * per_fold / seconds[0]
            rows.append(
                [label, len(search.study_.trials), f"{seconds[0]:.0f}", f"{busy:.1f}", f"{busy / args.workers:.0%}"]
            )
    print_table(["Pruner", "Trials", "Seconds", f"Busy workers of {args.workers}", "Share"], rows)


if __name__ == "__main__":
    main()
