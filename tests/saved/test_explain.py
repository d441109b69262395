from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import optsel
from optsel import SubsetSearch
from optsel.cli import main
from optsel.models.shapley import shapley_values, typical_rows
from tests.support.tables import reviews


@pytest.fixture(scope="module")
def raw():
    (X, is_bad), rng = reviews(400), np.random.default_rng(1)
    X = X.assign(day=pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(900, size=400), "D"))
    X = X.assign(colour=rng.choice(["red", "blue", None], 400), x=X.x.mask(rng.random(400) < 0.1))
    return X, 3 * is_bad + X.x.fillna(0) + 2 * (X.day.dt.day_of_week > 4) + (X.colour == "red") + rng.normal(
        size=400
    ) / 3


def added_up(explanation):
    return explanation.base_values + explanation.values.sum(axis=1)


def test_the_values_are_exact_for_effects_of_pairs():
    def predict(cells):
        return (cells[:, 0] * cells[:, 1] + np.sin(cells[:, 2]) * cells[:, 0])[:, None]

    row, *background = np.random.default_rng(0).normal(size=(6, 3))
    exact = np.zeros(3)
    for turns in permutations(range(3)):
        steps = [predict(np.where(np.array(turns) < step, row, background)).mean() for step in range(4)]
        exact += np.diff(steps)[list(turns)] / 6
    np.testing.assert_allclose(shapley_values(predict, row[None], np.array(background), np.arange(3))[0].ravel(), exact)


def test_a_few_typical_rows_have_the_pools_mean_effects():
    pool = np.random.default_rng(0).normal(size=(200, 5))
    few = typical_rows(lambda cells: cells.sum(axis=1, keepdims=True), pool, np.arange(5), 16)
    assert np.abs(few.mean(axis=0) - pool.mean(axis=0)).max() < 0.08  # A random sample is off by 0.25.


TARGETS = {
    "quantity": (lambda y: y, {}),
    "two classes": (lambda y: np.where(y > 2, "a", "b"), {"positive_class": "a", "balance": True}),
    "three classes": (lambda y: np.digitize(y, [1, 3]), {"estimator": "trees"}),
    "survival": (lambda y: pd.DataFrame({"event": np.arange(400) % 4 > 0, "days": np.exp(-y)}), {}),
}


@pytest.mark.parametrize("name", TARGETS)
def test_the_values_add_up_to_what_is_served_also_after_saving(raw, name, tmp_path):
    (X, y), (make, settings) = raw, TARGETS[name]
    search = SubsetSearch(n_trials=1, cv=2, min_features=4, relevance=None, **settings).fit(X, make(y))
    served = search.predict_proba(X[:20]) if "classes" in name else search.predict(X[:20])
    found = search.explain(X[:20])
    np.testing.assert_allclose(added_up(found), served[:, 0] if name == "two classes" else served, atol=1e-9)
    assert found.feature_names == list(X) and found.data[0, 0] == X.review[0]
    alone = optsel.load(search.save(tmp_path / "model.json")).explain(X[5:6])
    np.testing.assert_allclose(alone.values, found.values[5:6], atol=1e-9)


def test_a_linear_models_values_are_its_terms():
    X = pd.DataFrame(np.random.default_rng(0).normal(5, 2, size=(500, 2)), columns=["a", "b"])
    search = SubsetSearch("linear", n_trials=1).fit(X, 3 * X.a - X.b)
    np.testing.assert_allclose(search.explain(X).values, (X - X.mean()) * [3, -1], atol=0.15)
    np.testing.assert_allclose(search.explain(X, background=X[:1]).values, (X - X.iloc[0]) * [3, -1], atol=0.01)


@pytest.mark.parametrize("last", [LogisticRegression(), LinearSVC()])
def test_the_users_own_pipeline_is_explained(raw, last):
    X = raw[0][["x", "colour"]].fillna({"x": 0, "colour": "none"}).astype({"colour": "category"})
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough"), last)
    search = SubsetSearch(model, n_trials=1, cv=2, min_features=2).fit(X, raw[1] > 2)
    served = search.predict_proba(X)[:, 1] if hasattr(last, "predict_proba") else search.decision_function(X)
    np.testing.assert_allclose(added_up(search.explain(X)), served, atol=1e-9)


def test_the_background_of_the_users_model_holds_no_text_rare_level_or_number(raw):
    X = raw[0][["review", "x", "colour"]].fillna({"x": 0, "colour": "none"})
    X.loc[:99, "colour"] = [f"rare{number // 2}" for number in range(100)]
    steps = make_column_transformer(
        (CountVectorizer(), "review"), (OneHotEncoder(handle_unknown="ignore"), ["colour"]), remainder="passthrough"
    )
    search = SubsetSearch(make_pipeline(steps, LogisticRegression()), n_trials=1, cv=2, min_features=3).fit(
        X, raw[1] > 2
    )
    kept = search.model_.background
    assert not kept.review.isin(X.review).any() and set(kept.colour) == {"red", "blue", "none"}
    assert set(kept.x) & set(X.x) <= {0}
    assert search.explain(X[:5]).base_values[0] == pytest.approx((raw[1] > 2).mean(), abs=0.1)


def test_a_model_from_an_earlier_release_takes_a_background():
    model = optsel.load(next((Path(__file__).parents[1] / "stored" / "model-1").glob("*.json")))
    with pytest.raises(ValueError, match=r"explain\(X, background\)"):
        model.reasons(None)


@pytest.mark.full
def test_shaps_plots_draw_it(raw):
    import matplotlib
    import shap

    matplotlib.use("agg")
    found = SubsetSearch("linear", n_trials=1, cv=2, min_features=4).fit(raw[0], raw[1] > 2).explain(raw[0][:40])
    for draw, shown in [(shap.plots.waterfall, found[0]), (shap.plots.bar, found), (shap.plots.beeswarm, found)]:
        assert draw(shown, show=False).get_yticklabels()
    assert shap.plots.scatter(found[:, "x"], show=False).collections


def test_the_command_takes_a_raw_file_to_a_cut_and_reasons(raw, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = raw[0].rename(columns={"review": "=review"})
    table.assign(late=np.where(raw[1] > 2, "late", "ok")).to_csv("t.csv", index=False)
    assert not main(
        ["run", "t.csv", "--target", "late", "--positive", "late", "--trials", "2", "--time", "day", "--no-assess"]
    )
    assert not main(["predict", "optsel-out", "t.csv", "--threshold", "0.2", "--explain", "2", "-o", "p.csv"])
    found = pd.read_csv("p.csv")
    assert (found.prediction == "late").equals(found.probability_late >= 0.2)
    assert {"'=review", "day"} <= set(found.reason_1) and (found.effect_1.abs() >= found.effect_2.abs()).all()
    assert found.effect_1.corr(found.probability_late) > 0.8
    assert main(["predict", "optsel-out", "t.csv", "--threshold", "20"]) == 1
    assert "from 0 to 1, not 20" in capsys.readouterr().err
