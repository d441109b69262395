"""optsel on tables with published results: `python -m studies.anchors DATA`."""

import argparse
import time

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch
from studies import tables
from studies.harness import print_table


def off_ring(points):
    return abs(np.hypot(points[:, 0], points[:, 1]) - 0.35)


# Passemiers et al., "How good neural networks interpretation methods really are?": the number of true columns, and
# the class of points that are uniform around 0. Their widths make the classes equally large.
SHAPES = {
    "xor": (2, lambda points: points[:, 0] * points[:, 1] <= 0),
    "ring": (2, lambda points: off_ring(points) <= 0.1151),
    "ring and xor": (4, lambda points: (off_ring(points) <= 0.0704) | (points[:, 2] * points[:, 3] <= -0.0337)),
}


def madelon(folder, seeds):
    """Its own split: the last 600 rows are the test."""
    table, rows = tables.load(folder, "madelon"), []
    for seed in seeds:
        search = SubsetSearch(random_state=seed).fit(table.X[:-600], table.y[:-600])
        score = roc_auc_score(table.y[-600:], search.predict_proba(table.X[-600:])[:, 1])
        rows.append([seed, search.support_.sum(), f"{score:.3f}", f"{search.expected_score_:.3f}"])
    print_table(["Seed", "Columns", "ROC AUC", "`expected_score_`"], rows)


def hidden_shape(name, seed):
    """The paper's measure is the share of the true columns among as many first ones of an order."""
    (n_true, class_of), rng = SHAPES[name], np.random.default_rng(seed)
    X, true = rng.uniform(size=(1000, 2048)), rng.choice(2048, n_true, replace=False)
    started = time.process_time()
    search = SubsetSearch().fit(X, class_of(X[:, true] - 0.5))
    first = np.isin([f"x{j}" for j in true], search.feature_order_[:n_true])
    kept = search.relevance_.support_[true].mean(), search.support_[true].mean(), search.support_.sum()
    return first.mean(), *kept, time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    threadpool_limits(1)
    seeds = range(args.seeds)
    madelon(args.data, seeds)
    rows = [[name, *np.mean([hidden_shape(name, seed) for seed in seeds], axis=0).round(2)] for name in SHAPES]
    print_table(["Table", "Share first in the order", "Confirmed", "Chosen", "Columns chosen", "Seconds"], rows)


if __name__ == "__main__":
    main()
