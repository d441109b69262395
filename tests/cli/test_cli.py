import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from optsel import Landscape
from optsel.cli import main
from tests.support import row_structures
from tests.support.tables import make_table


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_table()
    frame = X.assign(outcome=y.map({0: "well", 1: "ill"}).mask(X.index < 3), patient=X.index // 4, day=X.index // 2)
    frame.to_csv("data.csv", index=False)

    def call(*options, code=0, target="outcome"):
        assert main(["run", "data.csv", "--target", target, "--folds", "3", *options]) == code
        return capsys.readouterr()

    return call


def test_json_is_alone_on_standard_output_and_a_rerun_resumes(run):
    options = ["--drop", "patient", "day", "--json"]
    first = run(*options, "--trials", "3", "--no-assess")
    result = json.loads(first.out)
    assert (result["relevant"], result["n_rows"]) == (["a", "b", "copy"], 237)
    assert result["assessment"]["score_all"] is None
    assert all(
        words in first.err for words in ("3 rows", "binary", "roc_auc", "3 stratified", "8 numeric", "best so far")
    )
    again = json.loads(run(*options, "--trials", "7").out)
    assert (again["study_name"], again["n_trials"], len(again["selected"])) == (result["study_name"], 7, 2)
    assert 0.9 < again["assessment"]["score"] < 1
    assert len(Landscape.load(again["storage"], again["study_name"]).subsets()) == 7


def test_what_was_found_in_the_rows_is_said_first_and_can_be_turned_off(run, tmp_path):
    X, y = row_structures.visits(np.random.default_rng(0), "who", [5] * 60, as_text=True)
    X.assign(outcome=y).to_csv("data.csv", index=False)
    printed = run("--json", "--no-assess")
    assert printed.err.startswith("Found that 'who' names 60 subjects")
    assert "pass --independent" in printed.err.splitlines()[0]
    assert (json.loads(printed.out)["structure"]["subjects"], json.loads(printed.out)["relevant"]) == ("who", [])
    assert "The rows are not independent" in (tmp_path / "optsel-out" / "report.html").read_text()
    assert json.loads(run("--json", "--no-assess", "--independent").out)["structure"] is None


def test_a_wild_target_is_named_by_its_line_and_weights_count(run):
    X = row_structures.normal(np.random.default_rng(0), 300, 4)
    X.assign(outcome=X.x0.where(X.index < 150, X.x1).mask(X.index == 8, -999), w=(X.index < 150) * 1).to_csv("data.csv")
    printed = run("--json", "--no-assess", "--weight", "w")
    assert "at line 10." in printed.err
    assert json.loads(printed.out)["selected"] == ["x0"]


def test_the_rate_does_not_change_what_an_exhaustive_search_tries(run):
    options = ["--exhaustive", "--no-assess", "--json", "--drop", "patient", "day", "n1", "n2", "n3", "n4"]
    assert [json.loads(run(*options, "--fdr", rate).out)["n_trials"] for rate in ("0.05", "0.051")] == [15, 15]


def test_an_error_shows_hostile_text_as_short_text(run):
    X = row_structures.normal(np.random.default_rng(0), 50, 2).add_suffix("\x1b]0;" + "n" * 20_000)
    X.assign(outcome=1).to_csv("data.csv", index=False)
    error = run(target="absent", code=1).err
    assert "\x1b" not in error and len(error) < 1000


def test_the_selection_comes_before_the_assessment_and_the_report_can_be_rewritten(run, tmp_path):
    out = run("--groups", "patient", "--drop", "day", "--scoring", "accuracy+roc_auc", "--positive", "ill").out
    assert out.index("Selected") < out.index("never saw, accuracy + roc_auc is") and "optimistic" not in out
    (page := tmp_path / "optsel-out" / "report.html").unlink()
    assert main(["report", "optsel-out"]) == 0
    assert page.exists()


def test_time_order_and_another_storage(run):
    result = run("--time", "day", "--drop", "patient", "--storage", "sqlite:///s.db", "--no-assess")
    assert "forward in time" in result.err
    assert "day" not in Landscape.load("sqlite:///s.db").columns


def test_the_model_can_be_named_and_its_expected_score_is_shown(run, tmp_path):
    options = ["--drop", "patient", "day", "--model", "linear", "--tolerance", "1%", "--no-assess"]
    out, result = run(*options).out, json.loads(run(*options, "--json").out)
    assert (result["model"], result["widened"]) == ("linear", False)
    assert f"roc_auc is {result['expected_score']:.3g}" in out and "optimistic" not in out
    assert f"about {result['expected_score']:.3g}" in (tmp_path / "optsel-out" / "report.html").read_text()


def test_a_leak_is_pointed_out(run):
    assert "Possible leak: a alone" in run("--no-assess", "--trials", "2", target="copy").out


def test_mistakes_get_one_line_and_leave_nothing_behind(run, tmp_path):
    assert "Did you mean 'outcome'" in run(target="outcom", code=1).err
    assert "n_trials must be" in run("--trials", "0", code=1).err
    assert not (tmp_path / "optsel-out").exists()
    assert "hunter2" not in run("--storage", "postgresql://me:hunter2@127.0.0.1:1/db", code=1).err


def test_argument_errors_hide_passwords(capsys):
    with pytest.raises(SystemExit):
        main(["report", "here", "postgresql://me:hunter2@127.0.0.1/db"])
    assert "me:***@" in capsys.readouterr().err


def test_demo_leaves_the_planted_noise_out(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--json", "--no-assess"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert len(result["relevant"]) > 20
    assert not any(name.startswith("noise") for name in result["selected"])


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "optsel", "run", "--help"], capture_output=True, text=True
    )
    assert "--target" in done.stdout
    assert not any(name in done.stderr for name in ("numpy", "pandas", "optuna", "sklearn"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_keeps_the_work_and_says_how_to_go_on(tmp_path):
    X, _ = make_table(600, n_noise=14)
    X.assign(y=X @ np.ones(17)).to_csv(tmp_path / "data.csv", index=False)
    command = [sys.executable, "-m", "optsel", "run", "data.csv", "--target", "y", "--trials", "5000"]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    journal = tmp_path / "optsel-out" / "study.log"
    # The fifth trial is drawn once the first two generations, of one and of three, have ended.
    while process.poll() is None and not (journal.exists() and journal.read_text().count("optsel:subset") > 4):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "run the same command again" in errors
    assert "Traceback" not in errors
    assert len(Landscape.load(tmp_path / "optsel-out").subsets()) >= 4


def test_a_forgotten_subject_column_is_pointed_out_and_report_takes_the_latest_study(run, tmp_path, capsys):
    (tmp_path / "data.csv").write_text((tmp_path / "data.csv").read_text().replace("patient", "patient_id"))
    quick = ["--drop", "day", "--trials", "2", "--no-assess", "--json"]
    assert "'patient_id' has 60 values in 237 rows" in run(*quick).err
    grouped = run(*quick, "--groups", "patient_id")
    assert "237 rows in 60 groups" in grouped.err
    assert "Caution" not in grouped.err
    assert main(["report", "optsel-out"]) == 0
    assert f"latest study, {json.loads(grouped.out)['study_name']}" in capsys.readouterr().err
