"""A search as one step of a pipeline that GridSearchCV or OptunaSearchCV tunes."""

from optuna.distributions import FloatDistribution, IntDistribution
from optuna_integration import OptunaSearchCV
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from optsel import SubsetSearch

X, y = load_diabetes(return_X_y=True, as_frame=True)
pipeline = Pipeline([("select", SubsetSearch(n_trials=8, cv=3)), ("model", Ridge(alpha=0.1))])

grid = GridSearchCV(pipeline, {"select__max_features": [1, 4]}, cv=2).fit(X, y)
print("Grid search:", grid.best_params_)

distributions = {"select__max_features": IntDistribution(2, 6), "model__alpha": FloatDistribution(0.01, 1, log=True)}
tuned = OptunaSearchCV(pipeline, distributions, n_trials=3, cv=2, random_state=0).fit(X, y)
print("Optuna search:", ", ".join(tuned.best_estimator_["select"].get_feature_names_out()))
