"""The plugin inside the kinds of study that AutoML users run, against Optuna's own samplers, on one thread.

python -m studies.automl_benchmark DATA [--only PART ...] [--seeds FIRST LAST]

The stock samplers' results are cached under .cache/.
"""

import argparse
import warnings
from functools import partial

import lightgbm
import numpy as np
import optuna
from optuna.pruners import MedianPruner
from optuna.samplers import NSGAIISampler, TPESampler
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from optsel import FeatureSpace, SubsetSampler
from optsel.targets.metrics import area
from studies import tables
from studies.harness import machine, print_table
from studies.sampler_benchmark import PRICE, RidgeFolds, best_after_each_fit

JOINT_ROWS, ROUNDS, BUDGET_SHARE = 600, 25, 0.3


class Boosting:
    """Three-fold ROC AUC or R² of LightGBM on a sample of the training rows, and its score on the test rows."""

    def __init__(self, table, seed):
        train, test = table.split(seed)
        train = train.rows(np.arange(min(len(train.y), JOINT_ROWS)))
        self.task, self.y, self.test_y = table.task, train.y, test.y
        self.X, self.test_X = (
            part.X.apply(lambda c: c.cat.codes if c.dtype == "category" else c).to_numpy(float)
            for part in (train, test)
        )
        self.folds = list(KFold(3, shuffle=True, random_state=seed).split(self.X))
        self.fixed = {"objective": table.task, "verbose": -1, "num_threads": 1, "max_bin": 31, "force_col_wise": True}
        self.fixed |= {"num_class": int(table.y.max()) + 1} if table.task == "multiclass" else {}

    def _fit(self, X, y, params):
        return lightgbm.train(self.fixed | params, lightgbm.Dataset(X, y), ROUNDS, keep_training_booster=True)

    def _score(self, y, predicted):
        if self.task == "regression":
            return r2_score(y, predicted)
        by_class = enumerate(predicted.T) if self.task == "multiclass" else [(1, predicted)]
        return float(np.mean([area(y == label, scores, None) for label, scores in by_class]))

    def prior(self):
        return self._fit(self.X, self.y, {"feature_fraction": 0.5}).feature_importance("gain")

    def cross_validated(self, columns, params):
        X, y = self.X[:, columns], self.y
        return np.mean([self._score(y[b], self._fit(X[a], y[a], params).predict(X[b])) for a, b in self.folds])

    def tested(self, columns, params):
        return self._score(self.test_y, self._fit(self.X[:, columns], self.y, params).predict(self.test_X[:, columns]))


def suggest_settings(trial):
    return {
        "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.5, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 2, 16, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 50, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1.0),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-3, 30, log=True),
    }


def joint_run(table, price, make_sampler, n_trials, seed):
    """The best value, and that trial's test score and size."""
    boosting, space = Boosting(table, seed), FeatureSpace(range(table.X.shape[1]))

    def objective(trial):
        columns = space.suggest(trial)
        return boosting.cross_validated(columns, suggest_settings(trial)) - price * len(columns)

    study = optuna.create_study(direction="maximize", sampler=make_sampler(seed, boosting))
    study.optimize(objective, n_trials)
    columns = space.columns_of(study.best_params)
    return [study.best_value, boosting.tested(columns, suggest_settings(study.best_trial)), len(columns)]


def constrained_run(ridge, make_sampler, n_trials, seed):
    """The best feasible value, and the share of feasible trials."""
    space, costs = FeatureSpace(range(ridge.n_columns)), np.random.default_rng(seed).uniform(1, 10, ridge.n_columns)

    def objective(trial):
        columns = space.suggest(trial)
        trial.set_constraint("cost", costs[columns].sum() - BUDGET_SHARE * costs.sum())
        return ridge.mean_score(columns)

    study = optuna.create_study(direction="maximize", sampler=make_sampler(seed, ridge))
    study.optimize(objective, n_trials)
    feasible = [trial.value for trial in study.trials if trial.constraints["cost"] <= 0]
    return [max(feasible, default=0.0), len(feasible) / n_trials]


def front_run(ridge, make_sampler, n_trials, seed):
    """The hypervolume from R² 0 and one more than all columns, with sizes as a share of all."""
    space = FeatureSpace(range(ridge.n_columns))

    def objective(trial):
        columns = space.suggest(trial)
        return ridge.mean_score(columns), len(columns)

    study = optuna.create_study(directions=["maximize", "minimize"], sampler=make_sampler(seed, ridge))
    study.optimize(objective, n_trials)
    best = np.zeros(ridge.n_columns)
    for score, size in (trial.values for trial in study.trials):
        best[int(size) - 1] = max(best[int(size) - 1], score)
    return [np.maximum.accumulate(best).mean()]


def median_run(ridge, make_sampler, n_trials, seed):
    return [best_after_each_fit(ridge, make_sampler(seed, ridge), MedianPruner(), n_trials=n_trials)[-1]]


def stock(sampler):
    return lambda seed, _: sampler(seed=seed)


def plain(seed, _):
    return SubsetSampler(seed)


def with_prior(seed, model):
    return SubsetSampler(seed, prior=model.prior() if callable(model.prior) else model.prior)


def compare(part, runs, seeds, fields, peer, n_peer, n_ours, ours=(plain, with_prior)):
    """`runs` maps a table's name to a function of a sampler's maker, the trials and a seed."""
    labels = {plain: f"no prior, {n_ours}", with_prior: f"with a prior, {n_ours}"}
    rows = []
    for name, run in runs.items():
        theirs = [
            tables.cached(f"automl/{part}/{name}/{seed}", partial(run, stock(peer), n_peer, seed)) for seed in seeds
        ]
        results = [theirs, *([run(make, n_ours, seed) for seed in seeds] for make in ours)]
        rows.append([name, *(" / ".join(f"{mean:.4g}" for mean in np.mean(found, axis=0)) for found in results)])
    print(f"{part}: {' / '.join(fields)}")
    print_table(["Table", f"{peer.__name__.removesuffix('Sampler')}, {n_peer}", *map(labels.get, ours)], rows)


def _on_ridges(run, chosen):
    return {name: partial(run, RidgeFolds(table)) for name, table in chosen.items()}


def joint(chosen, seeds, price=0.0, **options):
    runs = {name: partial(joint_run, table, price) for name, table in chosen.items()}
    compare(f"joint-{price}", runs, seeds, ["best value", "test score", "columns"], TPESampler, 300, 60, **options)


def joint_priced(chosen, seeds, **options):
    joint(chosen, seeds, PRICE, **options)


def constrained(chosen, seeds, **options):
    runs, fields = _on_ridges(constrained_run, chosen), ["best feasible value", "share feasible"]
    compare("constrained", runs, seeds, fields, TPESampler, 200, 50, **options)


def front(chosen, seeds, **options):
    compare("front", _on_ridges(front_run, chosen), seeds, ["hypervolume"], NSGAIISampler, 400, 80, **options)


def median(chosen, seeds, ours=(plain,)):
    compare("median", _on_ridges(median_run, chosen), seeds, ["best value"], TPESampler, 200, 50, ours)


PARTS = {part.__name__: part for part in (constrained, front, median, joint, joint_priced)}


def load_chosen(folder):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    names = [name for name, about in tables.index(folder).items() if 30 <= about["features"] <= 100]
    return {name: tables.load(folder, name) for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 9])
    args = parser.parse_args()
    chosen = load_chosen(args.data)
    print(machine())
    with threadpool_limits(1):
        for name in args.only:
            PARTS[name](chosen, range(args.seeds[0], args.seeds[1] + 1))


if __name__ == "__main__":
    main()
