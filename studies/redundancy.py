"""Relevance against redundancy: one greedy subset hides what the filter and the landscape show.

python -m studies.redundancy
"""

from collections import Counter
from functools import cache

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from optsel import SubsetSearch
from studies.harness import print_table
from tests.support import known_truth

CASE = known_truth.make("xor32", 0)


@cache
def accuracy(columns):
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    return cross_val_score(DecisionTreeClassifier(random_state=0), CASE.X[sorted(columns)], CASE.y, cv=folds).mean()


def backward(order):
    """Drop the column whose loss hurts least, the first in `order` on a tie, until any loss would hurt."""
    kept = frozenset(order)
    while len(kept) > 1:
        smaller = max((kept - {column} for column in order if column in kept), key=accuracy)
        if accuracy(smaller) < accuracy(kept):
            break
        kept = smaller
    return kept


def main():
    rng = np.random.default_rng(0)
    wins = Counter(backward(rng.permutation(CASE.X.columns).tolist()) for _ in range(200))
    rows = [[", ".join(sorted(subset)), count, f"{accuracy(subset):.2f}"] for subset, count in wins.most_common()]
    print_table(["Greedy backward selection ends at", "Of 200 column orders", "Accuracy"], rows)

    landscape = SubsetSearch().fit(CASE.X, CASE.y).landscape_
    rows = [
        [
            name,
            sum(n for subset, n in wins.items() if name in subset),
            row["relevance"],
            row["role"],
            ", ".join(row["stand_ins"]),
        ]
        for name, row in landscape.features().sort_index().iterrows()
    ]
    print_table(["Column", "Greedy wins", "Filter", "Role", "Stand-ins"], rows)
    print("Alternatives:", "; ".join(sorted(" and ".join(sorted(subset)) for subset in landscape.alternatives())))


if __name__ == "__main__":
    main()
