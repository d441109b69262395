"""What each of the search's constants is worth: `python -m studies.ablations DATA`, on the tables that were tuned on.

Each variant is one of studies/breakages.py, or another price.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from studies.arena import by_table, load, measured, overall
from studies.breakages import BREAKAGES, ROOT
from studies.harness import print_table

RULES = (
    "columns use up rows",
    "the loss has a say",
    "SHAP values vote",
    "the ridge votes",
    "each column votes by itself",
    "the filter's verdict",
)
VARIANTS = {
    "as released": ("search/sizing.py", "", ""),
    "half the price": ("search/sizing.py", "* _PRICE /", "* 0.5 * _PRICE /"),
    "twice the price": ("search/sizing.py", "* _PRICE /", "* 2 * _PRICE /"),
    **{f"without: {rule}": BREAKAGES[rule] for rule in RULES},
}
MOST_ROWS = 2000  # On taller tables the variants hardly differ.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    folder = str(Path(parser.parse_args().data, "arena"))
    names = list(json.loads(Path(folder, "index.json").read_text()))[::2]
    names, rows = [name for name in names if len(load(folder, name)[0]) <= MOST_ROWS], []
    for label, (file, right, wrong) in VARIANTS.items():
        with tempfile.TemporaryDirectory() as copy:
            path = Path(shutil.copytree(ROOT / "optsel", Path(copy, "optsel")), file)
            path.write_text(path.read_text().replace(right, wrong))
            found = overall(by_table(measured(copy, folder, names)))
        rows.append([label, f"{found['score']:.4f}", f"{found['columns']:.1f}", f"{found['stability']:.2f}"])
    print_table(["Variant", "Score", "Columns", "Stability"], rows)


if __name__ == "__main__":
    main()
