"""The rules of docs/architecture.md."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "optsel"
LAYERS = (
    "targets data models parallel store structure relevance plugin landscape saved analysis search nested report cli"
)
LAYERS = LAYERS.split()


def source(folder):
    return "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.py"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    imported = set(re.findall(r"^\s*(?:from|import) optsel\.?(\w*)", source(PACKAGE / layer), re.MULTILINE))
    assert imported <= {"version", "notebook", *LAYERS[: LAYERS.index(layer) + 1]}


@pytest.mark.parametrize("layer", sorted(set(LAYERS) - {"targets", "models"}))
def test_only_targets_and_models_know_the_task_and_lightgbm(layer):
    asking = r"""import lightgbm|from lightgbm|task (==|!=|in )|["']multiclass["']|\.n_classes|target\.classes is"""
    assert not re.findall(asking, source(PACKAGE / layer))


@pytest.mark.parametrize("layer", sorted(set(LAYERS) - {"store"}))
def test_only_the_store_knows_a_key(layer):
    assert not re.findall(r"""(?<!union_)user_attr|["']optsel:\w""", source(PACKAGE / layer))


def test_folders_stay_small_and_no_two_files_share_a_name():
    files = [path for path in PACKAGE.rglob("*.py") if not path.name.startswith("__")]
    assert max(Counter(path.parent for path in files).values()) <= 16
    assert [name for name, count in Counter(path.name for path in files).items() if count > 1] == []


def test_the_tests_need_no_benchmark():
    assert not re.findall(r"^\s*(?:from|import) studies", source(ROOT / "tests"), re.MULTILINE)
