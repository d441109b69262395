"""The public benchmark tables: a folder of NAME.csv.gz files with an index.json."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit

CACHE = Path(__file__).parent.parent / ".cache"


@dataclass
class Benchmark:
    name: str
    task: str
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None

    def rows(self, index):
        groups = None if self.groups is None else self.groups[index]
        return Benchmark(self.name, self.task, self.X.iloc[index], self.y[index], groups)

    def split(self, seed):
        """Training rows, and the 30% of rows that selection never sees."""
        if self.groups is not None:
            splitter = GroupShuffleSplit
        else:
            splitter = ShuffleSplit if self.task == "regression" else StratifiedShuffleSplit
        train, test = next(splitter(1, test_size=0.3, random_state=seed).split(self.X, self.y, self.groups))
        return self.rows(train), self.rows(test)


def index(folder):
    return json.loads((Path(folder) / "index.json").read_text())


def load(folder, name):
    about = index(folder)[name]
    X = pd.read_csv(Path(folder) / f"{name}.csv.gz")
    y = X.pop(about["target"])
    task = about["task"]
    if task == "survival":
        y, task = X.pop(about["event"]), "binary"
    y = y.to_numpy(float) if task == "regression" else pd.factorize(y, sort=True)[0]
    groups = X.pop(about["groups"]).to_numpy() if about.get("groups") else None
    text = [column for column in X if not pd.api.types.is_numeric_dtype(X[column])]
    return Benchmark(name, task, X.astype(dict.fromkeys(text, "category")), y, groups)


@cache
def load_part(folder, name):
    """`small/pima` lies in a subfolder, and `ames:300` is a sample. A survival table gives its event as the target."""
    path, _, n_rows = name.partition(":")
    place, _, table = path.rpartition("/")
    whole = load(Path(folder) / place, table)
    return whole.rows(np.random.default_rng(0).permutation(len(whole.y))[: int(n_rows)]) if n_rows else whole


def cached(key, compute):
    """The JSON result of `compute()`, kept outside git because peers run for hours."""
    path = CACHE / f"{key}.json"
    if not path.exists():
        result = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(result)
    return json.loads(path.read_text())


def ten_true_columns(n_rows, n_columns, seed, is_binary=True, coarse=False):
    """The first ten columns matter: a pair, two curves, and lines down to a thousandth of the variance."""
    rng = np.random.default_rng(seed)
    X = (
        rng.integers(-3, 4, size=(n_rows, n_columns), dtype=np.int8) / 2
        if coarse
        else rng.normal(size=(n_rows, n_columns))
    )
    x = X.T
    strong = x[0] + 0.8 * x[1] + 0.6 * x[2] + np.sin(1.5 * x[3]) + x[4] * x[5]
    signal = strong + 0.3 * x[6] + 0.15 * x[7] + (np.abs(x[8]) - 0.8) / 6 + 0.07 * x[9]
    return X, (rng.logistic(size=n_rows) < signal).astype(int) if is_binary else signal + rng.normal(size=n_rows)
