"""The estimators and metrics that users bring, through the filter, the search and the assessment."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from optuna.distributions import CategoricalDistribution
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from optsel import RelevanceFilter, SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.models.fitting import stopping_fold
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.parallel.portable import PortableTask

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 5)), columns=["n0", "up", "n1", "down", "n2"]).assign(
    ward=RNG.integers(3, size=300)
)
AMOUNT = X.up - X.down + 2 * (X.ward == 1) + 0.3 * RNG.normal(size=300)
STATE = np.where(AMOUNT > 0.7, "ill", "well")
SIGNS = [0, 1, 0, -1, 0, 0]
SMALL = {"n_estimators": 25, "learning_rate": 0.3, "n_jobs": 1}


def xgboost(kind, **params):
    return getattr(pytest.importorskip("xgboost"), f"XGB{kind}")(**SMALL, max_depth=3, **params)


def catboost(kind, **params):
    return getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")(
        iterations=20, depth=3, learning_rate=0.5, **params
    )


def histogram(**params):
    return HistGradientBoostingRegressor(max_iter=15, learning_rate=0.4, max_depth=3, **params)


MODELS = {
    "LightGBM, stopping": lambda: LGBMClassifier(**SMALL, early_stopping_rounds=3, class_weight={"ill": 2, "well": 1}),
    "LightGBM, constrained": lambda: LGBMRegressor(
        **SMALL, monotone_constraints=SIGNS, interaction_constraints=[[0, 1], [2, 3, 4], [5]]
    ),
    "a pipeline, stopping": lambda: make_pipeline(
        StandardScaler(), LGBMRegressor(**SMALL, early_stopping_round=3, monotone_constraints=SIGNS)
    ),
    "XGBoost, stopping": lambda: xgboost("Classifier", early_stopping_rounds=3),
    "XGBoost, by name": lambda: xgboost(
        "Regressor", monotone_constraints={"up": 1, "down": -1}, interaction_constraints=[["up", "ward"], ["down"]]
    ),
    "XGBoost, as text": lambda: xgboost("Regressor", monotone_constraints=str(tuple(SIGNS))),
    "CatBoost, stopping": lambda: catboost("Classifier", cat_features=np.array([5]), early_stopping_rounds=3),
    "CatBoost, by name": lambda: catboost("Regressor", cat_features=["ward"]),
    "a mask of categories": lambda: histogram(
        categorical_features=X.columns == "ward", monotonic_cst={"up": 1, "down": -1}
    ),
    "a forest, constrained": lambda: RandomForestRegressor(8, min_samples_leaf=3, monotonic_cst=SIGNS),
    "a vote": lambda: VotingClassifier(
        [("a", LogisticRegression()), ("b", DecisionTreeClassifier(max_depth=4))], voting="soft"
    ),
}


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_it_works_in_the_filter_the_search_and_the_assessment(name):
    model = MODELS[name]()
    is_classifier = hasattr(model, "predict_proba")
    y, rows = STATE if is_classifier else AMOUNT, {"sample_weight": np.linspace(1, 2, 300)}
    search = SubsetSearch(model, cv=2, n_trials=6, balance=is_classifier and "LightGBM" not in name)
    search.set_params(relevance=RelevanceFilter(estimator=model)).fit(X, y, **rows)
    assert {"up", "down", "ward"} <= set(search.get_feature_names_out())
    assert set(search.relevance_.report_["shap"].nlargest(3).index) == {"up", "down", "ward"}
    assert search.landscape_.failures() == ""
    assert assess(search.set_params(relevance="auto"), X, y, cv=2, **rows).score > 0.6


def test_early_stopping_keeps_groups_and_time():
    model, rows, groups = LGBMRegressor(early_stopping_round=3), np.arange(50, 300), np.arange(300) % 30
    train, stop = stopping_fold(model, prepare(X, AMOUNT, groups=groups), rows, 0)
    assert not set(groups[rows[train]]) & set(groups[rows[stop]])
    train, stop = stopping_fold(model, prepare(X, AMOUNT, time=-np.arange(300)), rows, 0)
    assert train.min() > stop.max() and len(train) + len(stop) == 250
    assert stopping_fold(LGBMRegressor(), prepare(X, AMOUNT), rows, 0) is None


def test_constraints_for_another_table_are_refused():
    with pytest.raises(ValueError, match="monotone_constraints has 2 values, but X has 6 columns"):
        SubsetSearch(LGBMRegressor(monotone_constraints=[1, 0])).fit(X, AMOUNT)


@pytest.mark.parametrize("metric", ["average_precision", "roc_auc_ovo", "neg_brier_score"])
def test_a_metric_equals_scikit_learns_and_bears_a_missing_class(metric):
    y, learner = np.digitize(AMOUNT, [0, 1.5]), learner_for(LogisticRegression())
    for target in (y > 0, y):
        data, fold = prepare(X, target), (np.arange(200), np.arange(200, 300))
        objective = Objective(learner, Scoring.of(metric, data, learner, [fold]))
        if target is not y or metric != "neg_brier_score":  # scikit-learn 1.6 has it for two classes only.
            expected = metrics.get_scorer(metric)(
                LogisticRegression().fit(X[:200], target[:200]), X[200:], target[200:]
            )
            assert objective.score(data, list(range(6)), {}, fold) == pytest.approx(expected)
    assert np.isfinite(objective.score(data, list(range(6)), {}, (fold[0], fold[1][y[200:] < 2])))


@pytest.mark.parametrize(("name", "choices"), [("subsample", [0.3, 1.0]), ("boosting_type", ["goss", "gbdt"])])
@pytest.mark.parametrize("n_copies", [1, 3])
def test_row_sampling_can_be_tuned_at_any_size(name, choices, n_copies):
    data, learner = prepare(pd.concat([X] * n_copies), np.tile(AMOUNT, n_copies)), learner_for("trees")
    fold = (np.arange(50, data.n_rows), np.arange(50))
    first, second = (learner.predictions(data, [1, 3], {name: choice}, fold).point for choice in choices)
    assert not np.allclose(first, second)
    tuned = SubsetSearch(param_distributions={name: CategoricalDistribution(choices[:1])}, n_trials=2).fit(X, AMOUNT)
    assert tuned.landscape_.failures() == ""


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.full)])
def test_annotations_may_name_what_only_a_type_checker_imports(table, n_jobs):
    class Annotated(LogisticRegression):
        def fit(self, X: Frame, y: Column, sample_weight: Column = None):  # noqa: F821
            return super().fit(X, y, sample_weight)

    def scorer(model: Model, X: Frame, y: Column, *, sample_weight: Column = None) -> float:  # noqa: F821
        return model.score(X, y, sample_weight)

    X, y = table
    search = SubsetSearch(Annotated(), scoring=scorer, n_trials=4, cv=2, n_jobs=n_jobs)
    assert search.fit(X, y, sample_weight=1 + y).found_signal_
    task = PortableTask(lambda data: scorer(Annotated().fit(data, y), data, y))
    assert pickle.loads(pickle.dumps(task))(X) == task(X)


class OwnBooster(lgb.LGBMClassifier):
    pass


@pytest.mark.parametrize(
    "wrap",
    [
        lambda params: OwnBooster(**params),
        lambda params: OwnBooster(**params, early_stopping_round=3),
        lambda params: make_pipeline(lgb.LGBMClassifier(**params)),
        lambda params: VotingClassifier([("trees", make_pipeline(OwnBooster(**params)))], voting="soft"),
    ],
    ids=["subclass", "early stopping", "pipeline", "nested"],
)
def test_lightgbm_takes_text_categories_and_dates_from_polars(wrap):
    rng = np.random.default_rng(0)
    ward, stage, day = rng.choice(["east", "west"], 300), rng.choice(["I", "II"], 300), rng.integers(15, size=300)
    X = pl.DataFrame({"ward": ward, "stage": stage, "noise": rng.normal(size=300), "day": day})
    X = X.cast({"stage": pl.Categorical, "day": pl.Date})
    y = np.where((ward == "west") * 1 + (stage == "II") + (day > 7) > 1, "ill", "well")
    estimator = wrap({"n_estimators": 30, "learning_rate": 0.3, "min_child_samples": 5, "verbose": -1})
    search = pickle.loads(pickle.dumps(SubsetSearch(estimator, n_trials=4, cv=2).fit(X, y)))
    assert search.get_feature_names_out().tolist() == ["ward", "stage", "day"]
    assert (search.predict(X.reverse()) == y[::-1]).all()
    assert RelevanceFilter(estimator=estimator).fit(X, y).support_.tolist() == [True, True, False, True]


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes")])
@pytest.mark.parametrize("kind", [lgb.LGBMClassifier, OwnBooster])
def test_lightgbm_stops_early_alike_whatever_the_classes_are_called(table, labels, kind):
    def rounds(y):
        model = kind(n_estimators=200, early_stopping_round=5, verbose=-1)
        return SubsetSearch(model, n_trials=1, cv=2, relevance=None).fit(X, y).best_estimator_.best_iteration_

    X, y = table
    assert rounds(np.array(labels)[np.asarray(y, int)]) == rounds(y) > 5


def test_lightgbms_parameters_by_column_are_narrowed(table):
    X = table[0].drop(columns="copy")
    model = LGBMRegressor(n_estimators=20, max_bin_by_feature=list(range(10, 17)), feature_contri=[1] * 7)
    search = SubsetSearch(model, n_trials=3).fit(X, X.b + X.n2)
    assert search.best_estimator_.get_params()["max_bin_by_feature"] == [11, 14]
