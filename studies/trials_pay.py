"""Objectives on which a trial replaces the ranking's pick, and what that gains: `python -m studies.trials_pay`."""

import warnings

import numpy as np
import pandas as pd
from optuna.distributions import IntDistribution
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch
from studies.harness import print_table

N_TRAINED, N_SEEDS = 1000, 10


def costs(X, rng):
    """A dear column has a cheap copy."""
    return X.assign(x1=X.x0 + 0.1 * X.x1), X.x0 + X.x2, {"costs": {"x0": 50}}


def cap(X, rng):
    """The best column alone is in no best pair."""
    return X.assign(x2=X.x0 + X.x1 + 0.7 * X.x2), X.x0 + X.x1, {"max_features": 2}


def interactions(X, rng):
    """A product's two factors beat a noisy copy of it, which every model ranks first."""
    product = X.x0 * X.x1
    return X.assign(x2=product + 0.8 * X.x2), product, {"max_features": 2}


def tuning(X, rng):
    """Under the estimator's own setting, a further column does not pay."""
    neighbours = {"n_neighbors": IntDistribution(1, 60, log=True)}
    y = X.x0 + 0.4 * X.x1 + 0.4 * X.x2 + rng.normal(size=len(X))
    return X, y, {"estimator": KNeighborsRegressor(1), "param_distributions": neighbours}


def outcome(make, seed):
    rng = np.random.default_rng(seed)
    X, y, params = make(pd.DataFrame(rng.normal(size=(N_TRAINED + 4000, 12))).add_prefix("x"), rng)
    y = y + 0.3 * rng.normal(size=len(y))
    search = SubsetSearch(**params, random_state=seed).fit(X[:N_TRAINED], y[:N_TRAINED])
    chosen = search.landscape_.chosen()
    pick = search.landscape_.subsets().query("state == 'complete'")
    pick = pick[pick["columns"] == pick["columns"].iloc[0]].sort_values("score").iloc[-1]

    def on_new_rows(trial):
        columns = list(trial["columns"])
        model = (
            clone(search.best_estimator_)
            .set_params(**trial.get("params", {}))
            .fit(X[columns][:N_TRAINED], y[:N_TRAINED])
        )
        return r2_score(y[N_TRAINED:], model.predict(X[columns][N_TRAINED:])), trial.get("cost", trial["size"])

    return not search.landscape_.is_pick, *on_new_rows(pick), *on_new_rows(chosen)


def main():
    warnings.simplefilter("ignore")
    rows = []
    with threadpool_limits(1):
        for make in (costs, cap, interactions, tuning):
            replaced, *found = np.mean([outcome(make, seed) for seed in range(N_SEEDS)], axis=0)
            cells = [f"{score:.3f} ({size:.1f})" for score, size in (found[:2], found[2:])]
            rows.append([make.__name__, make.__doc__, f"{replaced * N_SEEDS:.0f} of {N_SEEDS}", *cells])
    print_table(["Case", "Table", "Replaced", "The pick", "The choice"], rows)


if __name__ == "__main__":
    main()
