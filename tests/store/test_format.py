"""docs/format.md says what store/ writes, and what each release left behind opens whole."""

import dataclasses
import io
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.base import clone

import optsel
from optsel.cli import main
from optsel.store import records, schema, trial_attrs
from tests.stored import write_0_3
from tests.stored.write_0_1 import answers, tables
from tests.stored.write_0_2 import visits

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

OLD = Path(__file__).parents[1] / "stored" / "0.1"
RELEASED = OLD.with_name("0.2")
EXPECTED = json.loads((OLD / "expected.json").read_text())
X, STATE, AMOUNT = tables()
NUMBERS = X.iloc[:, :4]


def test_the_manual_names_every_record_and_field():
    documented = set(re.findall(r"`([\w:]+)`", (Path(__file__).parents[2] / "docs" / "format.md").read_text()))
    names = {key.name for key in vars(records).values() if isinstance(key, records.Key)}
    names |= {field.name for kind in schema.Record.__subclasses__() for field in dataclasses.fields(kind)} - {"sheet"}
    names |= {trial_attrs.SUBSET, trial_attrs.WORKER, trial_attrs.ERROR, trial_attrs.SIZE, trial_attrs.COLUMNS}
    assert names - documented == set()


def test_a_long_record_is_cut_into_parts_that_fit_mysql():
    study, leaks = optuna.create_study(), {f'"é{i}': "" for i in range(20_000)}
    records.Records(study).put(records.LEAKS, leaks)
    assert max(len(json.dumps(value)) for value in study.user_attrs.values()) < 65_535
    assert records.Records(study)[records.LEAKS] == leaks


@pytest.mark.parametrize("version", [4, 5])
def test_a_study_of_a_later_version_opens_whole(tmp_path, version):
    path = shutil.copy(OLD.parent / f"format-{version}.log", tmp_path)
    landscape, assessment = optsel.Landscape.load(path), optsel.Assessment.load(path)
    expected = json.loads((OLD.parent / f"format-{version}.json").read_text())
    assert list(landscape.chosen()["columns"]) == expected["selected"]
    assert (landscape.model, landscape.expected_score()) == (
        expected["model"],
        pytest.approx(expected["expected_score"]),
    )
    assert assessment.summary() == expected["assessment"]["summary"]
    chosen = landscape.features().query("selected")
    assert chosen["role"].to_dict() == expected["roles"]
    assert chosen["stand_ins"].map(list).to_dict() == expected["stand_ins"]
    assert (landscape.structure and vars(landscape.structure)) == expected["structure"]


def test_a_study_of_version_4_gives_the_same_curves_and_coefficients(tmp_path):
    shutil.copy(OLD.parent / "format-4.log", tmp_path / "study.log")
    assert main(["report", str(tmp_path)]) == 0
    for name, text in json.loads((OLD.parent / "format-4.json").read_text())["tables"].items():
        found, expected = pd.read_csv(tmp_path / f"report-{name}.csv"), pd.read_csv(io.StringIO(text))
        if "against" in found:  # A level's ratio is now against its column's first level.
            levels = found["against"].notna()
            expected.loc[levels, "odds ratio"] /= expected.loc[levels, "odds ratio"].iloc[0]
        pd.testing.assert_frame_equal(found.select_dtypes("number"), expected.select_dtypes("number"))


@pytest.mark.full
@pytest.mark.parametrize("name", ["classifier", "regressor", "plugins", "genetic"])
def test_a_pickled_search_gives_the_answers_that_it_gave(name):
    path, table = OLD / f"{name}.pkl", NUMBERS if name == "plugins" else X
    before = path.read_bytes()
    search = optsel.migrate(path)
    assert path.read_bytes() == before
    assert "optsel.subset_search" not in sys.modules
    for loaded in (search, pickle.loads(pickle.dumps(search))):
        found, expected = answers(loaded, table), dict(EXPECTED[name])
        assert found.pop("settings").items() >= expected.pop("settings").items()
        assert found == expected
        assert type(loaded.landscape_) is optsel.Landscape
        assert loaded.relevance_.report_.equals(loaded.landscape_.relevance)
    assert search.predict(table).tolist() == EXPECTED[name]["predictions"]
    if name != "plugins":
        assert clone(search).fit(table, AMOUNT if name == "regressor" else STATE).found_signal_


@pytest.mark.parametrize("path", [OLD / "plugins.pkl", RELEASED / "logistic.pkl"], ids=["0.1", "0.2"])
def test_an_estimator_from_an_earlier_scikit_learn_is_named_when_it_cannot_be_refitted(path):
    search = optsel.migrate(path)
    relevance = optsel.RelevanceFilter(estimator=search.estimator)
    for selector in (search, relevance):
        for refit in (clone, lambda old: old.fit(NUMBERS, STATE)):
            with pytest.raises(ValueError, match=r"LogisticRegression.*'alpha'.*sklearn.*a new LogisticRegression"):
                refit(selector)


@pytest.mark.parametrize("name", ["classifier", "regressor", "survival", "logistic", "booster", "visits"])
def test_a_search_that_0_2_pickled_gives_the_answers_that_it_gave(name):
    search = pickle.loads((RELEASED / f"{name}.pkl").read_bytes())
    table = {"logistic": NUMBERS, "visits": visits()[0]}.get(name, X)
    found, expected = answers(search, table), json.loads((RELEASED / "expected.json").read_text())[name]
    assert found.pop("settings").items() >= expected.pop("settings").items()
    for numbers in ("predictions", "probabilities"):
        ours, theirs = np.array(found.pop(numbers)), np.array(expected.pop(numbers))
        assert np.allclose(ours, theirs, rtol=1e-9) if ours.dtype == float else (ours == theirs).all()
    assert found == expected
    assert (search.predict(table) == search.best_estimator_.predict(search.transform(table))).all()


def test_a_filter_and_an_assessment_that_0_2_pickled_open():
    expected = json.loads((RELEASED / "expected.json").read_text())
    relevance, assessment = (pickle.loads((RELEASED / f"{name}.pkl").read_bytes()) for name in ("filter", "assessment"))
    assert relevance.report_.to_csv(float_format="%.9g") == expected["filter"]
    assert (relevance.structure_.subjects, relevance.structure_.wild_rows) == ("patient", [7])
    assert assessment.summary() == expected["assessment"]


def test_an_output_folder_of_0_2_predicts_as_it_did(tmp_path):
    X.to_csv(table := tmp_path / "patients.csv", index=False)
    assert main(["predict", str(RELEASED / "run"), str(table), "-o", str(tmp_path / "found.csv")]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "found.csv"), pd.read_csv(RELEASED / "predictions.csv"))


@pytest.mark.full
def test_a_pickled_filter_keeps_its_report():
    relevance = optsel.migrate(OLD / "filter.pkl")
    assert relevance.report_.to_csv(float_format="%.9g") == EXPECTED["filter"]
    assert list(relevance.transform(X)) == ["age", "ward", "stage"]


@pytest.mark.full
def test_pipelines_saved_by_joblib_predict_as_they_did():
    for pipeline in (optsel.migrate(OLD / "pipeline.joblib"), optsel.migrate(OLD / "pipeline.joblib.gz")["model"]):
        assert pipeline.predict(NUMBERS) == pytest.approx(EXPECTED["pipeline"], abs=1e-6)


@pytest.mark.parametrize(("release", "n_tables"), [(OLD, 7), (RELEASED, 8)], ids=["0.1", "0.2"])
def test_an_output_folder_gives_the_same_tables(tmp_path, release, n_tables):
    shutil.copytree(release / "run", tmp_path, ignore=shutil.ignore_patterns("*.csv"), dirs_exist_ok=True)
    assert main(["report", str(tmp_path)]) == 0
    saved = list((release / "run").glob("*.csv"))
    assert len(saved) == n_tables
    for path in saved:
        expected = pd.read_csv(path)
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / path.name)[list(expected)], expected)


@pytest.mark.parametrize("name", ["classes", "competing"])
def test_a_search_and_a_model_of_0_3_give_the_answers_that_they_gave(name):
    stem = write_0_3.FOLDER / name
    search = pickle.loads(stem.with_suffix(".pkl").read_bytes())
    assert {"opened", "message", "shop"} <= set(search.landscape_.chosen()["columns"])
    for model in (search, optsel.load(stem.with_suffix(".json"))):
        np.testing.assert_allclose(write_0_3.answers(name, model), np.loadtxt(stem.with_suffix(".txt")), atol=1e-9)
