"""The default answer against the tools that users already have, each with its own model, on one thread.

python -m studies.search_benchmark DATA --abess PYTHON [--only PART ...]

`--abess` is an interpreter that has abess, pandas and LightGBM.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from studies import tables
from studies.harness import geometric_mean, machine, print_table

SMALL = ["colon", "srbct", "small/allaml", "small/arcene", "sonar", "tecator", "heart"]
SMALL += [f"small/{name}" for name in ("wdbc", "diabetes", "hitters", "pima", "college")]
TALL = ["ames", "credit_default", "satellite", "spambase", "support2", "madelon"]


@cache
def server(python):
    """It finds studies/ but not this checkout's optsel, unless its own environment has that."""
    folder = tempfile.mkdtemp()
    os.symlink(Path(__file__).resolve().parent, Path(folder) / "studies")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([python, "-m", "studies.rivals"], cwd=folder, **pipes)


def run(args, python, method, name, seed, **params):
    print(
        json.dumps([str(Path(args.data).resolve()), name, seed, method, params]), file=server(python).stdin, flush=True
    )
    return json.loads(server(python).stdout.readline())


def compare(args, names, n_splits, methods):
    """By table and method: means over the splits, but the median calibration slope. Methods take turns."""
    rows = []
    for name in names:
        for seed in range(n_splits):
            for label, (python, method, params) in methods.items():
                if method == "top_by_shap":
                    params = {"count": rows[-1]["columns"]}
                rows.append({"table": name, "method": label, **run(args, python, method, name, seed, **params)})
    grouped = pd.DataFrame(rows).groupby(["method", "table"], sort=False)
    return grouped.mean().assign(slope=grouped["slope"].median())


def show(found, labels):
    names = found.loc[labels[0]].index
    rows = [
        [name, *(f"{found.score[x, name]:.3f} ({found['columns'][x, name]:.0f})" for x in labels)] for name in names
    ]
    means = (f"**{found.score[x].mean():.3f}** ({geometric_mean(found['columns'][x]):.1f})" for x in labels)
    seconds = (f"{geometric_mean(found.seconds[x]):.2f}" for x in labels)
    print_table(["Table", *labels], [*rows, ["mean", *means], ["seconds", *seconds]])


def small(args):
    here = sys.executable
    methods = {
        "LightGBM": (here, "lightgbm", {}),
        "Lasso": (here, "lasso", {}),
        "abess": (args.abess, "abess", {}),
        "optsel": (here, "optsel", {}),
        "linear": (here, "optsel", {"estimator": "linear"}),
        "six": (here, "optsel", {"max_features": 6}),
        "Lasso, six": (here, "lasso_of_six", {}),
        "abess, six": (args.abess, "abess_of_six", {}),
    }
    found = compare(args, SMALL, 8, methods)
    show(found, found.index.unique("method").tolist())
    ours, best = found.loc["optsel"], found.score.unstack()[SMALL].loc[["LightGBM", "Lasso", "abess"]].max()
    print(f"The best of the three peers on each table: {best.mean():.3f}")
    print(f"Share of the lasso's columns: {geometric_mean(ours['columns'] / found['columns']['Lasso']):.2f}")
    print(f"expected_score_ less the test score: {(ours.expected - ours.score).mean():+.3f}")
    print(f"Median calibration slope: {ours.slope.median():.2f}", flush=True)


def tall(args):
    here = sys.executable
    methods = {"All columns": (here, "reference", {}), "optsel": (here, "optsel", {})}
    methods |= {"Top by SHAP": (here, "top_by_shap", {})}
    show(compare(args, TALL, 3, methods), list(methods))


def exhaustive(args):
    """Both fit the same model."""
    from mlxtend.feature_selection import ExhaustiveFeatureSelector
    from sklearn.linear_model import LogisticRegression

    from optsel import SubsetSearch

    table = tables.load(args.data, "heart")
    X = table.X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).astype(float)
    X = ((X - X.mean()) / X.std()).fillna(0).to_numpy()
    theirs = ExhaustiveFeatureSelector(LogisticRegression(), 1, 13, print_progress=False, scoring="roc_auc")
    seconds = []
    for selector in (theirs, SubsetSearch(LogisticRegression(), sampler="exhaustive")):
        started = time.process_time()
        with threadpool_limits(1):
            selector.fit(X, table.y)
        seconds.append(time.process_time() - started)
    print_table(["mlxtend, s", "optsel, s", "Ratio"], [[f"{x:.1f}" for x in (*seconds, seconds[0] / seconds[1])]])


PARTS = {part.__name__: part for part in (small, tall, exhaustive)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--abess")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    print(machine())
    for name in args.only:
        PARTS[name](args)


if __name__ == "__main__":
    main()
