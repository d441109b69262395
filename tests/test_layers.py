import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "optsel"
LAYERS = ["data", "store", "relevance", "search", "analysis", "report"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    source = "".join(path.read_text(encoding="utf-8") for path in (PACKAGE / layer).rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) optsel\.?(\w*)", source, re.MULTILINE))
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])
