import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss

import optsel
from optsel import SubsetSearch
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.report.final_model import coefficients
from optsel.saved.frozen_model import Model
from tests.support.cohorts import cohort, outcomes

X = cohort(400, 0)
NEW = cohort(60, 1)
TARGETS = outcomes(X, 0)
QUANTILE = make_scorer(mean_pinball_loss, alpha=0.8, greater_is_better=False)
FAMILIES = ["linear", "trees", "kernel", "linear+kernel+trees"]
CASES = [(family, kind) for family in FAMILIES for kind in ("binary", "balanced", "multiclass", "quantity")]
CASES += [(family, kind) for family in ("linear", "trees", "linear+trees") for kind in ("count", "survival")]
CASES += [("linear", "quantile"), ("trees", "quantile")]


def fitted(family, kind, columns=X.columns):
    y = TARGETS[{"balanced": "binary", "quantile": "quantity"}.get(kind, kind)]
    data = prepare(X, y, task="count" if kind == "count" else "auto", metric=QUANTILE if kind == "quantile" else None)
    learner = type(learner_for(None))(balance=kind == "balanced").as_stored(family.split("+"))
    positions = X.columns.get_indexer(columns).tolist()
    estimator = learner.fit(data, positions, {})
    return Model(estimator, list(columns), positions, X.shape[1], True, data.target.task, "", family, True)


def answers(model, table):
    found = [
        pd.factorize(model.predict(table), sort=True)[0]
        if model.task in ("binary", "multiclass")
        else model.predict(table)
    ]
    if model.task == "survival":
        found.append(model.predict_survival(table, [0.5, 2]))
    return np.column_stack([*found, model.predict_proba(table)] if model.task in ("binary", "multiclass") else found)


def test_every_learner_and_target_predicts_the_same_in_a_new_process(tmp_path):
    expected = {}
    for number, case in enumerate(CASES):
        model = fitted(*case)
        expected[str(model.save(tmp_path / f"{number}.json"))] = answers(model, NEW)
    code = (
        "import optsel, pickle, sys; from tests.saved.test_saved_models import NEW, answers;"
        "table = NEW.iloc[:, ::-1].astype({'ward': 'category'}).assign(other=1);"
        "pickle.dump({path: answers(optsel.load(path), table) for path in sys.argv[1:]}, sys.stdout.buffer)"
    )
    root = Path(__file__).parents[2]
    found = pickle.loads(
        subprocess.run([sys.executable, "-c", code, *expected], capture_output=True, cwd=root, check=True).stdout
    )
    for path, own in expected.items():
        np.testing.assert_allclose(found[path], own, rtol=0, atol=1e-9, err_msg=path)


@pytest.fixture(scope="module")
def search():
    return SubsetSearch("linear", positive_class="ill").fit(X, TARGETS["binary"])


def test_it_matches_categories_by_value_and_names_a_missing_column(search, tmp_path):
    model = optsel.load(search.save(tmp_path / "m.json"))
    assert model.columns == list(search.get_feature_names_out())
    assert {"age", "ward"} <= set(model.columns)
    recoded = NEW.assign(ward=pd.Categorical(NEW["ward"], ["west", "none", "north", "east"]))
    assert model.predict_proba(recoded).tolist() == search.predict_proba(NEW).tolist()
    assert model.predict(NEW[:1]).tolist() == search.predict(NEW)[:1].tolist()
    with pytest.raises(ValueError, match=r"lacks the selected column.*'age'"):
        model.predict(NEW.drop(columns="age"))
    with pytest.raises(ValueError, match="'age' must hold numbers"):
        model.predict(NEW.assign(age="old"))
    with pytest.raises(ValueError, match="'age' must hold numbers"):
        model.predict(NEW.assign(age=NEW["seen"]))
    with pytest.raises(ValueError, match="'seen' must hold dates"):
        fitted("linear", "quantity").predict(NEW.assign(seen=20240105))


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    tables = [cohort(n_rows, 0)[["age", "dose", "ward"]] for n_rows in (300, 6000)]
    small, large = (
        SubsetSearch("linear", min_features=3)
        .fit(table, outcomes(cohort(len(table), 0), 0)["quantity"])
        .save(tmp_path)
        .stat()
        .st_size
        for table in tables
    )
    assert large < 1.05 * small


def test_a_damaged_foreign_or_newer_file_is_named(search, tmp_path):
    text = (path := search.save(tmp_path / "m.json")).read_text()
    for content, message in (
        (text[:-50].encode(), "damaged"),
        (text.replace("LinearClassifier", "Popen").encode(), "damaged"),
        (text.replace('"ill"', '"ail"').encode(), "damaged"),  # It still parses, so only the checksum can tell.
        (json.dumps(json.loads(text) | {"version": 99}).encode(), "Upgrade optsel"),
        (pickle.dumps(search), "not a saved optsel model"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            optsel.load(path)


def test_your_own_estimator_is_refused_with_the_advice_to_pickle(tmp_path):
    own = SubsetSearch(Ridge(), n_trials=2).fit(X[["age", "dose"]].fillna(0), TARGETS["quantity"])
    with pytest.raises(ValueError, match="pickle"):
        own.save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["binary", "balanced", "quantity", "count", "survival"])
def test_the_reports_coefficients_give_the_prediction_by_hand(kind):
    options = {"binary": {"positive_class": "ill"}, "balanced": {"balance": True}, "count": {"task": "count"}}
    search = SubsetSearch("linear", always=["age", "dose", "ward"], max_features=3, **options.get(kind, {}))
    search.fit(X, TARGETS["binary" if kind == "balanced" else kind])
    terms = coefficients(search.landscape_).set_index("term")
    own = terms["coefficient"]
    sums = own["(intercept)"] + own["age"] * NEW["age"] + ("ward=" + NEW["ward"]).map(own)
    sums += own["dose"] * NEW["dose"].fillna(terms["if_missing"]["dose"]) + own["dose missing"] * NEW["dose"].isna()
    if kind in ("binary", "balanced"):
        positive = list(search.classes_).index(search.landscape_.search.positive_class)
        assert search.predict_proba(NEW)[:, positive] == pytest.approx(1 / (1 + np.exp(-sums)))
        assert terms["odds ratio"]["age"] == pytest.approx(np.exp(own["age"]))
    else:
        assert search.predict(NEW) == pytest.approx(sums if kind == "quantity" else np.exp(sums))
    if kind == "survival":
        time, hazard = search.landscape_.description.baseline[2]
        assert search.model_.predict_survival(NEW, [time])[:, 0] == pytest.approx(np.exp(-hazard * np.exp(sums)))


def test_effects_follow_the_model():
    search = SubsetSearch("linear").fit(X, TARGETS["quantity"])
    effects, own = search.landscape_.description.effects, search.model_.coefficients()["coefficient"]
    assert np.polyfit(effects["age"]["at"], effects["age"]["predictions"][""], 1)[0] == pytest.approx(own["age"], 0.01)
    by_ward = dict(zip(effects["ward"]["at"], effects["ward"]["predictions"][""]))
    assert by_ward["west"] - by_ward["east"] == pytest.approx(own["ward=west"] - own["ward=east"], abs=1e-4)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "stored").glob("model-*/*.json")), ids=lambda path: path.stem
)
def test_a_model_of_each_format_predicts_as_it_did(path):
    np.testing.assert_allclose(
        answers(optsel.load(path), NEW[:8]), np.loadtxt(path.with_suffix(".txt"), ndmin=2), atol=1e-9
    )
