"""The plugin's sampler and pruner against Optuna's own, on one thread.

python -m studies.sampler_benchmark DATA [--only PART ...]

The stock samplers' results are cached under .cache/.
"""

import argparse
import time
import warnings

import numpy as np
import optuna
from optuna.pruners import MedianPruner, NopPruner
from optuna.samplers import NSGAIISampler, TPESampler
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from optsel import FeatureSpace, FoldPruner, SubsetSampler, SubsetSearch
from studies import tables
from studies.harness import machine, print_table
from tests.support.processes import stopwatch

PRICE = 0.002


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

    def mean_score(self, columns):
        return float(np.mean([self.score(columns, fold) for fold in range(5)]))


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
            return np.mean([best_after_each_fit(ridge, sampler(seed=s), MedianPruner(), 2000)[-1] for s in seeds])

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


def plugin_pruning(everything):
    ridges, rows = [RidgeFolds(table) for table in everything.values() if 30 <= table.X.shape[1] <= 100], []
    for n_trials in (100, 200):
        runs = [
            [
                best_after_each_fit(ridge, SubsetSampler(seed), pruner, n_trials=n_trials)
                for pruner in (FoldPruner(), NopPruner())
            ]
            for ridge in ridges
            for seed in range(10)
        ]
        share, gap = np.mean([[len(pruned) / len(whole), pruned[-1] - whole[-1]] for pruned, whole in runs], axis=0)
        rows.append([n_trials, f"{share:.2f}", f"{gap:+.4f}"])
    print_table(["Trials", "Share of fits", "Best value, pruned less unpruned"], rows)


def cost(_):
    """Milliseconds for each of the last 200 trials, with Optuna's own work and a trivial objective."""
    space, worth = FeatureSpace(range(60)), np.random.default_rng(0).normal(size=60)

    def plain(trial):
        return worth[space.suggest(trial)].sum()

    def with_folds(trial):
        scores = plain(trial) + np.random.default_rng(trial.number).normal(size=5)
        for fold, score in enumerate(scores):
            trial.report(score, fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        return scores.mean()

    kinds = {
        "one objective": plain,
        "folds and FoldPruner": with_folds,
        "a hyperparameter": lambda trial: plain(trial) - trial.suggest_float("x", -1, 1) ** 2,
        "two objectives": lambda trial: (plain(trial), -len(space.suggest(trial))),
    }

    def pace(sampler, kind, ends):
        directions = ["maximize"] * (2 if kind == "two objectives" else 1)
        study = optuna.create_study(directions=directions, sampler=sampler, pruner=FoldPruner())
        for start, end in zip([0, *ends], ends):
            study.optimize(kinds[kind], end - start - 200)
            with stopwatch(time.process_time) as seconds:
                study.optimize(kinds[kind], 200)
            yield f"{seconds[0] * 5:.1f}"

    rows = [[f"SubsetSampler, {kind}", *pace(SubsetSampler(0), kind, [1000, 10_000])] for kind in kinds]
    rows.append(["TPESampler, one objective", *pace(TPESampler(seed=0), "one objective", [1000]), ""])
    print_table(["Milliseconds a trial, 60 columns", "At 1,000 trials", "At 10,000"], rows)


def search_pruning(everything):
    """The fits of `SubsetSearch`'s trials, with its pruner against none."""
    rows = []
    for n_trials, seeds in (("auto", range(10)), (150, range(2))):
        runs = [
            [_searched(table, seed, pruner, n_trials) for pruner in (None, NopPruner())]
            for table in everything.values()
            if 30 <= table.X.shape[1] <= 100
            for seed in seeds
        ]
        pruned, whole = np.swapaxes(runs, 0, 1)
        share, (_, inner, outer) = np.mean(pruned[:, 0] / whole[:, 0]), np.mean(pruned - whole, axis=0)
        rows.append([n_trials, len(seeds), f"{share:.2f}", f"{inner:+.4f}", f"{outer:+.4f}"])
    print_table(
        ["Trials", "Seeds", "Share of fits", "Search score, pruned less unpruned", "Test score, likewise"], rows
    )


def _searched(table, seed, pruner, n_trials):
    train, test = table.split(seed)
    search = SubsetSearch(pruner=pruner, n_trials=n_trials, random_state=seed).fit(train.X, train.y, groups=False)
    tested = get_scorer(search.landscape_.metric)(search.best_estimator_, search.transform(test.X), test.y)
    return search.landscape_.subsets().filter(like="fold_").count().sum(), search.landscape_.chosen()["score"], tested


PARTS = {part.__name__: part for part in (samplers, cost, plugin_pruning, search_pruning)}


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
