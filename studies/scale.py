"""Tall, large and sparse tables: `python -m studies.scale FOLDER [--only PART ...]`.

FOLDER takes the generated Parquet files, about 4 GB. Each measured job runs in a new process, on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
from scipy import sparse
from sklearn.metrics import roc_auc_score

from studies.harness import machine, print_table
from studies.tables import ten_true_columns

TRUE = [f"x{j}" for j in range(10)]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def in_new_process(*arguments):
    """Its last line of output, its seconds and its peak memory in GB."""
    started = time.monotonic()
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return printed.strip().rpartition("\n")[2], time.monotonic() - started, usage.ru_maxrss / 1e6


def job(name, *arguments):
    printed, _, peak = in_new_process("studies.scale", "--job", json.dumps([name, *arguments]))
    return json.loads(printed) | {"peak": peak}


def fitted(X, y, new_rows=None, **options):
    from optsel import SubsetSearch

    started = time.monotonic()
    search = SubsetSearch(**options).fit(X, y)
    found = {"seconds": time.monotonic() - started}
    found["roles"] = search.landscape_.features().query("selected")["role"].to_dict()
    if new_rows is not None:
        found["score"] = roc_auc_score(new_rows[1], search.predict_proba(new_rows[0])[:, 1])
    return found


def fit_generated(n_rows, n_columns, seed, is_binary=True, options=None):
    new_rows = ten_true_columns(200_000, n_columns, seed + 1000) if is_binary else None
    return fitted(*ten_true_columns(n_rows, n_columns, seed, is_binary), new_rows, **options or {})


def fit_dataset(path):
    return fitted(pyarrow.dataset.dataset(path), "y")


def fit_sparse(seed):
    """Columns are as common as words, and ten of the commoner ones matter."""
    rng, n_rows, n_columns = np.random.default_rng(seed), 40_000, 80_000
    shares = 1 / (np.arange(n_columns) + 20)
    columns = rng.choice(n_columns, 50 * n_rows, p=shares / shares.sum())
    X = sparse.csr_array((np.ones(len(columns)), (np.repeat(np.arange(n_rows), 50), columns)), (n_rows, n_columns))
    true = np.sort(rng.choice(500, 10, replace=False))
    y = rng.logistic(size=n_rows) < X[:, true] @ rng.choice([-2.0, -1.5, 1.5, 2.0], 10)
    return fitted(X, y) | {"true": [f"x{j}" for j in true]}


def lightgbm_with_shap(n_rows, n_columns, seed, stops_early):
    """Fit on all columns, rank by SHAP on 10,000 rows, and refit on the best ten. It is told that ten matter."""
    import lightgbm as lgb

    def fit(X, y):
        if not stops_early:
            return lgb.LGBMClassifier(verbose=-1, n_jobs=1).fit(X, y)
        cut, model = int(0.9 * len(y)), lgb.LGBMClassifier(n_estimators=2000, verbose=-1, n_jobs=1)
        return model.fit(
            X[:cut], y[:cut], eval_X=X[cut:], eval_y=y[cut:], callbacks=[lgb.early_stopping(20, verbose=False)]
        )

    (X, y), new_rows = ten_true_columns(n_rows, n_columns, seed), ten_true_columns(200_000, n_columns, seed + 1000)
    started = time.monotonic()
    best = np.argsort(-np.abs(fit(X, y).predict(X[:10_000], pred_contrib=True)[:, :-1]).mean(axis=0))[:10]
    model, seconds = fit(X[:, best], y), time.monotonic() - started
    score = roc_auc_score(new_rows[1], model.predict_proba(new_rows[0][:, best])[:, 1])
    return {"seconds": seconds, "score": score, "roles": {f"x{j}": "" for j in best}}


def write_parquet(folder, n_files, n_rows, coarse):
    """Each file is sorted by the target."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(n_files):
        X, y = ten_true_columns(n_rows, 100, number, coarse=coarse)
        order = np.argsort(y, kind="stable")
        table = pa.table(dict(zip((f"x{j}" for j in range(100)), np.asfortranarray(X[order]).T)) | {"y": y[order]})
        pyarrow.parquet.write_table(table, Path(folder, f"part-{number:02}.parquet"))
    return {}


def found_of(result):
    chosen, true = set(result["roles"]), set(result.get("true", TRUE))
    return f"{len(chosen & true)} true, {len(chosen - true)} other"


def sure(args):
    """Two at a time, so its times are not for quoting."""
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda seed: job("fit_generated", 500_000, 60, seed, seed % 2 == 0), args.seeds))
    rows = [
        [seed, "quantity" if seed % 2 else "classes", found_of(own), list(own["roles"].values()).count("indispensable")]
        for seed, own in zip(args.seeds, found)
    ]
    print_table(["Seed", "Target", "Chosen of 500,000 × 60", "Indispensable"], rows)


def memory(args):
    rows = []
    for name, size, shape in (("2gb", "2 GB", (1, 2_500_000, False)), ("30gb", "30 GB", (38, 1_000_000, True))):
        if not (path := Path(args.folder, name)).exists():
            job("write_parquet", str(path), *shape)
        out = Path(args.folder, f"{name}-{time.time_ns()}")
        if name == "2gb":
            own = job("fit_dataset", str(path))
            rows.append([size, "`fit`", f"{own['seconds']:.0f}", f"{own['peak']:.2f}", found_of(own)])
        commands = {"run": [path, "--target", "y", "--out", out], "validate": [out, path]}
        for command, arguments in (commands | {"predict": [out, path, "-o", out / "predictions.csv"]}).items():
            _, seconds, peak = in_new_process("optsel", command, *arguments)
            chosen = json.loads((out / "model.json").read_text())["model"]["columns"]
            found = found_of({"roles": chosen}) if command == "run" else ""
            rows.append([size, f"`optsel {command}`", f"{seconds:.0f}", f"{peak:.2f}", found])
    own = job("fit_sparse", 1)
    rows.append(["40,000 × 80,000, sparse", "`fit`", f"{own['seconds']:.0f}", f"{own['peak']:.2f}", found_of(own)])
    print_table(["Table", "Job", "Seconds", "Peak, GB", "Chosen"], rows)


def peer(_):
    found = {
        "optsel": job("fit_generated", 4_000_000, 100, 50),
        "LightGBM, 100 trees, with SHAP": job("lightgbm_with_shap", 4_000_000, 100, 50, False),
        "LightGBM, stopped early, with SHAP": job("lightgbm_with_shap", 4_000_000, 100, 50, True),
    }
    rows = [
        [name, f"{own['seconds']:.0f}", f"{own['score']:.4f}", f"{own['peak']:.1f}", found_of(own)]
        for name, own in found.items()
    ]
    print_table(["4 million × 100 (3.2 GB)", "Seconds", "ROC AUC on new rows", "Peak, GB", "Chosen"], rows)


def cores(_):
    rows = []
    for seed in (60, 61, 62):
        one, two = (job("fit_generated", 30_000, 80, seed, seed != 61, {"n_jobs": n_jobs}) for n_jobs in (1, 2))
        with ThreadPoolExecutor(2) as threads:  # What the machine can give: two separate fits at once.
            pair = list(threads.map(lambda _, seed=seed: job("fit_generated", 30_000, 80, seed, seed != 61), range(2)))
        ratios = one["seconds"] / two["seconds"], 4 * one["seconds"] / sum(own["seconds"] for own in pair)
        is_same = all(one.get(key) == two.get(key) for key in ("roles", "score"))
        rows.append([seed, f"{one['seconds']:.1f}", f"{two['seconds']:.1f}", *(f"{r:.2f}" for r in ratios), is_same])
    print_table(["Seed", "One core, s", "Two, s", "Speed-up", "That of two separate fits", "Same result"], rows)


def growth(_):
    rows = []
    for shapes in (((50_000, 60), (500_000, 60)), ((200, 5000), (200, 50_000))):
        small, large = (job("fit_generated", *shape, 70, False) for shape in shapes)
        ratios = (f"{large[key] / small[key]:.1f}" for key in ("seconds", "peak"))
        rows.append([*("{:,} × {:,}".format(*shape) for shape in shapes), f"{small['seconds']:.1f}", *ratios])
    print_table(["Table", "Ten times larger", "Seconds", "Times the time", "Times the memory"], rows)


def timeouts(_):
    rows = []
    for seconds in (2, 5, 15, None):
        own = job("fit_generated", 300_000, 100, 80, True, {"timeout": seconds})
        rows.append([seconds, f"{own['seconds']:.1f}", f"{own['score']:.4f}", found_of(own)])
    print_table(["`timeout` on 300,000 × 100", "Seconds", "ROC AUC on new rows", "Chosen"], rows)


def main():
    parts = {part.__name__: part for part in (sure, memory, peer, cores, growth, timeouts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=".cache")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 120))
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        warnings.simplefilter("ignore")
        print(json.dumps(globals()[args.job[0]](*args.job[1:])))
        return
    print(machine())
    for name in args.only:
        parts[name](args)


if __name__ == "__main__":
    main()
