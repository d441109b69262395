"""Times each part through each interface, and how time and memory grow.

python -m studies.speed DATA [--only PART ...] [--postgres URL]

Run it on a quiet machine. Each measurement is made in a process of its own, on one thread unless it says otherwise.
"""

import argparse
import tempfile
from functools import partial

import numpy as np
import optuna
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from threadpoolctl import threadpool_limits

from optsel import FeatureSpace, FoldPruner, Landscape, RelevanceFilter, SubsetSampler, SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.models.families.lasso import Lasso
from optsel.models.families.level_effects import LevelEffects
from optsel.report.page import write_report
from studies import tables
from studies.harness import machine, print_table
from tests.support.crashes import fresh_storage
from tests.support.processes import Child, stopwatch


def generated(n_rows, n_columns):
    rng = np.random.default_rng(n_rows + n_columns)
    X = rng.standard_normal((n_rows, n_columns))
    logit = X[:, :8] @ np.geomspace(2, 0.3, 8) + X[:, 8] * X[:, 9]
    return pd.DataFrame(X, copy=False).add_prefix("c"), (rng.logistic(size=n_rows) < logit).astype(int)


def timed(job):
    with stopwatch() as seconds:
        job()
    return seconds[0]


def plugin_study(storage, n_columns, n_trials, sampler=None):
    """A study whose objective costs next to nothing."""
    if storage is not None and "://" not in storage:
        storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(storage))
    space, worth = FeatureSpace(range(n_columns)), np.random.default_rng(0).normal(size=(n_columns, 5)) * 0.1
    worth += np.geomspace(1, 0.01, n_columns)[:, None]

    def objective(trial):
        columns = space.suggest(trial)
        scores = np.tanh(worth[columns].sum(axis=0) / 8) - 0.003 * len(columns)
        for fold, score in enumerate(scores):
            trial.report(score, fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        return scores.mean()

    plugins = {"sampler": sampler or SubsetSampler(0), "pruner": FoldPruner()}
    study = optuna.create_study(direction="maximize", storage=storage, **plugins)
    study.optimize(objective, n_trials)
    return study, objective


def interfaces(args):
    def measure(storage, shape):
        X, y = generated(*shape)
        search = SubsetSearch(storage=storage)
        with tempfile.TemporaryDirectory() as folder:
            return [
                timed(lambda: RelevanceFilter().fit(X, y)),
                timed(lambda: search.fit(X, y)),
                timed(lambda: search.fit(X, y)) if storage else np.nan,
                timed(lambda: assess(search, X, y)),
                timed(lambda: (Landscape.load(storage) if storage else Landscape(search.study_)).features()),
                timed(lambda: write_report(search.landscape_, None, folder)),
                timed(lambda: plugin_study(storage, shape[1], 20)),
            ]

    rows = []
    for shape in ((300, 20), (10_000, 100)):
        for kind in ("memory", "journal", "sqlite", *(["postgres"] if args.postgres else [])):
            with fresh_storage(kind, args.postgres) as storage:
                seconds = Child(lambda: measure(None if kind == "memory" else storage, shape)).result()
            rows.append([f"{shape[0]:,} × {shape[1]}", kind, *("" if np.isnan(s) else f"{s:.2f}" for s in seconds)])
    steps = ["Filter", "Search", "Rerun", "Assess", "Landscape", "Report", "Plugin, 20 trials"]
    print_table(["Table", "Storage", *steps], rows)


def trials(args):
    def fill(journal, n_trials):
        search(journal, n_trials).fit(*data)
        return []

    def search(journal, n_trials):
        return SubsetSearch(n_trials=n_trials, storage=journal, cv=2, relevance=None)

    def measure(journal, n_trials):
        with tempfile.TemporaryDirectory() as folder:
            return [
                timed(lambda: Landscape.load(journal).subsets()),
                timed(lambda: search(journal, n_trials + 1).fit(*data)),
                timed(lambda: write_report(Landscape.load(journal), None, folder)),
            ]

    def sampler_cost(n_trials):
        study, objective = plugin_study(None, 60, n_trials)
        return [timed(lambda: study.optimize(objective, 200)) / 200 * 1000]

    data, rows = generated(60, 30), []
    with fresh_storage("journal", None) as journal:
        for count in (1_000, 10_000):
            Child(lambda: fill(journal, count)).result()
            figures = Child(lambda: measure(journal, count) + sampler_cost(count)).result()
            rows.append([f"{count:,}", *(f"{figure:.2f}" for figure in figures)])
    print_table(["Stored trials", "Load, s", "Resume, s", "Report, s", "Plugin trial at 60 columns, ms"], rows)


def jobs(args):
    def measure(estimator, n_trials):
        table = tables.load(args.data, "spambase")
        seconds = [
            timed(lambda: SubsetSearch(estimator, n_trials=n_trials, n_jobs=n).fit(table.X, table.y)) for n in (1, 2)
        ]
        return [f"{seconds[0]:.1f}", f"{seconds[1]:.1f}", f"{seconds[0] / seconds[1]:.2f}"]

    cases = {
        "trees, threads": ("trees", 150),
        "logistic pipeline, processes": (make_pipeline(StandardScaler(), LogisticRegression()), 400),
    }
    rows = [[name, *measure(*case)] for name, case in cases.items()]
    print_table(["Search on spambase", "n_jobs=1, s", "n_jobs=2, s", "Speed-up"], rows)


def own_parts(_):
    """Whether optsel's lasso and target encoder earn their place beside scikit-learn's."""
    rng, rows = np.random.default_rng(0), []
    for shape in ((100, 5000), (2000, 100)):
        X = rng.normal(size=shape)
        y = X[:, :5].sum(axis=1) + rng.logistic(size=len(X)) > 0
        theirs = LogisticRegressionCV(l1_ratios=[1], scoring="neg_log_loss", use_legacy_attributes=False)
        jobs = partial(Lasso().fit, prepare(X, y), list(range(shape[1])), {}), partial(theirs.fit, X, y)
        rows.append([f"lasso, {shape[0]:,} × {shape[1]:,}", *map(timed, jobs)])
    for n_rows in (1000, 100_000):
        codes, y = rng.integers(200, size=(n_rows, 1)).astype(float), rng.normal(size=n_rows)
        ours = partial(LevelEffects.learn, codes, np.array([True]), y[:, None], None)
        rows.append(
            [f"target encoder, {n_rows:,} rows", *map(timed, (ours, partial(TargetEncoder().fit_transform, codes, y)))]
        )
    print_table(
        ["Job", "Times faster than scikit-learn's"], [[job, f"{theirs / ours:.1f}"] for job, ours, theirs in rows]
    )


PARTS = {part.__name__: part for part in (interfaces, trials, jobs, own_parts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--postgres")
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(machine())
    with threadpool_limits(1):
        SubsetSearch(n_trials=2, storage="sqlite://").fit(*generated(100, 10))  # Loads what is imported on first use.
        for name in args.only:
            PARTS[name](args)


if __name__ == "__main__":
    main()
