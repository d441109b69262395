"""Mortality in intensive care: all 32,767 subsets of 15 columns against the default search.

python -m studies.intensive_care DATA

The exhaustive study is kept under .cache/, so an interrupted run goes on where it stopped.
"""

import argparse

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch, assess
from studies import tables
from studies.harness import print_table
from tests.support.processes import stopwatch

# Chosen beforehand, as what a clinician has at the bedside at baseline.
COLUMNS = [
    *("age", "sex", "num.co", "diabetes", "dementia", "ca"),
    *("scoma", "meanbp", "hrt", "resp", "temp"),
    *("wblc", "crea", "sod", "adlsc"),
]


def prepared(table):
    """One standardised number for each column. None of this looks at the outcome."""
    X = table.X[COLUMNS].assign(sex=table.X["sex"] == "male", ca=table.X["ca"] != "no").astype(float)
    X = X.fillna(X.median())
    return pd.DataFrame(((X - X.mean()) / X.std()).to_numpy(), columns=COLUMNS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    table = tables.load(parser.parse_args().data, "support2")
    X, y = prepared(table), table.y
    shared = {
        "estimator": LogisticRegression(solver="newton-cholesky"),
        "scoring": "accuracy+roc_auc",
        "balance": True,
        "cv": StratifiedShuffleSplit(1, test_size=0.3, random_state=0),
    }
    with threadpool_limits(1):
        every = SubsetSearch(sampler="exhaustive", storage=tables.CACHE / "intensive_care.log", **shared).fit(X, y)
        with stopwatch() as seconds:
            default = SubsetSearch(**shared).fit(X, y)
        best_of_default = SubsetSearch(select="best", **shared)
        assessments = {"smallest": assess(default, X, y), "best": assess(best_of_default, X, y)}

    scores, rows = every.landscape_.subsets()["score"], []
    for label, search in (("exhaustive", every), ("default", default)):
        for select in ("best", "smallest"):
            chosen = search.landscape_.chosen(select)
            rank = 1 + (scores > chosen["score"] + 1e-12).sum()
            rows.append(
                [
                    label,
                    len(search.landscape_.subsets()),
                    select,
                    f"{chosen['score']:.4f}",
                    rank,
                    ", ".join(chosen["columns"]),
                ]
            )
    print_table(["Search", "Trials", "Subset", "Accuracy + ROC AUC", "Rank", "Columns"], rows)
    print(f"The default search took {seconds[0]:.1f} s.")
    rows = [
        [
            select,
            f"{a.score_optimistic:.4f}",
            f"{a.score:.4f}",
            "{:.3f} to {:.3f}".format(*a.score_interval),
            f"{a.score_all:.4f}",
            f"{a.stability:.2f}",
        ]
        for select, a in assessments.items()
    ]
    print_table(
        ["Default search, selecting", "Its own score", "Assessed", "95% interval", "All 15 columns", "Stability"], rows
    )


if __name__ == "__main__":
    main()
