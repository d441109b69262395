"""Whether the examination names true stand-ins: `python -m studies.stand_ins DATA [--tables NAME ...]`."""

import argparse
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from threadpoolctl import threadpool_limits

from optsel import StructureWarning, SubsetSearch
from studies import tables
from studies.harness import print_table

TALL = ("support2", "spambase", "satellite", "ames", "credit_default", "madelon")
SMALL = (
    "heart",
    "sonar",
    "tecator",
    "colon",
    *(f"small/{name}" for name in ("wdbc", "diabetes", "hitters", "pima", "college")),
)
SIZES = ("radius", "perimeter", "area")


def loss(model, train, test, columns):
    """Squared error on test rows, as a share of the target's variance."""
    model = clone(model).fit(train.X[columns], train.y)
    if train.task == "regression":
        return np.square(test.y - model.predict(test.X[columns])).mean() / test.y.var()
    truth = test.y[:, None] == model.classes_
    return np.square(truth - model.predict_proba(test.X[columns])).mean(axis=0).sum() / truth.var(axis=0).sum()


def natural(search, train, test):
    chosen = search.landscape_.features().query("selected")
    counts = Counter(chosen["role"]) + Counter(chosen=len(chosen), trials=len(search.study_.trials))
    before = loss(search.best_estimator_, train, test, list(chosen.index))
    for column, stand_ins in chosen["stand_ins"].items():
        for other in stand_ins:
            after = loss(
                search.best_estimator_, train, test, [other if name == column else name for name in chosen.index]
            )
            counts.update(claimed=1, cheap=int(after - before < 0.01))
    return counts


def planted(search, train, seed):
    """A twin of each of the three strongest numeric columns. One counts where it or its original is chosen."""
    strongest = search.landscape_.features().query("selected").sort_values("effect", ascending=False).index
    originals, rng = list(train.X[strongest].select_dtypes("number"))[:3], np.random.default_rng(seed)
    twins = {
        f"twin of {c}": np.exp(2 * (train.X[c].rank(pct=True) + 0.03 * rng.normal(size=len(train.y))))
        for c in originals
    }
    features = SubsetSearch(random_state=seed).fit(train.X.join(pd.DataFrame(twins)), train.y).landscape_.features()
    counts = Counter()
    for pair in zip(originals, twins):
        if len(chosen := features.loc[list(pair)].query("selected")):
            is_named = len(chosen) == 1 and bool(set(pair) & set(chosen["stand_ins"].iloc[0]))
            wrong = int((chosen["role"] == "indispensable").any())
            counts.update(twins=1, named=int(is_named), both=int(len(chosen) == 2), wrong=wrong)
    return counts


def row(name, counts):
    def share(part, whole):
        return f"{part} of {counts[whole]}"

    decided = counts["replaceable"] + counts["needed"] + counts["indispensable"]
    twins = [share(counts["named"], "twins"), counts["both"], counts["wrong"]]
    return [name, share(decided, "chosen"), counts["not examined"], share(counts["cheap"], "claimed"), *twins]


def demo(seed):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    rng = np.random.default_rng(0)
    X = X.join(pd.DataFrame({f"noise {i + 1}": rng.permutation(X.iloc[:, i]) for i in range(20)}))
    chosen = SubsetSearch(random_state=seed).fit(X, y).landscape_.features().query("selected")["stand_ins"]
    return any(
        name.endswith(SIZES) and any(other.endswith(SIZES) for other in others) for name, others in chosen.items()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("--tables", nargs="+", default=[*SMALL, *TALL])
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    args = parser.parse_args()
    warnings.simplefilter("ignore", StructureWarning)
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    found = {name: Counter() for name in args.tables}
    with threadpool_limits(1):
        for name, seed in ((name, seed) for name in args.tables for seed in args.seeds):
            train, test = tables.load_part(args.data, name).split(seed)
            search = SubsetSearch(random_state=seed).fit(train.X, train.y)
            found[name] += natural(search, train, test) + planted(search, train, seed)
        n_demos = sum(map(demo, range(10)))
    for total, names in (("small tables", SMALL), ("tall tables", TALL)):
        found[f"**{total}**"] = sum((found.get(name, Counter()) for name in names), Counter())
    header = ["Table", "Stand-in or clear loss", "Not examined", "Swaps that cost under 1%", "Twins named"]
    print_table([*header, "Both chosen", "Called indispensable"], [row(*item) for item in found.items() if item[1]])
    print(f"On the demo's table, a radius, perimeter or area stands in for another on {n_demos} of 10 seeds.")


if __name__ == "__main__":
    main()
