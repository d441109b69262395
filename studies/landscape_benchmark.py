"""Whether the landscape finds planted mechanisms, and whether assessment is honest.

python -m studies.landscape_benchmark [--only PART ...]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch, assess
from optsel.analysis.stability import nogueira
from studies.harness import print_table
from tests.support import known_truth, mechanisms


def _xor32(rng):
    case = known_truth.xor32(rng)
    return case.X, case.y, [{"A", "B"}, {"nA", "B"}, {"AnB", "AoB"}]


def alternatives():
    rows = []
    for name, make in ({"xor32": _xor32} | mechanisms.CASES).items():
        found_all = exact = 0
        for seed in range(100, 120):
            X, y, planted = make(np.random.default_rng(seed))
            found = set(SubsetSearch(random_state=seed).fit(X, y).landscape_.alternatives())
            found_all += found >= set(map(frozenset, planted))
            exact += found == set(map(frozenset, planted))
        rows.append([name, found_all, exact])
    print_table(["Case, 20 seeds", "All three found", "And nothing else"], rows)


def null():
    cases = (known_truth.make("null_wide", seed) for seed in range(50))
    searches = [SubsetSearch().fit(case.X, case.y) for case in cases]
    results = [search.assessment_ for search in searches]
    row = [
        f"{np.mean([result.score for result in results]):.3f}",
        f"{np.mean([search.landscape_.chosen()['score'] for search in searches]):.3f}",
        sum(result.summary().startswith("Nothing was found") for result in results),
        sum(low <= 0.5 <= high for low, high in (result.score_interval for result in results)),
    ]
    print_table(
        ["Held-out AUC, 50 null tables", "The search's own", "Says nothing was found", "Interval holds 0.5"], [row]
    )


def _draw(rng, n_rows, metric):
    X = pd.DataFrame(rng.normal(size=(n_rows, 30))).add_prefix("c")
    signal = X.iloc[:, :6] @ np.geomspace(1.2, 0.2, 6)
    return X, signal + 1.5 * rng.normal(size=n_rows) if metric == "r2" else rng.logistic(size=n_rows) < signal


def nogueira_interval(Z):
    """The asymptotic 95% interval of Nogueira's measure."""
    stability, frequencies, shares = nogueira(Z), Z.mean(axis=0), Z.mean(axis=1)
    share = shares.mean()
    overlap_beyond_chance = Z @ frequencies / Z.shape[1] - shares * share
    # Added, as differentiating the estimator gives; some published code subtracts it.
    size_term = stability / 2 * (2 * shares * share - shares - share + 1)
    influence = (overlap_beyond_chance + size_term) / (share * (1 - share))
    margin = 1.96 * np.sqrt(4 * influence.var() / len(Z))
    return stability - margin, stability + margin


def coverage(repeats=200):
    """The true stability is that between independent tables of the training sets' size."""
    rows, rng = [], np.random.default_rng(0)
    for metric, n_rows in (("roc_auc", 60), ("roc_auc", 300), ("r2", 60), ("r2", 300)):
        model = LinearRegression() if metric == "r2" else LogisticRegression()
        selector = SelectKBest(f_regression if metric == "r2" else f_classif, k=4)
        future = _draw(rng, 5000, metric)
        independent = [selector.fit(*_draw(rng, n_rows * 4 // 5, metric)).get_support() for _ in range(repeats)]
        true_stability, hits = nogueira(np.array(independent)), []
        for _ in range(repeats):
            X, y = _draw(rng, n_rows, metric)
            result = assess(selector, X, y, estimator=model, scoring=metric, cv=5)
            truth = get_scorer(metric)(make_pipeline(selector, model).fit(X, y), *future)
            low, high = nogueira_interval(np.array([X.columns.isin(chosen) for chosen in result.selections]))
            hits.append([result.score_interval[0] <= truth <= result.score_interval[1], low <= true_stability <= high])
        rows.append([metric, n_rows, repeats, *(f"{share:.0%}" for share in np.mean(hits, axis=0))])
    print_table(["Metric", "Rows", "Tables", "Score interval covers", "Nogueira's would cover"], rows)


def gain():
    """What the selection adds to the `always` columns, where three markers do and where none does."""
    rows = []
    for name, n_tables in (("adjusted", 20), ("null_adjusted", 100)):
        cases = (known_truth.make(name, seed) for seed in range(n_tables))
        results = [SubsetSearch(always=case.given).fit(case.X, case.y).assessment_ for case in cases]
        above = sum(result.gain_interval[0] > 0 for result in results)
        rows.append([name, n_tables, f"{np.mean([result.gain for result in results]):+.3f}", above])
    print_table(["Case", "Tables", "Mean gain in ROC AUC", "The interval lies above 0"], rows)


PARTS = {part.__name__: part for part in (alternatives, null, coverage, gain)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    with threadpool_limits(1):
        for name in parser.parse_args().only:
            PARTS[name]()


if __name__ == "__main__":
    main()
