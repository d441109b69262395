"""SHAP importances from LightGBM and from the user's estimator."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from optsel import RelevanceFilter
from optsel.models.lightgbm_tables import booster_importance

MODELS = {
    "lightgbm": lambda: lgb.LGBMClassifier(n_estimators=10, n_jobs=1),
    "forest": lambda: RandomForestClassifier(10, max_depth=4),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=10),
    "logistic": LogisticRegression,
    "neighbours": KNeighborsClassifier,
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=10, n_jobs=1),
    "catboost": lambda: pytest.importorskip("catboost").CatBoostClassifier(iterations=10, thread_count=1),
}


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["a", "b", "c", "d"])
    return frame.assign(
        gappy=np.where(rng.random(300) < 0.2, np.nan, rng.random(300)), ward=rng.choice(list("xyz"), 300)
    )


@pytest.mark.filterwarnings("ignore:LightGBM binary classifier")
@pytest.mark.parametrize(
    "params", [{"objective": "l2"}, {"objective": "binary"}, {"objective": "multiclass", "num_class": 3}]
)
def test_lightgbm_contributions_equal_shaps(X, params):
    import shap

    values = X.iloc[:, :5].to_numpy()
    y = np.digitize(X.a + X.b, [-1, 1] if "num_class" in params else [0])
    booster = lgb.train({**params, "verbosity": -1, "num_threads": 1}, lgb.Dataset(values, y), 5)
    theirs = np.abs(shap.TreeExplainer(booster).shap_values(values)).reshape(300, 5, -1).sum(axis=2).mean(axis=0)
    np.testing.assert_allclose(booster_importance(booster, values, None), theirs)


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]], ids=["binary", "multiclass"])
@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_credits_the_right_column(X, name, edges, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, state = MODELS[name](), np.random.get_state()[1].copy()
    y = np.array(["low", "middle", "high"])[np.digitize(X.b, edges)]
    report = RelevanceFilter(estimator=model).fit(X, y).report_
    assert report["shap"].idxmax() == "b"
    assert report.loc["b", "status"] == "confirmed"
    assert capfd.readouterr().out == ""
    assert not list(tmp_path.iterdir())
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize("model", [LinearRegression(), make_pipeline(StandardScaler(), LinearRegression())])
def test_a_linear_model_gives_the_known_importances(X, model):
    X = X[["a", "b", "c"]]
    importance = RelevanceFilter(estimator=model).fit(X, 3 * X.a - X.b, sample_weight=1 + X.c.abs()).report_["shap"]
    np.testing.assert_allclose(importance, [3 * 0.8, 0.8, 0], rtol=0.3, atol=1e-9)


def test_a_pipeline_gets_its_columns_by_name_and_dtype(X):
    encode = make_column_transformer((OneHotEncoder(categories=[list("xyz")]), ["ward"]), (StandardScaler(), ["a"]))
    report = RelevanceFilter(estimator=make_pipeline(encode, LogisticRegression())).fit(X, X.ward == "y").report_
    assert report["shap"].idxmax() == "ward"
    assert report.loc["c", "shap"] == 0


def test_weights_are_never_dropped_silently(X):
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit takes none"):
        RelevanceFilter(estimator=KNeighborsClassifier()).fit(X, X.a > 0, sample_weight=X.c.abs())
