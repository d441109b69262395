"""The default search beside its peers: `python -m studies.arena DATA [tuned | held]`. It needs catboost.

DATA/arena holds 33 public tables. Those at even places of its index were tuned on, and the others are reported apart.
Each peer is told how many columns optsel chose. All run on one core, in turns, so that they meet the same load.
"""

import argparse
import json
import multiprocessing
import time
import warnings
from itertools import combinations
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
import psutil
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch

CATBOOST_SECONDS = 40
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


def stopping_rows(X, y, is_quantity):
    return train_test_split(X, y, test_size=0.2, random_state=0, stratify=None if is_quantity else y)


def stopped_early(X, y, is_quantity):
    """LightGBM stopped early on a fifth of the rows, then refitted on all."""
    n_rows, n_columns = X.shape
    model = (lgb.LGBMRegressor if is_quantity else lgb.LGBMClassifier)(
        n_estimators=2000,
        learning_rate=0.05,
        min_child_samples=int(np.clip(n_rows // 15, 2, 20)),
        colsample_bytree=np.clip(100 / n_columns, 0.1, 0.8),
        max_bin=255 if n_columns < 500 else 63,
        n_jobs=1,
        verbose=-1,
    )
    fit, stop, y_fit, y_stop = stopping_rows(X, y, is_quantity)
    model.fit(fit, y_fit, eval_X=stop, eval_y=y_stop, callbacks=[lgb.early_stopping(50, verbose=False)])
    return model.set_params(n_estimators=max(1, model.best_iteration_)).fit(X, y)


def top_by_shap(train, test, y, y_test, is_quantity, size):
    started = time.process_time()
    values = stopped_early(train, y, is_quantity).predict(train.iloc[:500], pred_contrib=True)
    sizes = np.abs(values).mean(axis=0).reshape(-1, train.shape[1] + 1)[:, :-1].sum(axis=0)
    top = train.columns[np.argsort(-sizes)[:size]]
    model = stopped_early(train[top], y, is_quantity)
    return time.process_time() - started, score(model, test[top], y_test, is_quantity)


def select_features(train, test, y, y_test, is_quantity, size):
    """As CatBoost's tutorial calls it, in three steps by SHAP values, and stopped early to spare it time."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    levels = list(train.select_dtypes("category"))
    train, test = (part.assign(**{name: part[name].cat.codes for name in levels}) for part in (train, test))
    fit, stop, y_fit, y_stop = stopping_rows(train, y, is_quantity)
    started = time.process_time()
    model = (CatBoostRegressor if is_quantity else CatBoostClassifier)(
        cat_features=levels, early_stopping_rounds=50, thread_count=1, allow_writing_files=False, random_seed=0
    )
    if size < train.shape[1]:
        asked = {"features_for_select": range(train.shape[1]), "num_features_to_select": size, "steps": 3}
        model.select_features(fit, y_fit, eval_set=(stop, y_stop), logging_level="Silent", **asked)
    else:
        model.fit(fit, y_fit, eval_set=(stop, y_stop), logging_level="Silent")
    return time.process_time() - started, score(model, test, y_test, is_quantity)


def within_limit(peer, *arguments):
    """A peer that is stopped has no score, and its time counts as the processor time that it had used."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(peer, arguments).get(CATBOOST_SECONDS)
        except multiprocessing.TimeoutError:
            return sum(psutil.Process(multiprocessing.active_children()[0].pid).cpu_times()[:2]), np.nan


def table_rows(folder, name, with_peers=True):
    X, y, is_quantity = load(folder, name)
    for seed, (train, test, y_train, y_test) in enumerate(splits(X, y, is_quantity)):
        started = time.process_time()
        search = SubsetSearch(task="regression" if is_quantity else "classification").fit(train, y_train)
        seconds, columns = time.process_time() - started, list(search.get_feature_names_out())
        own = score(search, test, y_test, is_quantity)
        row = {"table": name, "shape": X.shape, "score": own, "columns": columns, "seconds": seconds}
        row["optimism"] = search.expected_score_ - own
        given = train, test, y_train, y_test, is_quantity, len(columns)
        timed = {"SHAP": top_by_shap(*given)} if with_peers else {}
        if with_peers and seed == 0:
            timed["CatBoost"] = within_limit(select_features, *given)
        for peer, (taken, scored) in timed.items():
            row |= {f"{peer} time": taken / seconds, f"{peer} score": scored - own}
        yield row


def stability(selections, n_columns):
    """Nogueira's measure, from the mean overlap of two selections."""
    if len(selections) < 2:
        return np.nan
    size = np.mean(list(map(len, selections)))
    differing = np.mean([len(set(a) ^ set(b)) for a, b in combinations(selections, 2)])
    return 1 - differing / (2 * size * (1 - size / n_columns))


def summary(rows):
    """One table's means. A peer's time is a multiple of optsel's, and its score is less optsel's."""
    own = pd.DataFrame(rows)
    sizes = {"columns": own["columns"].map(len).mean(), "stability": stability(own["columns"], rows[0]["shape"][1])}
    return pd.Series({**sizes, **own.select_dtypes("number").mean()})


def overall(summaries):
    """Means over tables, which are geometric for sizes and times."""
    table = pd.DataFrame(summaries)
    return table.mean().to_dict() | np.exp(np.log(table.filter(regex="columns|seconds|time")).mean()).to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("halves", nargs="*", choices=["tuned", "held"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    folder = Path(args.data, "arena")
    names = list(json.loads((folder / "index.json").read_text()))
    for half in args.halves or ["tuned", "held"]:
        found = {}
        for name in names[half == "held" :: 2]:
            found[name] = summary(list(table_rows(folder, name)))
            print(name, json.dumps(found[name].round(4).to_dict()), flush=True)
        print(half, overall(found.values()))


if __name__ == "__main__":
    main()
