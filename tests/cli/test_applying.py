import json

import numpy as np
import pandas as pd
import pytest

import optsel
from optsel.cli import main
from tests.support.cohorts import cohort, outcomes

GERMAN = {"sep": ";", "decimal": ",", "index": False, "date_format": "%d/%m/%Y"}


def patients(n_rows, seed):
    X = cohort(n_rows, seed).drop(columns="town")
    return X.assign(patient=[f"{seed}{i:05}x" for i in range(n_rows)], state=outcomes(X, seed)["binary"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("run"), patients(500, 0)
    table.assign(dose=table["dose"].fillna(-999)).to_csv(folder / "first.csv", **GERMAN)
    options = ["--always", "seen", "smokes", "--model", "linear", "--missing=-999", "--no-assess"]
    assert main(["run", str(folder / "first.csv"), "--target", "state", "--out", str(folder), *options]) == 0
    return folder


def predicted(run, tmp_path, table, edit=str):
    (tmp_path / "new.csv").write_text(edit(table.assign(dose=table["dose"].fillna(-999)).to_csv(**GERMAN)))
    assert main(["predict", str(run), str(tmp_path / "new.csv"), "-o", str(tmp_path / "out.csv")]) == 0
    return pd.read_csv(tmp_path / "out.csv", dtype={"patient": str})


@pytest.mark.parametrize("n_rows", [1, 40])
def test_a_new_file_is_read_like_the_first(run, tmp_path, n_rows):
    # Alone, these dates could be read in two ways, and so could 1,250.
    table = patients(n_rows, 1).assign(seen=pd.Timestamp("2024-01-05"), age=60.0, noise=0, dose=1.125)
    found, model = predicted(run, tmp_path, table.drop(columns="state").iloc[:, ::-1]), optsel.load(run)
    assert list(found) == ["patient", "prediction", "probability_ill", "probability_well"]
    assert found["patient"].tolist() == table["patient"].tolist()
    assert found["prediction"].tolist() == model.predict(table).tolist()
    assert found["probability_well"].to_numpy() == pytest.approx(model.predict_proba(table)[:, 1], abs=1e-12)


def test_every_row_gets_a_prediction_however_empty(run, tmp_path, capsys):
    table = patients(30, 1).drop(columns="state").set_index("patient").reset_index()
    table.loc[3, ["patient", "ward"]], table.loc[4, "patient"] = ("=1+1", "south"), "007"

    def edit(text):
        lines = text.splitlines()
        return "\n".join([*lines[:10], "", ";" * 6, *lines[10:], "last" + ";" * 6, "", ""])

    found = predicted(run, tmp_path, table, edit)
    assert len(found) == 32 and found["probability_ill"].notna().all()
    assert found["patient"][[3, 4, 31]].tolist() == ["'=1+1", "007", "last"]
    assert "1 row with a new or rare category in 'ward'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.rename(columns={"age": "Age"}), "lacks the column(s) 'age'. Did you mean 'Age'?"),
        (lambda table: table.assign(age="old"), "Column 'age' holds numbers but also 'old'"),
        (lambda table: table.assign(seen=3), "Column 'seen' held dates"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(run, tmp_path, capsys, change, message):
    change(patients(30, 1)).to_csv(path := tmp_path / "new.csv", **GERMAN)
    assert main(["predict", str(run), str(path), "-o", str(tmp_path / "out.csv")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_the_input_is_never_overwritten(run, capsys):
    assert main(["predict", str(run), str(run / "first.csv"), "-o", str(run / "first.csv")]) == 1
    assert "which this command reads" in capsys.readouterr().err


def test_validate_gives_the_librarys_figures(run, tmp_path, capsys):
    table = patients(400, 2)
    table["age"] += 10
    table.assign(state=table["state"].mask(table.index < 5)).to_parquet(tmp_path / "there.parquet")
    assert main(["validate", str(run), str(tmp_path / "there.parquet"), "--json"]) == 0
    found, expected = (
        json.loads(capsys.readouterr().out),
        optsel.validate(optsel.load(run), table[5:], table["state"][5:]),
    )
    assert found["score_interval"] == pytest.approx(expected.score_interval)
    assert found["moved"] == ["age"]


@pytest.mark.parametrize("kind", ["survival", "count"])
def test_a_refit_is_compared_predicted_and_validated(tmp_path, capsys, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        X = cohort(400, seed)[["age", "dose", "ward", "noise"]]
        y = outcomes(X, seed)[kind]
        (X.join(y) if kind == "survival" else X.assign(time=2 * y, years=2)).to_csv(f"{seed}.csv", index=False)
    options = ["--target", "time", *(["--event", "event"] if kind == "survival" else ["--exposure", "years"])]
    options += ["--model", "linear", "--no-assess"]
    assert (
        main(["run", "0.csv", *options, "--out", "old"])
        == main(["run", "1.csv", *options, "--out", "new", "--start-from", "old"])
        == 0
    )
    assert (
        main(["compare", "old", "new"])
        == main(["validate", "old", "1.csv"])
        == main(["predict", "old", "1.csv", "-o", "p.csv"])
        == 0
    )
    said, found = capsys.readouterr().out, pd.read_csv("p.csv")
    assert "Kept: age, dose, ward" in said and "No column has moved" in said
    assert found["row"].tolist() == list(range(1, 401))
    assert kind == "survival" or np.allclose(found["expected_count"], 2 * found["prediction"])


def test_the_report_is_drawn_again_with_level_names_that_the_study_lacks(run, tmp_path):
    assert main(["report", str(run), "--out", str(tmp_path)]) == 0
    assert (tmp_path / "report.html").read_text() == (run / "report.html").read_text()
    assert "ward=west" in (tmp_path / "report-coefficients.csv").read_text()
    assert "west" not in (run / "study.log").read_text()


def trained(tmp_path, cell, options=(), header="a;b;y\n"):
    """On a file whose column `a` holds `cell(number)`, for whole numbers that decide y."""
    rng = np.random.default_rng(0)
    rows = [f"{cell(a)};{rng.integers(9)};{a + rng.integers(3)}\n" for a in rng.integers(50, 60, 150)]
    (tmp_path / "first.csv").write_text(header + "".join(rows))
    options = ["--target", "y" if header else "x2", "--model", "linear", "--no-assess", *options]
    assert main(["run", str(tmp_path / "first.csv"), "--out", str(tmp_path), *options]) == 0


@pytest.mark.parametrize(
    ("cell", "options", "new", "expected"),
    [
        ("{}%".format, [], "a;b\n55%;1\n", 56),
        ("{}%".format, [], "a;b\n0,55;1\n", 56),
        ("{}%".format, [], "a;b\n55;1\n", "was written in %"),
        ("{} kg".format, [], "a;b\n55;1\n", 56),
        ("{} kg".format, [], "a;b\n121 lb;1\n", "but here in lb"),
        ("{},5".format, ["--categorical", "a"], "a,b\n55.5,1\n", 56),
        ("0{}".format, [], "a\n55\n", 56),
        ("{}/80".format, ["--numeric", "a"], "a;b\nNA;1\n", 55.5),
        (str, ["--header-row", "0"], "55;1;\n", 56),
        (str, ["--header-row", "0"], "1;55\n", "the first file had 3"),
    ],
)
def test_a_cell_means_what_it_meant_or_is_refused(tmp_path, capsys, cell, options, new, expected):
    trained(tmp_path, cell, options, header="" if "--header-row" in options else "a;b;y\n")
    (tmp_path / "new.csv").write_text(new)
    code = main(["predict", str(tmp_path), str(tmp_path / "new.csv"), "-o", str(tmp_path / "out.csv")])
    if isinstance(expected, str):
        assert code == 1 and expected in capsys.readouterr().err
    else:
        assert pd.read_csv(tmp_path / "out.csv")["prediction"].tolist() == pytest.approx([expected], abs=0.9)


def test_identifiers_that_only_the_new_file_has_are_kept(tmp_path):
    trained(tmp_path, str)
    new = pd.DataFrame({"MRN": ["P1", "P2"], "uid": [b"\xff", b"\x01"], "bed": [3, 3], "b": [1, 2], "a": [55, 51]})
    new.to_parquet(tmp_path / "new.parquet")
    assert (
        main(["predict", str(tmp_path), str(tmp_path / "new.parquet"), "--id", "bed", "-o", str(tmp_path / "o.csv")])
        == 0
    )
    assert pd.read_csv(tmp_path / "o.csv").iloc[0, :3].tolist() == ["P1", "ff", 3]
    (tmp_path / "one.csv").write_text(",S1\na,55\nb,1\n")
    assert (
        main(["predict", str(tmp_path), str(tmp_path / "one.csv"), "--transpose", "-o", str(tmp_path / "o.csv")]) == 0
    )
    assert pd.read_csv(tmp_path / "o.csv").iloc[:, 0].tolist() == ["S1"]
