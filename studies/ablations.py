"""What each of the search's constants is worth: `python -m studies.ablations DATA`, on the tables that were tuned on.

Each variant is one of studies/breakages.py, or another constant.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from threadpoolctl import threadpool_limits

from studies.arena import load, overall, summary, table_rows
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


def measure(folder):
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    names = list(json.loads((folder / "index.json").read_text()))[::2]
    names = [name for name in names if len(load(folder, name)[0]) <= MOST_ROWS]
    print(json.dumps(overall([summary(list(table_rows(folder, name, with_peers=False))) for name in names])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--in-copy", action="store_true", help=argparse.SUPPRESS)
    args, rows = parser.parse_args(), []
    data = Path(args.data).resolve()
    if args.in_copy:
        return measure(data / "arena")
    for label in args.only:
        file, right, wrong = VARIANTS[label]
        with tempfile.TemporaryDirectory() as copy:
            for package in ("optsel", "studies"):
                shutil.copytree(ROOT / package, Path(copy, package))
            path = Path(copy, "optsel", file)
            path.write_text(path.read_text().replace(right, wrong))
            command = [sys.executable, "-m", "studies.ablations", data, "--in-copy"]
            found = json.loads(subprocess.check_output(command, cwd=copy))
        rows.append([label, *(f"{found[key]:.3f}" for key in ("score", "columns", "stability", "seconds"))])
    print_table(["Variant", "Score", "Columns", "Stability", "Seconds"], rows)


if __name__ == "__main__":
    main()
