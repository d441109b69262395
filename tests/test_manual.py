"""The examples, and the Python in the README and the docs, run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from optsel.cli import build_parser, main

ROOT = Path(__file__).parent.parent
PAGES = [
    page for pattern in ("*.md", "docs/*.md", "studies/*.md", "hub/**/*.md") for page in sorted(ROOT.glob(pattern))
]
EXPECTED = {
    "before_automl": r"Kept \d+ of 200 columns.*Test accuracy 0\.[6-9]",
    "own_objective": r"Best: ridge on .*bmi",
    "pipeline": r"(AUC 0\.[89]\d with ward_east, ward_north, ward_west, age.*){3}",
    "polars_frames": r"polars \{'dose': Float64, 'arm': String\}",
    "resume": r"Another process sees 25 subsets",
    "save_and_load": r"Predictions: \[0 0 0\].*Explored subsets: 15",
    "tuning": r"Grid search: \{'select__max_features': 4\}.*Optuna search: .*bmi",
}


@pytest.mark.filterwarnings("ignore:`optuna.terminator`")  # OptunaSearchCV itself calls it.
@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_example(script, capfd):
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(EXPECTED[script.stem], capfd.readouterr().out, re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    """A page's Python blocks share their names, and its sessions print what they show. Other commands only parse."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hub").symlink_to(ROOT / "hub")
    text, names = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"^```(python|console)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        for command, shown in re.findall(r"^\$ optsel (.*)\n([^$]*)", block, re.MULTILINE):
            assert main(shlex.split(command)) == 0
            printed = capsys.readouterr().out
            assert [line for line in shown.splitlines() if line not in printed] == []
    for command in re.findall(r"^optsel ((?:run|demo|report|dashboard|predict)\b[^#\n]*)", text, re.MULTILINE):
        build_parser().parse_args(shlex.split(command))
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)", text):
        assert (page.parent / link).exists(), link
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (page.parent / link).read_text("utf-8").lower(), (
            anchor
        )
