"""An Optuna objective that chooses among model families. The marked lines add feature selection."""

import numpy as np
import optuna
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from optsel import FeatureSpace, FoldPruner, Landscape, SubsetSampler

X, y = load_diabetes(return_X_y=True, as_frame=True)
folds = list(KFold(5, shuffle=True, random_state=0).split(X))
space = FeatureSpace(X.columns, max_features=5)  # added


def objective(trial):
    if trial.suggest_categorical("family", ["ridge", "tree"]) == "ridge":
        model = Ridge(trial.suggest_float("alpha", 1e-3, 1, log=True))
    else:
        model = DecisionTreeRegressor(max_depth=trial.suggest_int("depth", 2, 6), random_state=0)
    chosen = X[space.suggest(trial)]  # added
    scores = []
    for fold, (train, test) in enumerate(folds):
        scores.append(model.fit(chosen.iloc[train], y[train]).score(chosen.iloc[test], y[test]))
        trial.report(scores[-1], fold)
        if trial.should_prune():
            raise optuna.TrialPruned
    return np.mean(scores)


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=SubsetSampler(seed=0), pruner=FoldPruner())  # changed
study.optimize(objective, n_trials=60)

print("Best:", study.best_params["family"], "on", ", ".join(space.columns_of(study.best_params)))
print(Landscape(study).front()[["size", "score", "columns"]])
