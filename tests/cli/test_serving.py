"""The saved model serves what it learned, holds nothing of one row, and shares its folder with no other result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sklearn.datasets import dump_svmlight_file

import optsel
from optsel.cli import main
from optsel.data.files import read_input
from tests.support.row_structures import normal


@pytest.fixture
def rng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(2)


def run(table, *options, name="table.csv"):
    if table is not None:
        table.to_csv(name, index=False)
    return main(["run", name, "--target", "y", "--trials", "4", "--no-assess", *options])


def predicted(name):
    assert main(["predict", "optsel-out", name, "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")["prediction"].to_numpy()


def test_python_and_the_command_agree_on_codes_and_day_first_dates(rng):
    code, day = rng.integers(5, 9, 300), pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=300), "D")
    table = pd.DataFrame({"code": [f"00{each}" for each in code], "seen": day.strftime("%d.%m.%Y")})
    assert run(table.assign(y=code % 2 * 3 + day.month / 2), "--independent") == 0
    Path("new.csv").write_text("code,seen\n007,01.12.2023\n006,12.01.2023\n")
    assert predicted("new.csv") == pytest.approx([9, 0.5], abs=0.6)
    assert optsel.load("optsel-out").predict(pd.read_csv("new.csv")) == pytest.approx(predicted("new.csv"))


def test_a_code_without_a_label_changes_no_other_row(rng):
    arm, labels = rng.integers(1, 4, 200), {"arm": {1: "placebo", 2: "low", 3: "high"}}
    pyreadstat.write_sav(normal(rng, 200, 2).assign(arm=arm, y=(arm == 3) * 5.5), "a.sav", variable_value_labels=labels)
    pyreadstat.write_sav(normal(rng, 3, 2).assign(arm=[3, 1, 9]), "new.sav", variable_value_labels=labels)
    assert run(None, "--task", "regression", name="a.sav") == 0
    assert predicted("new.sav")[:2] == pytest.approx([5.5, 0], abs=0.3)


@pytest.mark.parametrize("model", ["linear", "trees"])
@pytest.mark.parametrize("n_levels", [6, 80])
def test_a_level_that_one_row_has_is_in_no_file(rng, model, n_levels):
    level = rng.integers(n_levels, size=900)
    table = pd.DataFrame({"town": [f"town {each}" for each in level], "y": level % 3 + rng.normal(size=900) / 5})
    table.loc[5] = "Lonely Rock", 2.5
    assert run(table.assign(x=rng.random(900)), "--independent", "--model", model) == 0
    assert optsel.load("optsel-out").columns == ["town"]
    assert not [path for path in Path("optsel-out").glob("*.*") if path.is_file() and b"Lonely" in path.read_bytes()]


@pytest.mark.parametrize("cells", ["", "154 lb"])
def test_a_model_column_that_is_empty_or_gains_a_unit_is_refused(rng, cells, capsys):
    table = normal(rng, 100, 2).assign(weight=rng.normal(70, 10, 100))
    run(table.assign(y=table.weight + table.x0))
    table.assign(weight=cells).to_csv("new.csv", index=False)
    capsys.readouterr()
    assert main(["predict", "optsel-out", "new.csv", "-o", "out.csv"]) == 1
    assert "'weight'" in capsys.readouterr().err and not Path("out.csv").exists()


def test_a_folder_holds_the_result_of_its_last_run(rng):
    X = normal(rng, 100, 3)
    for column in ("x1", "x2", "x1"):
        run(X.assign(y=X[column] + 0.1 * X.x0**2), "--max-features", "1", name=f"{column}.csv")
    assert main(["report", "optsel-out"]) == 0
    features = pd.read_csv("optsel-out/report-features.csv", encoding="utf-8-sig")
    assert features.query("selected")["column"].tolist() == optsel.load("optsel-out").columns == ["x1"]


def test_a_reader_that_leaves_early_costs_no_file(rng):
    normal(rng, 100, 3).assign(y=lambda X: 2 * X.x0 + rng.normal(size=100)).to_csv("t.csv", index=False)
    command = [sys.executable, "-m", "optsel", "run", "t.csv", "--target", "y"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert Path("optsel-out/model.json").exists() and Path("optsel-out/report.html").exists()


@pytest.mark.parametrize(("options", "is_one_pass"), [([], True), (["--nested"], False), (["--exhaustive"], False)])
def test_a_run_repeats_the_selection_only_where_asked_or_where_trials_decide(rng, options, is_one_pass):
    normal(rng, 100, 3).assign(y=lambda X: 2 * X.x0 + rng.normal(size=100)).to_csv("t.csv", index=False)
    assert main(["run", "t.csv", "--target", "y", "--model", "linear", "--folds", "3", *options]) == 0
    assessment = optsel.Assessment.load("optsel-out/study.log")
    assert assessment.record.settings.is_one_pass == is_one_pass
    assert min(assessment.score, assessment.score_all, assessment.score_lasso) > 0.6


def test_a_rate_is_not_validated_without_its_exposure(rng):
    X, years = normal(rng, 200, 2), rng.uniform(1, 5, 200)
    claims = rng.poisson(years * np.exp(X.x0))
    model = optsel.SubsetSearch("linear").fit(X, claims, exposure=years).model_
    with pytest.raises(ValueError, match="exposure"):
        optsel.validate(model, X, claims)


def test_the_named_event_stays_the_event_whatever_its_codes(rng, capsys):
    table = normal(rng, 200, 2).assign(y=rng.integers(1, 3, 200), status=rng.integers(5, size=200))
    assert run(table, "--event", "status", "--positive", "4") == 0
    assert f"{(table.status == 4).sum()} events" in capsys.readouterr().err


def test_censored_rows_with_no_duration_are_refused(rng, capsys):
    died = rng.random(200) < 0.5
    assert run(normal(rng, 200, 2).assign(y=np.where(died, rng.random(200), np.nan), died=died), "--event", "died") == 1
    assert "censored" in capsys.readouterr().err


def test_a_libsvm_file_is_read(rng):
    X, y = normal(rng, 40, 5).clip(lower=0).round(3), np.arange(40) % 2
    dump_svmlight_file(X, y, "table.svm", zero_based=False)
    loaded = read_input("table.svm", target="target")
    assert np.array_equal(loaded.y, y) and np.allclose(loaded.X, X)


def test_a_survey_export_with_more_header_rows_is_read(rng):
    body = "".join(f"{a},{b},{c}\n" for a, b, c in rng.integers(50, size=(60, 3)))
    Path("s.csv").write_text(
        'q1,q2,y\nHow old are you?,How tall?,How well?\n"{""id"":1}","{""id"":2}","{""id"":3}"\n' + body
    )
    loaded = read_input("s.csv", target="y")
    assert loaded.X.shape == (60, 2) and loaded.y.dtype.kind in "if"
