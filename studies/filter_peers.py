"""Other all-relevant filters, each in an environment of its own: their licences and pins differ from ours."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from optsel.data.dataset import prepare
from studies.tables import CACHE

# Usually fastest first, so that the others can be stopped early.
REQUIREMENTS = {
    "BorutaShap": ["borutashap-modern==1.1.0", "lightgbm"],
    "GrootCV": ["arfs==3.0.0", "pandas<3", "scikit-learn==1.6.1", "setuptools<80"],
    "BorutaPy": ["Boruta==0.4.3", "pandas"],
    "boruta-fru": ["boruta-fru==0.1.0", "pandas>=3", "pyarrow"],
    "bankai-boruta": ["bankai-boruta==0.1.0a12", "pandas"],
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


def environment(peer, python):
    """The peer's interpreter. `python` builds it on first use."""
    folder = CACHE / "filter-peers" / peer
    if not (folder / "ready").exists():
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def run(peer, case, seconds, python):
    """How the peer's fit ended (finished, crashed or stopped), its CPU seconds and its selection."""
    data = prepare(case.X, case.y)
    with tempfile.TemporaryDirectory() as folder:
        path, out, table = Path(folder) / "table.npz", Path(folder) / "result.json", data.table
        np.savez(path, values=table.values, names=table.names, categorical=table.categorical, y=data.y)
        command = [
            environment(peer, python),
            Path(__file__).with_name("filter_peer_run.py"),
            peer,
            path,
            str(seconds),
            out,
        ]
        done = subprocess.run(command, env=os.environ | ONE_THREAD, cwd=folder, capture_output=True, text=True)
        if done.returncode == -signal.SIGPROF:
            return {"end": "stopped", "seconds": seconds}
        if done.returncode:
            raise RuntimeError(f"{peer} could not start:\n{done.stderr[-2000:]}")
        return json.loads(out.read_text())


def race(case, peers, seconds, python):
    """Each peer's result. One is stopped after `seconds`, or once it is slower than one that finished."""
    results = {}
    for peer in peers:
        results[peer] = run(peer, case, max(1.0, seconds), python)
        if results[peer]["end"] == "finished":
            seconds = min(seconds, results[peer]["seconds"])
    return results
