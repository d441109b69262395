"""Times all that users call, on generated tables: `python -m studies.speed [--only PART ...] [--postgres URL]`.

Times are by the wall clock, on one thread, so run it on a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
import urllib.request
from functools import partial
from pathlib import Path

import lightgbm as lgb
import numpy as np
import optuna
import pandas as pd
import polars as pl
import pyarrow.dataset
import pyreadstat
from scipy import sparse
from scipy.io.arff import loadarff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import TargetEncoder
from threadpoolctl import threadpool_limits

import optsel
from optsel import FeatureSpace, FoldPruner, Landscape, RelevanceFilter, SubsetSampler, SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.data.files import read_input
from optsel.models.families.lasso import Lasso
from optsel.models.families.level_effects import LevelEffects
from optsel.report.page import write_report
from studies.harness import machine, print_table
from tests.support.crashes import fresh_storage
from tests.support.processes import Child

SHAPES = (300, 20), (10_000, 100)
LIBRARIES = "import jinja2, lightgbm, optuna, pandas, plotly, pyarrow, sklearn.linear_model"


def generated(n_rows, n_columns):
    """X, and the log-odds of which ten columns are the cause."""
    rng = np.random.default_rng(n_rows + n_columns)
    X = rng.standard_normal((n_rows, n_columns))
    logit = X[:, :8] @ np.geomspace(2, 0.3, 8) + X[:, 8] * X[:, 9]
    return pd.DataFrame(X, copy=False).add_prefix("c"), logit - rng.logistic(size=n_rows)


def with_classes(n_rows, n_columns):
    X, signal = generated(n_rows, n_columns)
    return X, (signal > 0).astype(int)


def timed(job, repeat=1, number=1):
    return min(timeit.repeat(job, repeat=repeat, number=number)) / number


def named(shape):
    return f"{shape[0]:,} × {shape[1]:,}"


def python(*arguments, folder=None):
    environment = os.environ | {"PYTHONPATH": str(Path(optsel.__file__).parents[1]), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def start(_):
    """Each in a new process. The best of three."""

    def run(name):
        with tempfile.TemporaryDirectory() as out:
            python("-m", "optsel", "run", name, "--target", "y", "--out", out, folder=folder)

    with tempfile.TemporaryDirectory() as folder:
        X, signal = generated(1000, 50)
        X.assign(y=signal > 0).to_csv(Path(folder, "classes.csv"), index=False)
        X.assign(y=signal).to_csv(Path(folder, "quantity.csv"), index=False)
        jobs = {
            "importing its libraries": partial(python, "-c", LIBRARIES),
            "`import optsel`": partial(python, "-c", "import optsel"),
            "`from optsel import SubsetSearch`": partial(python, "-c", "from optsel import SubsetSearch"),
            "`optsel --help`": partial(python, "-m", "optsel", "--help"),
            "`optsel run` on 1,000 × 50, classes": partial(run, "classes.csv"),
            "the same, a quantity": partial(run, "quantity.csv"),
        }
        seconds = [timed(job, 3) for job in jobs.values()]
    rows = [[name, f"{own:.2f}", f"{own / seconds[0]:.2f}"] for name, own in zip(jobs, seconds)]
    print_table(["Job", "Seconds", "Times the libraries"], rows)


def kinds_of_fit(shape):
    (X, signal), rng = generated(*shape), np.random.default_rng(0)
    y, ends = signal > 0, rng.exponential(np.exp(-signal / 3))
    raw = X.assign(
        c0=pd.qcut(X.c0, 8).astype(str),
        day=pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(700, size=len(X)), "D"),
        note=[" ".join(rng.choice(["late", "paid", "lost", "sent", "open", "held"], 5)) for _ in y],
    )

    def fit(X, y, estimator=None, task="auto", **by_row):
        return partial(SubsetSearch(estimator, task=task).fit, X, y, **by_row)

    return {
        "two classes": fit(X, y),
        "five classes": fit(X, pd.qcut(signal, 5, labels=False)),
        "a quantity": fit(X, signal),
        "counts": fit(X, rng.poisson(np.exp(signal / 4)), task="count"),
        "survival": fit(X, pd.DataFrame({"event": ends < 1.5, "time": ends.clip(max=1.5)})),
        "groups": fit(X, y, groups=np.arange(len(y)) // 5),
        "time": fit(X, y, time=np.arange(len(y))),
        '`"linear"`': fit(X, y, "linear"),
        '`"trees"`': fit(X, y, "trees"),
        "`LogisticRegression`": fit(X, y, LogisticRegression()),
        "an array": fit(X.to_numpy(), y),
        "polars": fit(pl.from_pandas(X), y),
        "a sparse matrix": fit(sparse.csr_array(X.to_numpy() * (X.to_numpy() > 1)), y),
        "an Arrow dataset": fit(pyarrow.dataset.dataset(pyarrow.table(X.assign(y=y))), "y"),
        "a category, a date and text": fit(raw, y),
        "the filter alone": partial(RelevanceFilter().fit, X, y),
        "`assess`": partial(assess, SubsetSearch(), X, y),
    }


def fits(_):
    jobs = [kinds_of_fit(shape) for shape in SHAPES]
    rows = [[name, *(f"{timed(own[name]):.2f}" for own in jobs)] for name in jobs[0]]
    print_table(["Seconds for", *map(named, SHAPES)], rows)


def predicting(_):
    """Beside the saved model's own LightGBM, which gets only the chosen columns."""
    (X, y), many, rows = with_classes(1500, 20), generated(1_000_000, 20)[0], []
    for name in ("trees", "linear", None):
        with tempfile.TemporaryDirectory() as folder:
            model = optsel.load(SubsetSearch(name).fit(X, y).save(folder))
        if name == "trees":
            bare, chosen = lgb.Booster(model_str=model.estimator.trees_), X[:1][model.columns]
            rows.append(["its bare LightGBM", *prediction_times(bare.predict, chosen, many[model.columns]), ""])
        model.explain(X[:1])
        explained = timed(partial(model.explain, X[:1000]))
        rows.append([model.family, *prediction_times(model.predict_proba, X[:1], many), f"{explained:.1f}"])
    heads = ["A row of a frame, µs", "Of an array, µs", "A million rows, s", "`explain`, 1,000 rows, s"]
    print_table(["Loaded model", *heads], rows)


def prediction_times(predict, row, many):
    micros = [timed(partial(predict, own), 5, 200) * 1e6 for own in (row, row.to_numpy())]
    return [*(f"{own:.0f}" for own in micros), f"{timed(partial(predict, many)):.2f}"]


WRITERS = {
    "CSV": (partial(pd.DataFrame.to_csv, index=False), pd.read_csv),
    "CSV, gzip": (
        partial(pd.DataFrame.to_csv, index=False, compression={"method": "gzip", "compresslevel": 1}),
        partial(pd.read_csv, compression="gzip"),
    ),
    "Parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": (partial(pd.DataFrame.to_excel, index=False), partial(pd.read_excel, engine="calamine")),
    "Stata": (partial(pd.DataFrame.to_stata, write_index=False), pd.read_stata),
    "SPSS": (pyreadstat.write_sav, pd.read_spss),
    "SAS transport": (pyreadstat.write_xport, pyreadstat.read_xport),
    "ARFF": (
        lambda table, path: Path(path).write_text(
            "".join(["@relation t\n", *map("@attribute {} numeric\n".format, table), "@data\n"])
            + table.to_csv(index=False, header=False)
        ),
        loadarff,
    ),
    "LIBSVM": (
        lambda table, path: dump_svmlight_file(table.drop(columns="y"), table.y, path, zero_based=False),
        load_svmlight_file,
    ),
}


def files(_):
    """Beside the reader that pandas, SciPy or scikit-learn has, which checks nothing."""
    (X, y), rows = with_classes(20_000, 50), []
    for name, (write, read) in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            write(X.round(4).assign(y=y), path := f"{folder}/table{'.xlsx' * (name == 'xlsx')}")
            ours, theirs = timed(partial(read_input, path, "y"), 2), timed(partial(read, path), 2)
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}"])
    print_table([f"Reading {named(X.shape)}", "optsel, s", "The usual reader, s"], rows)


def plugin_study(storage, n_columns, n_trials):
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

    study = optuna.create_study(direction="maximize", storage=storage, sampler=SubsetSampler(0), pruner=FoldPruner())
    study.optimize(objective, n_trials)
    return study, objective


def storages(args):
    def measure(storage, shape):
        (X, y), search = with_classes(*shape), SubsetSearch(storage=storage)
        with tempfile.TemporaryDirectory() as folder:
            return [
                timed(lambda: search.fit(X, y)),
                timed(lambda: search.fit(X, y)) if storage else np.nan,
                timed(lambda: (Landscape.load(storage) if storage else Landscape(search.study_)).features()),
                timed(lambda: write_report(search.landscape_, search.assessment_, folder)),
                timed(lambda: plugin_study(storage, shape[1], 20)),
            ]

    rows = []
    for shape in SHAPES:
        for kind in ("memory", "journal", "sqlite", *(["postgres"] if args.postgres else [])):
            with fresh_storage(kind, args.postgres) as storage:
                seconds = Child(partial(measure, None if kind == "memory" else storage, shape)).result()
            rows.append([named(shape), kind, *("" if np.isnan(s) else f"{s:.2f}" for s in seconds)])
    print_table(["Seconds on", "Storage", "`fit`", "Again", "Landscape", "Report", "Plugin, 20 trials"], rows)


def dashboard_page(journal):
    """From the command's start to the first answer that holds the study's trials."""
    command = [sys.executable, "-m", "optsel", "dashboard", journal, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            urllib.request.urlopen(server.stdout.readline().split()[-1].replace("/dashboard/", "/api/")).read()
        finally:
            server.kill()


def trials(_):
    def search(n_trials):
        SubsetSearch(n_trials=n_trials, storage=journal, cv=2, relevance=None).fit(*with_classes(60, 30))
        return []

    def measure(n_trials):
        with tempfile.TemporaryDirectory() as folder:
            seconds = [
                timed(lambda: Landscape.load(journal).subsets()),
                timed(lambda: search(n_trials + 1)),
                timed(lambda: write_report(Landscape.load(journal), None, folder)),
                timed(lambda: dashboard_page(journal)),
            ]
        study, objective = plugin_study(None, 60, n_trials)
        return [*seconds, 1000 * timed(lambda: study.optimize(objective, 200)) / 200]

    rows = []
    with fresh_storage("journal", None) as journal:
        for count in (1_000, 10_000):
            Child(partial(search, count)).result()
            rows.append([f"{count:,}", *(f"{figure:.2f}" for figure in Child(partial(measure, count)).result())])
    print_table(["Trials", "Load, s", "Resume, s", "Report, s", "Dashboard, s", "A plugin trial, ms"], rows)


def own_parts(_):
    """Whether optsel's lasso and target encoder earn their place beside scikit-learn's."""
    rng, rows = np.random.default_rng(0), []
    for shape in ((100, 5000), (2000, 100)):
        X = rng.normal(size=shape)
        y = X[:, :5].sum(axis=1) + rng.logistic(size=len(X)) > 0
        theirs = LogisticRegressionCV(l1_ratios=[1], scoring="neg_log_loss")
        jobs = partial(Lasso().fit, prepare(X, y), list(range(shape[1])), {}), partial(theirs.fit, X, y)
        rows.append([f"lasso, {named(shape)}", *map(timed, jobs)])
    for n_rows in (1000, 100_000):
        codes, y = rng.integers(200, size=(n_rows, 1)).astype(float), rng.normal(size=n_rows)
        ours = partial(LevelEffects.learn, codes, np.array([True]), y[:, None], None)
        jobs = ours, partial(TargetEncoder().fit_transform, codes, y)
        rows.append([f"target encoder, {n_rows:,} rows", *map(timed, jobs)])
    print_table(
        ["Job", "Times faster than scikit-learn's"], [[job, f"{theirs / ours:.1f}"] for job, ours, theirs in rows]
    )


PARTS = {part.__name__: part for part in (start, fits, predicting, files, storages, trials, own_parts)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--postgres")
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    print(machine())
    with threadpool_limits(1):
        # Loads what is imported on first use.
        SubsetSearch(n_trials=2, storage="sqlite://").fit(*with_classes(100, 10))
        for name in args.only:
            PARTS[name](args)


if __name__ == "__main__":
    main()
