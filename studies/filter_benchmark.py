"""The relevance filter's benchmarks, as Markdown tables: `python -m studies.filter_benchmark DATA [PART ...]`.

Times are one thread's CPU seconds, except in `threads`, which needs a quiet machine and runs only when named.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit

from optsel import RelevanceFilter
from optsel.relevance import sequence
from studies import filter_peers, tables
from tests.support import filter_cases, known_truth

MAKERS = known_truth.CASES | filter_cases.CASES
ADJUSTED_CASES = ("adjusted", "null_adjusted", "hazards", "null_hazards", "claims")
PLAIN_CASES = [name for name in known_truth.CASES if name not in ADJUSTED_CASES]
SLOW_CASES = ("tall", "xor_wide", "parity", "madelon")
SHAP_CASES = ("linear", "masked", "xor_noise", "friedman", "mixed", "dominated", "three_way", "genes", "null")
# With the number of tables of each.
ABLATED_CASES = {"linear": 3, "xor_noise": 3, "dominated": 3, "moderator": 3, "genes": 3, "parity": 1}


def make(name, seed, folder):
    if name == "madelon":
        table = tables.load(folder, name)
        return known_truth.Case(table.X, table.y, set(tables.index(folder)[name]["relevant"]))
    return MAKERS[name](np.random.default_rng(seed))


def measure(case, seed=0, clock=time.process_time, **settings):
    settings = {"given": getattr(case, "given", ())} | settings
    selector = RelevanceFilter(cv=TimeSeriesSplit() if case.ordered else None, random_state=seed, **settings)
    rows = {"groups": case.groups, "time": getattr(case, "time", None), "sample_weight": getattr(case, "weight", None)}
    rows["exposure"] = getattr(case, "exposure", None)
    start = clock()
    status = selector.fit(case.X, case.y, **rows).report_["status"]
    seconds = clock() - start
    tentative = (status.drop(list(case.relevant)) == "tentative").sum()
    return judged(set(status.index[status == "confirmed"]), case) | {"tentative noise": tentative, "seconds": seconds}


def judged(confirmed, case):
    found, false = len(confirmed & case.relevant), len(confirmed - case.relevant)
    return {
        "found": found,
        "false": false,
        "recall": found / len(case.relevant) if case.relevant else np.nan,
        "fdp": false / max(1, len(confirmed)),
    }


def repeat(name, n_seeds, args, **settings):
    seeds = range(args.first_seed, args.first_seed + (max(1, n_seeds // 4) if name in SLOW_CASES else n_seeds))
    return pd.DataFrame([measure(make(name, seed, args.data), seed, **settings) for seed in seeds])


def summary(runs):
    return {
        "Tables": len(runs),
        "Recall": "" if runs["recall"].isna().all() else f"{runs['recall'].mean():.3f}",
        "False discovery rate": f"{runs['fdp'].mean():.3f} ± {np.nan_to_num(runs['fdp'].sem()):.3f}",
        "Tables with a false finding": (runs["false"] > 0).sum(),
        "Noise left tentative": f"{runs['tentative noise'].mean():.1f}",
        "Seconds": f"{runs['seconds'].mean():.2f}",
    }


def quality(args, names=(*PLAIN_CASES, "madelon"), **settings):
    for name in names:
        yield {"Case": name} | summary(
            repeat(name, args.null_seeds if name.startswith("null") else args.seeds, args, **settings)
        )


def real(args):
    for name in tables.index(args.data):
        table = tables.load(args.data, name)
        plain = measure(known_truth.Case(table.X, table.y, set(table.X), table.groups))
        seeds = range(args.first_seed, args.first_seed + args.seeds // 2)
        runs = pd.DataFrame(measure(filter_cases.with_permuted_copy(table, np.random.default_rng(s)), s) for s in seeds)
        yield {
            "Table": name,
            "Shape": "{:,} x {:,}".format(*table.X.shape),
            "Confirmed": plain["found"],
            "Seconds": f"{plain['seconds']:.2f}",
            "With the copy: real confirmed": f"{runs['found'].mean():.1f}",
            "Permuted confirmed": f"{runs['false'].mean():.1f}",
            "False discovery rate": summary(runs)["False discovery rate"],
        }


def ablation(args):
    def without(part):
        if part == "neighbours":
            return mock.patch.object(sequence, "make_probes", partial(sequence.make_probes, with_neighbours=False))
        kept = [test for test in sequence.SHARES if test != part]
        return mock.patch.dict(sequence.SHARES, {test: sequence.SHARES[test] for test in kept}, clear=True)

    for name, n_seeds in ABLATED_CASES.items():
        row = {"Case": name}
        for part in ("nothing", *sequence.SHARES, "neighbours"):
            with without(part):
                runs = repeat(name, n_seeds, args)
            row["All tests" if part == "nothing" else f"Without {part}"] = (
                f"{runs['recall'].mean():.2f}, {runs['seconds'].mean():.2f} s"
            )
        yield row


def peers(args):
    def cell(result, case):
        if result["end"] != "finished":
            return f"{result['end']}, {result['seconds']:.1f}"
        selected = set(result["selected"])
        return f"{len(selected & case.relevant)}+{len(selected - case.relevant)}, {result['seconds']:.2f}"

    ratios = []
    for name in (*PLAIN_CASES, "madelon"):
        case = make(name, args.first_seed, args.data)
        own = min((measure(case) for _ in range(2)), key=lambda run: run["seconds"])
        results = filter_peers.race(case, args.peers, min(args.times * own["seconds"], args.patience), args.python)
        fastest = min((r for r in results.values() if r["end"] != "crashed"), key=lambda r: r["seconds"])
        ratio = fastest["seconds"] / own["seconds"]
        ratios.append(ratio)
        yield {
            "Case (relevant)": f"{name} ({len(case.relevant)})",
            "optsel": f"{own['found']}+{own['false']}, {own['seconds']:.2f}",
            **{peer: cell(result, case) for peer, result in results.items()},
            "Times faster": f"{'≥ ' * (fastest['end'] == 'stopped')}{ratio:.1f}",
        }
    yield {"Case (relevant)": "geometric mean", "Times faster": f"{np.exp(np.log(ratios).mean()):.1f}"}


def shap_alone(args):
    """Recall, false discovery rate and seconds, as means over the same tables."""

    def cell(runs):
        return f"{runs['recall'].mean():.2f}, {runs['fdp'].mean():.2f}, {runs['seconds'].mean():.2f} s".replace(
            "nan", "–"
        )

    def peer(case):
        result = filter_peers.run("BorutaShap", case, 10 * args.patience, args.python)
        return judged(set(result.get("selected", ())), case) | {"seconds": result["seconds"]}

    ratios = []
    for name in SHAP_CASES:
        cases = [make(name, args.first_seed + seed, args.data) for seed in range(args.peer_seeds)]
        ways = {"Default": measure, 'tests="shap"': partial(measure, tests="shap")}
        ways |= {"The same, fdr=0.3": partial(measure, tests="shap", fdr=0.3), "BorutaShap": peer}
        runs = {way: pd.DataFrame(map(run, cases)) for way, run in ways.items()}
        ratios.append(runs["BorutaShap"]["seconds"].sum() / runs['tests="shap"']["seconds"].sum())
        yield {"Case": name, **{way: cell(found) for way, found in runs.items()}, "Times faster": f"{ratios[-1]:.1f}"}
    yield {"Case": "geometric mean", "Times faster": f"{np.exp(np.log(ratios).mean()):.1f}"}


def _scaled(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = X[:, :5].sum(axis=1) + X[:, 5] * X[:, 6] + rng.normal(size=len(X)) > 0
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    support = RelevanceFilter().fit(X, y).support_
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "Shape": "{:,} x {:,}".format(*shape),
        "Found of 7 + false": f"{support[:7].sum()}+{support[7:].sum()}",
        "Seconds": f"{seconds:.2f}",
        "Table, MiB": X.nbytes >> 20,
        "Added by the fit, MiB": (peak - before) >> 10,
        "Process peak, MiB": peak >> 10,
    }


def scaling(args):
    for shape in [(100_000, 100), (1_000_000, 100), (200, 5000), (200, 50_000)]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            yield fresh.submit(_scaled, shape).result()


def threads(args):
    for name in ("tall", "xor_wide", "madelon"):
        case = make(name, 0, args.data)
        one, two = (min(measure(case, 0, time.perf_counter, n_jobs=n)["seconds"] for _ in range(2)) for n in (1, 2))
        yield {"Case": name, "One thread, s": f"{one:.2f}", "Two threads, s": f"{two:.2f}", "Gain": f"{one / two:.2f}"}


PARTS = {
    "quality": quality,
    "harder": partial(quality, names=filter_cases.CASES),
    "adjusted": partial(quality, names=ADJUSTED_CASES),
    "real": real,
    "ablation": ablation,
    "peers": peers,
    "shap": shap_alone,
    "shap-quality": partial(
        quality, names=(*SHAP_CASES, "grouped", "serial", "adjusted", "null_grouped", "null_serial"), tests="shap"
    ),
    "scaling": scaling,
    "threads": threads,
}


def print_table(rows):
    header = None
    for row in rows:
        if header is None:
            header = list(row)
            print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
        print("| " + " | ".join(str(row.get(column, "")) for column in header) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all but threads by default")
    parser.add_argument("--seeds", type=int, default=20, help="tables a case; a quarter as many for slow cases")
    parser.add_argument("--null-seeds", type=int, default=200, help="tables a case with nothing relevant")
    parser.add_argument("--peer-seeds", type=int, default=3, help="tables a case against BorutaShap")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--peers", nargs="+", choices=filter_peers.REQUIREMENTS, default=filter_peers.REQUIREMENTS)
    parser.add_argument("--patience", type=float, default=60, help="CPU seconds after which any peer is stopped")
    parser.add_argument("--times", type=float, default=100, help="and the multiple of optsel's time")
    parser.add_argument("--python", default="python3.14", help="builds the peers' environments; some need 3.12")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    measure(make("xor32", 0, args.data))  # The first fit also loads libraries.
    for part in args.parts or [part for part in PARTS if part != "threads"]:
        print(f"\n## {part}\n")
        print_table(PARTS[part](args))


if __name__ == "__main__":
    main()
