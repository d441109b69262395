"""The search against other samplers and other wrappers, on one thread.

python -m studies.search_benchmark DATA [--only PART ...]

Needs the `studies` extra. Peers' results are cached under .cache/; the first run takes about two hours.
"""

import argparse
import time
import warnings

import numpy as np
import optuna
from optuna.samplers import NSGAIISampler, TPESampler
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from optsel import FeatureSpace, FoldPruner, SubsetSampler, SubsetSearch
from studies import tables
from studies import wrapper_peers as peers
from studies.harness import geometric_mean, machine, print_table
from tests.support.processes import stopwatch

PRICE = 0.002
# How many splits a peer runs where that is fewer than all. Each comparison is on the splits that the peer ran.
_SLOW = {"madelon": 0, "srbct": 0, "colon": 0, "satellite": 0}
_LARGE = ("spambase", "support2", "ames", "parkinsons_telemonitoring", "credit_default")
THINNED = {
    peers.rfecv: {"colon": 10, "srbct": 4, "madelon": 2, "satellite": 2},
    peers.forward6: _SLOW
    | dict.fromkeys(_LARGE, 2)
    | {"heart": 10, "sonar": 10, "tecator": 10, "colon": 1, "satellite": 1},
    peers.floating6: _SLOW | dict.fromkeys(_LARGE, 0) | {"heart": 1, "sonar": 1, "tecator": 1, "support2": 1},
    peers.genetic6: _SLOW | dict.fromkeys(_LARGE, 0) | {"heart": 0, "sonar": 1, "tecator": 0},
}


def ours(**params):
    def select(train):
        return SubsetSearch(**params).fit(train.X, train.y, groups=train.groups).get_feature_names_out().tolist()

    return select


def means(results):
    return {
        "score": np.mean([result["score"] for result in results]),
        "columns": np.mean([len(result["columns"]) for result in results]),
        "seconds": np.mean([result["seconds"] for result in results]),
    }


def compare(peer, own, everything):
    """By table: all columns, the peer and optsel, on the same splits."""
    found = {}
    for name, table in everything.items():
        if splits := range(THINNED.get(peer, {}).get(name, table.n_splits)):
            full, theirs = (
                means([peers.peer_result(method, table, s) for s in splits]) for method in (peers.all_columns, peer)
            )
            found[name] = len(splits), full, theirs, means(own[name][: len(splits)])
    return found


def report(label, found, everything, by_table):
    def cells(result):
        return f"{result['score']:.3f}", f"{result['columns']:.1f}", f"{result['seconds']:.1f}"

    if by_table:
        rows = [
            [name, n, f"{full['score']:.3f}", *cells(theirs), *cells(own)]
            for name, (n, full, theirs, own) in found.items()
        ]
        print_table(["Table", "Splits", "All columns", label, "columns", "s", "optsel", "columns", "s"], rows)
    narrow = [name for name in found if everything[name].X.shape[1] <= 100]
    scopes = {"all": list(found), "up to 100 columns": narrow}
    # R² by subject on parkinsons swings by whole units, and would decide any mean that it is in.
    scopes |= {
        f"{scope}, no groups": [n for n in names if everything[n].groups is None] for scope, names in scopes.items()
    }
    for scope, names in scopes.items():
        if scope != next(first for first, same in scopes.items() if same == names):
            continue
        full, theirs, own = ([found[name][i] for name in names] for i in (1, 2, 3))
        losses = [np.mean([a["score"] - b["score"] for a, b in zip(each, full)]) for each in (theirs, own)]
        ratios = [geometric_mean(a[key] / b[key] for a, b in zip(own, theirs)) for key in ("columns", "seconds")]
        yield [label, f"{scope} ({len(names)})", *(f"{loss:+.4f}" for loss in losses), *(f"{r:.3f}" for r in ratios)]


def wrappers(everything, params, rivals):
    own = {name: [peers.measure(ours(**params), t, s) for s in range(t.n_splits)] for name, t in everything.items()}
    rows = []
    for position, (label, peer) in enumerate(rivals.items()):
        rows += report(label, compare(peer, own, everything), everything, by_table=position < 2)
    print_table(
        ["Peer", "Tables", "Peer less all columns", "optsel less all columns", "Columns ratio", "Time ratio"], rows
    )


def defaults(everything):
    wrappers(everything, {}, {"RFECV": peers.rfecv})


def six(everything):
    rivals = {"RFE": peers.rfe6, "Forward": peers.forward6, "Floating": peers.floating6, "Genetic": peers.genetic6}
    wrappers(everything, {"max_features": 6}, rivals)


class RidgeFolds:
    """Five-fold ridge R² from cached cross-products. Classes are regressed on as indicators."""

    def __init__(self, table):
        X = table.X.apply(lambda column: column.cat.codes if column.dtype == "category" else column).astype(float)
        X = X.fillna(X.median()).to_numpy()
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        Y = np.eye(table.y.max() + 1)[table.y] if table.task == "multiclass" else table.y[:, None].astype(float)
        self.n_columns, self._folds = X.shape[1], []
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            A, B, a, b = (M[rows] - M[train].mean(axis=0) for M in (X, Y) for rows in (train, test))
            self._folds.append(
                (A.T @ A + np.eye(X.shape[1]), A.T @ a, B.T @ B, B.T @ b, (b**2).sum(), len(b) * b.var(axis=0).sum())
            )
        # One fit, firmly shrunk so that correlated columns do not cancel.
        self.prior = np.abs(np.linalg.solve(X.T @ X + 0.1 * len(X) * np.eye(X.shape[1]), X.T @ Y)).sum(axis=1)

    def score(self, columns, fold):
        gram, moment, test_gram, test_moment, total, spread = self._folds[fold]
        block = np.ix_(columns, columns)
        weights = np.linalg.solve(gram[block], moment[columns])
        return 1 - (total - (weights * (2 * test_moment[columns] - test_gram[block] @ weights)).sum()) / spread


def best_after_each_fit(ridge, sampler, pruner, n_fits=10**9, n_trials=None):
    space, curve = FeatureSpace(range(ridge.n_columns)), [-np.inf]

    def objective(trial):
        columns, scores = space.suggest(trial), []
        for fold in range(5):
            scores.append(ridge.score(columns, fold))
            curve.append(curve[-1])
            trial.report(scores[-1], fold)
            if fold < 4 and trial.should_prune():
                raise optuna.TrialPruned
        value = np.mean(scores) - PRICE * len(columns)
        curve[-1] = max(curve[-1], value)
        return value

    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    study.optimize(objective, n_trials, callbacks=[lambda study, _: len(curve) > n_fits and study.stop()])
    return curve[1 : n_fits + 1]


def samplers(everything):
    rows, seeds = [], range(3)
    for name, table in everything.items():
        if not 30 <= table.X.shape[1] <= 100:
            continue
        ridge = RidgeFolds(table)

        def stock(sampler, ridge=ridge):
            return np.mean(
                [best_after_each_fit(ridge, sampler(seed=s), optuna.pruners.NopPruner(), 2000)[-1] for s in seeds]
            )

        rivals = [
            tables.cached(f"samplers/{s.__name__}/{name}", lambda s=s: stock(s)) for s in (TPESampler, NSGAIISampler)
        ]
        row = [name, *(f"{value:.3f}" for value in rivals)]
        for prior, spent, allowed in ((ridge.prior, 1, 200), (None, 0, 500)):
            curve = np.mean(
                [best_after_each_fit(ridge, SubsetSampler(s, prior=prior), FoldPruner(), 800) for s in range(10)],
                axis=0,
            )
            reached = np.flatnonzero(curve >= max(rivals))
            row += [f"{curve[allowed - spent - 1]:.3f}", reached[0] + 1 + spent if len(reached) else "over 800"]
        rows.append(row)
    header = ["Table", "TPE, 2,000 fits", "NSGA-II, 2,000 fits", "With a prior, 200 fits", "Fits to match"]
    print_table([*header, "No prior, 500 fits", "Fits to match"], rows)


def pruning(everything):
    rows = []
    for name, table in everything.items():
        totals = []
        for pruner in (None, optuna.pruners.NopPruner()):
            runs = []
            for seed in range(5 if table.n_splits == 20 else 1):
                train, test = table.split(seed)
                search = SubsetSearch(pruner=pruner).fit(train.X, train.y, groups=train.groups)
                fits = search.landscape_.subsets().filter(like="fold_").count().sum()
                held_out = peers.held_out_score(train, test, search.get_feature_names_out().tolist())
                runs.append([fits, search.landscape_.chosen()["rescored"], held_out])
            totals.append(np.mean(runs, axis=0))
        rows.append([name, totals[0][0] / totals[1][0], *(totals[0] - totals[1])[1:]])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    cells = [[name, f"{fits:.2f}", f"{inner:+.4f}", f"{outer:+.4f}"] for name, fits, inner, outer in rows]
    print_table(["Table", "Share of fits", "Search score, pruned less unpruned", "Test score, likewise"], cells)


def plugin_pruning(everything):
    ridges, rows = [RidgeFolds(table) for table in everything.values() if 30 <= table.X.shape[1] <= 100], []
    for n_trials in (100, 200):
        runs = [
            [
                best_after_each_fit(ridge, SubsetSampler(seed), pruner, n_trials=n_trials)
                for pruner in (FoldPruner(), optuna.pruners.NopPruner())
            ]
            for ridge in ridges
            for seed in range(10)
        ]
        share, gap = np.mean([[len(pruned) / len(whole), pruned[-1] - whole[-1]] for pruned, whole in runs], axis=0)
        rows.append([n_trials, f"{share:.2f}", f"{gap:+.4f}"])
    print_table(["Trials", "Share of fits", "Best value, pruned less unpruned"], rows)


def heart(everything):
    """Every search scores the same folds with the same model seed, so only the sampler's seed varies."""
    table = everything["heart"]
    shared = {"cv": StratifiedKFold(5, shuffle=True, random_state=0), "relevance": None}
    every = SubsetSearch(sampler="exhaustive", **shared).fit(table.X, table.y).landscape_.subsets()["score"]
    rows = []
    for label, simplify in (("`SubsetSampler()`", 0.2), ("as `SubsetSearch` sets it", 0.85)):
        searches = (
            SubsetSearch(sampler=SubsetSampler(s, simplify=simplify), n_trials=150, **shared) for s in range(15)
        )
        ranks = [1 + (every > search.fit(table.X, table.y).study_.best_value + 1e-12).sum() for search in searches]
        rows.append([label, np.median(ranks), max(ranks)])
    print_table([f"heart, {len(every):,} subsets", "Median rank after 150 trials, 15 seeds", "Worst"], rows)


def cost(_):
    space, worth = FeatureSpace(range(60)), np.random.default_rng(0).normal(size=60)

    def objective(trial):
        return worth[space.suggest(trial)].sum()

    rows = []
    for sampler in (SubsetSampler(0), TPESampler(seed=0)):
        study = optuna.create_study(direction="maximize", sampler=sampler)
        with stopwatch(time.process_time) as seconds:
            study.optimize(objective, 1000)
        rows.append([type(sampler).__name__, f"{seconds[0]:.1f}"])
    print_table(["1,000 trials at 60 columns", "Seconds"], rows)


PARTS = {part.__name__: part for part in (samplers, cost, heart, pruning, plugin_pruning, defaults, six)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers warn on every fit.
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    everything = {name: tables.load(args.data, name) for name in tables.index(args.data)}
    print(machine())
    with threadpool_limits(1):
        for name in args.only:
            PARTS[name](everything)


if __name__ == "__main__":
    main()
