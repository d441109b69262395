"""Permutations, adjustment and competing events: `python -m studies.reviewer [--only PART ...]`."""

import argparse
import time
import warnings

import numpy as np

from optsel import SubsetSearch, assess
from optsel.models import learner_for
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.nested.procedures import SearchProcedure
from optsel.nested.runs import Runs
from optsel.store.storage import open_store
from studies.harness import print_table
from tests.support.reviewed import aalen_johansen, batched_markers, competing_cohort, null_table


def p_value(X, y, groups, count):
    """As `assess` finds it, without the outer folds, which have no part in it."""
    options = SubsetSearch().options()
    data = options.prepare(X, y, groups=groups)
    objective = Objective(learner_for(None).suited(data.target, data.n_rows * 4 // 5), Scoring(("r2",)))
    runs = Runs(SearchProcedure(options, None, data), open_store(None), "test", 1, None, True, False)
    return runs.against_chance(data, objective, count)


def null(args):
    rows = []
    for is_grouped in (False, True):
        seeds = range(1000 * is_grouped, 1000 * is_grouped + args.tables // 2)
        p, counts = np.array([p_value(*null_table(seed, is_grouped, n_columns=10), 19) for seed in seeds]).T
        shares = (f"{np.mean(p <= level):.0%}" for level in (0.05, 0.25))
        rows.append(["in 20 groups" if is_grouped else "independent", len(p), *shares, f"{counts.mean():.0f}"])
    print_table(["Null tables, 80 rows", "Tables", "p of 0.05 or less", "0.25 or less", "Shuffles of 19"], rows)


def cost(_):
    rng, rows = np.random.default_rng(0), []
    X = rng.normal(size=(100, 5000))
    for label, effect in (("strong", 2.0), ("weak", 1.1), ("none", 0.0)):
        y = rng.permutation(100) % 2
        own = X + effect * np.outer(y, np.arange(5000) < 3)
        started = time.process_time()
        SubsetSearch().fit(own, y)
        fitted = time.process_time()
        p, count = p_value(own, y, None, 99)
        seconds = fitted - started, time.process_time() - fitted
        rows.append(
            [label, f"{p:.2g}", count, *(f"{each:.1f}" for each in seconds), f"{seconds[1] / seconds[0] / 99:.2f}"]
        )
    print_table(["Signal in 100 × 5,000", "p", "Shuffles", "One fit, s", "The test, s", "Share of 99 fits"], rows)
    started = time.process_time()
    assess(SubsetSearch(), own, y)
    print(f"The rest of `assess` takes {time.process_time() - started:.0f} s.")


def batches(args):
    rows = []
    for kind, adjust_for in (("classes", ["batch"]), ("quantity", ["batch"]), ("classes", [])):
        found = []
        for seed in range(100, 120 if adjust_for else 105):
            X, y = batched_markers(seed, kind=kind)
            search = SubsetSearch(adjust_for=adjust_for).fit(X if adjust_for else X.drop(columns="batch"), y)
            found.append(set(search.get_feature_names_out()))
        right = sum("marker" in own and len(own) <= 3 for own in found)
        others = np.mean([len(own - {"marker"}) for own in found])
        rows.append([kind, bool(adjust_for), f"{right} of {len(found)}", f"{others:.1f}"])
    print_table(["Target", "Adjusted", "The marker, with at most two others", "Others chosen"], rows)


def incidence(_):
    rows, times = [], [1, 3, 5, 10]
    for seed in range(100, 105):
        X, y = competing_cohort(seed)
        search, truth = SubsetSearch(positive_class=1).fit(X, y), aalen_johansen(y, times)
        as_censored = 1 - search.best_estimator_.predict_survival(search.transform(X), times).mean(axis=0)
        found = search.predict_incidence(X, times).mean(axis=0)
        rows.append(
            [seed, *(f"{own[-1]:.3f}" for own in (truth, found, as_censored)), f"{np.abs(found - truth).max():.3f}"]
        )
    print_table(
        ["Seed", "Aalen-Johansen at 10", "optsel", "With deaths as censored", "Largest gap at four times"], rows
    )


def main():
    parts = {part.__name__: part for part in (null, cost, batches, incidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", type=int, default=200)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
