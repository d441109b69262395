"""Wrote format-5.* and model-2/, when those formats were new. Never written again."""

import contextlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from optsel.cli import main
from tests.saved.test_saved_models import NEW, answers, fitted
from tests.stored.write_0_2 import visits

HERE = Path(__file__).resolve().parent
MODELS = [("linear+kernel+trees", "binary"), ("kernel", "quantity"), ("linear", "survival"), ("trees", "count")]


def write():
    (HERE / "model-2").mkdir(exist_ok=True)
    for family, kind in MODELS:
        model, stem = fitted(family, kind, ["age", "ward"]), HERE / "model-2" / f"{family.replace('+', '-')}-{kind}"
        model.save(stem.with_suffix(".json"))
        np.savetxt(stem.with_suffix(".txt"), answers(model, NEW[:8]))

    X, y = visits()
    os.chdir(tempfile.mkdtemp())
    X.assign(y=np.minimum(y, 3) + X["x1"] / 2, twin=X["x0"] * 2).to_csv("visits.csv", index=False)
    with contextlib.redirect_stdout(printed := io.StringIO()):
        main(["run", "visits.csv", "--target", "y", "--folds", "3", "--trials", "8", "--json"])
    result = json.loads(printed.getvalue())
    del result["storage"]
    (HERE / "format-5.json").write_text(json.dumps(result))
    shutil.copy("optsel-out/study.log", HERE / "format-5.log")


if __name__ == "__main__":
    write()
