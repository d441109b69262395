"""Breaks each rule of the search once, in a copy, and names a test that then fails: `python -m studies.breakages`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from studies.harness import print_table

ROOT = Path(__file__).resolve().parents[1]
TESTS = ["tests/search/test_rules.py", "tests/search/test_one_pass.py", "tests/saved/test_saved_models.py"]
# By rule: the file under optsel/, some of its text, and what takes its place.
BREAKAGES = {
    "the price of a column": ("search/sizing.py", "self.price * doublings", "0 * doublings"),
    "the price falls with the rows": ("search/sizing.py", "self.n_rows / _ROWS)", "0)"),
    "columns use up rows": ("search/sizing.py", "_ROWS_PER_COLUMN * sizes", "0 * sizes"),
    "the loss has a say": ("search/sizing.py", "if self.trusts_loss and", "if False and"),
    "other folds choose the size": ("search/curve.py", "others(fold, len(self.folds))", "slice(None)"),
    "other folds choose the weights": ("search/curve.py", "others(fold, len(folds))", "[fold]"),
    "a fold's order is from its training rows": (
        "search/seeding.py",
        "rank_fold, folds[step[0]],",
        "rank_fold, (np.concatenate(folds[step[0]]),) * 2,",
    ),
    "weights lean toward equal": ("models/families/mixtures.py", "PRIOR_ROWS / n_rows", "0"),
    "SHAP values vote": ("models/families/trees.py", "[Trees(seed=self.seed), *Linear", "[*Linear"),
    "the ridge votes": ("models/families/linear.py", "[self, Marginal(", "[Marginal("),
    "each column votes by itself": ("models/families/linear.py", ", Marginal(seed=self.seed)]", "]"),
    "near copies pool their votes": ("search/ranking/order.py", "+= shares[own].sum()", "+= 0"),
    "a voter's say": ("search/ranking/votes.py", "if len(voters) == 1 or", "if True or"),
    "pairs": ("search/ranking/votes.py", "if len(order) > _LAST_ROUND", "if False"),
    "novelty": ("search/ranking/order.py", "** (1 / (1 + len(order)))", "** 0"),
    "near copies": ("search/ranking/order.py", "copies.get(columns[best], [])", "[]"),
    "what a column adds": ("search/ranking/order.py", "+ exact.gains()", ""),
    "the filter's verdict": ("search/seeding.py", "_VERDICT_FACTOR = 2.0", "_VERDICT_FACTOR = 1.0"),
    "a trial must beat chance": ("search/challenge.py", "bound = -ndtri(", "bound = 0 * ndtri("),
    "a trial can win": ("search/challenge.py", "and wins(row, fits))", "and False)"),
    "part of the stack scores the trials": ("search/curve.py", "shortfalls < self.sizing.price", "shortfalls < np.inf"),
    "groups in the examination": (
        "search/examining/contrasts.py",
        "independent_parts(data, rows)",
        "np.arange(len(rows))",
    ),
    "close calls get more rows": ("search/growing/ladder.py", "if problem.rung_sizes else None", "if False else None"),
    "the noise of refitting": ("search/examining/contrasts.py", "(self._refit_variance or 0)", "0"),
    "the interval's factor": ("analysis/intervals.py", "/ n_folds * shared", "/ n_folds"),
    "the model file's checksum": ("saved/model_file.py", 'stored["sha256"] == _digest(stored["model"])', "True"),
}


def first_failure(folder):
    command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-p", "no:cacheprovider", *TESTS]
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    printed = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout
    return next(iter(re.findall(r"FAILED \S+::(\w+)", printed)), "NONE")


def main():
    rows = []
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name)
        for part in ("optsel", "tests"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        for rule in sys.argv[1:] or BREAKAGES:
            file, right, wrong = BREAKAGES[rule]
            source = (path := copy / "optsel" / file).read_text()
            assert source.count(right) == 1, rule
            path.write_text(source.replace(right, wrong))
            rows.append([rule, first_failure(copy)])
            path.write_text(source)
    print_table(["Broken rule", "First test that fails"], rows)


if __name__ == "__main__":
    main()
