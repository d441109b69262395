"""The default search against another release and its peers: `python -m studies.arena DATA [--against CHECKOUT]`.

DATA/arena holds 33 public tables. Those at even places of its index were tuned on, and the others are reported apart.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from itertools import combinations
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

FEW_ROWS, SEEDS_ON_FEW_ROWS = 1400, 4


def load(folder, name):
    """X, y, and whether y is a quantity. Classes are numbered from 0."""
    entry = json.loads(Path(folder, "index.json").read_text())[name]
    X = pd.read_csv(Path(folder, f"{name}.csv.gz"))
    y, is_quantity = X.pop(entry["target"]), entry["task"] == "regression"
    X = X.astype({column: "category" for column, dtype in X.dtypes.items() if dtype.kind not in "if"})
    X.columns = X.columns.str.replace("[ :]", "_", regex=True)
    return X, y.to_numpy(float) if is_quantity else pd.factorize(y, sort=True)[0], is_quantity


def splits(X, y, is_quantity):
    for seed in range(SEEDS_ON_FEW_ROWS if len(X) < FEW_ROWS else 1):
        yield train_test_split(X, y, test_size=0.3, random_state=seed, stratify=None if is_quantity else y)


def score(model, X, y, is_quantity):
    """R², or ROC AUC with each class against the rest."""
    if is_quantity:
        return r2_score(y, model.predict(X))
    return np.mean([roc_auc_score(y == k, own) for k, own in enumerate(model.predict_proba(X).T)])


def search_rows(folder, name):
    from optsel import SubsetSearch

    X, y, is_quantity = load(folder, name)
    for train, test, y_train, y_test in splits(X, y, is_quantity):
        started = time.process_time()
        search = SubsetSearch(task="regression" if is_quantity else "classification").fit(train, y_train)
        seconds, roles = time.process_time() - started, search.landscape_.features().query("selected")["role"]
        yield {
            "table": name,
            "shape": X.shape,
            "score": score(search, test, y_test, is_quantity),
            "expected": search.expected_score_,
            "columns": list(search.get_feature_names_out()),
            "order": list(getattr(search, "feature_order_", []))[:1000],
            "with_role": int(roles.isin(["indispensable", "needed", "replaceable"]).sum()),
            "minor": int((roles == "minor").sum()),
            "seconds": seconds,
        }


def measured(checkout, folder, names):
    """In a process of its own, so that any checkout's optsel can be imported."""
    command = [sys.executable, __file__, folder, "--emit", *names]
    environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return list(map(json.loads, subprocess.check_output(command, env=environment, text=True).splitlines()))


def stability(selections, n_columns):
    """Nogueira's measure, from the mean overlap of two selections."""
    if len(selections) < 2:
        return np.nan
    size = np.mean(list(map(len, selections)))
    differing = np.mean([len(set(a) ^ set(b)) for a, b in combinations(selections, 2)])
    return 1 - differing / (2 * size * (1 - size / n_columns))


def by_table(rows):
    def summary(own):
        n_rows, n_columns = own["shape"].iloc[0]
        sizes = own["columns"].map(len)
        return pd.Series(
            {
                "score": own["score"].mean(),
                "columns": sizes.mean(),
                "seconds": own["seconds"].mean(),
                "optimism": (own["expected"] - own["score"]).mean(),
                "stability": stability(list(own["columns"]), n_columns),
                "with_role": own["with_role"].sum() / sizes.sum(),
                "minor": own["minor"].sum() / sizes.sum() if "minor" in own else 0,
                "is_wide": n_columns > n_rows,
            }
        )

    return pd.DataFrame(rows).groupby("table", sort=False).apply(summary).astype(float)


def overall(table):
    means = table[["score", "stability", "with_role", "minor"]].mean()
    geometric = np.exp(np.log(table[["columns", "seconds"]]).mean())
    wide = table.loc[table["is_wide"] > 0, "stability"].mean()
    return pd.Series({**means, **geometric, "stability, wide": wide, "worst optimism": table["optimism"].max()})


def order_gain(folder, name, rows):
    """Under LightGBM, the first columns of optsel's order against those of a random forest's, on the first split."""
    X, y, is_quantity = load(folder, name)
    train, test, y_train, y_test = next(splits(X, y, is_quantity))
    codes = train.apply(lambda column: column.cat.codes if column.dtype == "category" else column)[:8000]
    forest = RandomForestRegressor(max_features=0.33) if is_quantity else RandomForestClassifier()
    theirs = X.columns[np.argsort(-forest.set_params(random_state=0).fit(codes, y_train[:8000]).feature_importances_)]
    ours, p = next(row["order"] for row in rows if row["table"] == name), X.shape[1]

    def under_lightgbm(columns):
        kind = lgb.LGBMRegressor if is_quantity else lgb.LGBMClassifier
        model = kind(min_child_samples=int(np.clip(len(train) // 15, 2, 20)), n_jobs=1, verbose=-1)
        return score(model.fit(train[columns], y_train), test[columns], y_test, is_quantity)

    budgets = [max(1, round(p**share if p > 100 else p * share)) for share in (0.25, 0.5, 0.75)]
    return np.mean([under_lightgbm(ours[:k]) - under_lightgbm(list(theirs[:k])) for k in budgets])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("--against", metavar="CHECKOUT", help="a folder that holds another release's optsel/")
    parser.add_argument("--orders", action="store_true", help="also set feature_order_ against a random forest's")
    parser.add_argument("--emit", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.emit:
        for row in (row for name in args.emit for row in search_rows(args.data, name)):
            print(json.dumps(row), flush=True)
        return
    folder = str(Path(args.data, "arena"))
    names = list(json.loads(Path(folder, "index.json").read_text()))
    checkouts = {"this": Path(__file__).resolve().parents[1]} | ({"other": args.against} if args.against else {})
    rows = {label: [] for label in checkouts}
    for name in names:  # In turns, so that both meet the same load on the machine.
        for label, checkout in checkouts.items():
            rows[label] += measured(checkout, folder, [name])
    tables = {label: by_table(own) for label, own in rows.items()}
    print(pd.concat(tables, axis=1).round(3).to_string())
    halves = {"tuned on": names[::2], "held back": names[1::2], "all": names}
    found = {(half, label): overall(own.loc[part]) for half, part in halves.items() for label, own in tables.items()}
    print(pd.DataFrame(found).round(4).to_string())
    if args.orders:
        gains = pd.Series({name: order_gain(folder, name, rows["this"]) for name in names})
        print({half: round(gains[part].mean(), 4) for half, part in halves.items()})


if __name__ == "__main__":
    main()
