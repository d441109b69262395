"""The defaults on ordinary tables that could fool them: `python -m studies.ordinary_tables DATA [PART ...]`."""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from optsel import RelevanceFilter, StructureWarning, SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.structure.finding import examine
from studies import tables
from studies.harness import machine, print_table
from tests.support import row_structures, traps

NOISE = ("oversampled", "visits", "dated")
# The least score on a second table of the same kind, which shows that the model uses what was selected.
USED = {"shared_trend": 0.9, "tiny_values": 0.9, "rare_flag": 0.9}
REFUSED = {"stray_mark": "'?'", "shuffled_index": "another order"}


def outcome(name, seed):
    """Whether the answer is right, and for noise the assessed score."""
    trap = traps.make(name, seed)
    try:
        search = SubsetSearch(random_state=seed).fit(trap.X, trap.y, **trap.fit)
    except ValueError as error:
        return name in REFUSED and REFUSED[name] in str(error), np.nan
    selected, confirmed = set(search.get_feature_names_out()), set(search.relevance_.get_feature_names_out())
    if name in NOISE:
        assessment = assess(search, trap.X, trap.y, random_state=seed)
        return not (search.found_signal_ or assessment.found_signal), assessment.score
    if name == "shared_gaps":
        return confirmed == trap.relevant, np.nan
    is_right = trap.relevant <= (confirmed if name == "unequal_sites" else selected) and "id" not in selected
    if name == "wild_target":
        is_right &= selected == trap.relevant and search.structure_.wild_rows == [trap.y.argmax()]
    if name in USED:
        new = traps.make(name, seed + 10_000)
        X, y = new.X, new.y
        score = (
            roc_auc_score(y, search.predict_proba(X)[:, 1]) if name == "tiny_values" else r2_score(y, search.predict(X))
        )
        is_right &= score >= USED[name]
    return is_right, np.nan


def trap_rows(args):
    for name in args.traps:
        right, scores = zip(*(outcome(name, args.first_seed + seed) for seed in range(args.seeds)))
        yield name, f"{sum(right)} of {len(right)}", f"{np.mean(scores):.3f}" if name in NOISE else ""


def finding_rows(args):
    def found(make, seed):
        structure = examine(*make(np.random.default_rng(args.first_seed + seed)), cvs=[5]).structure
        return structure and (structure.copies > 0, structure.subjects, structure.time)

    untied = {name: (make, None) for name, make in row_structures.UNTIED.items()}
    for kind, cases in (("with structure", row_structures.TIED), ("that only look so", untied)):
        wrong = {
            name: sum(found(make, seed) != right for seed in range(args.seeds)) for name, (make, right) in cases.items()
        }
        misses = ", ".join(f"{name} {count}" for name, count in wrong.items() if count)
        yield (
            f"{len(cases)} kinds {kind}",
            f"{len(cases) * args.seeds - sum(wrong.values())} of {len(cases) * args.seeds}",
            misses,
        )


def public_rows(args):
    """Where nothing is found, the result is the same as without looking."""
    names = [
        f"{folder}{name}" for folder in ("", "small/", "survival/") for name in tables.index(f"{args.data}/{folder}")
    ]
    for name in names:
        splits = [tables.load_part(args.data, name).split(seed) for seed in range(5)]
        tied = [(a, b) for a, b in splits if a.groups is None and examine(a.X, a.y, cvs=[5]).structure]
        if tied:
            scores = [
                [_test_score(*split, **rows) for split in tied] for rows in ({}, {"groups": False, "time": False})
            ]
            yield name, len(tied), *(f"{np.mean(found):.4f}" for found in scores)


def _test_score(train, test, **rows):
    search = SubsetSearch().fit(train.X, train.y, **rows)
    if train.task == "regression":
        return r2_score(test.y, search.predict(test.X))
    return roc_auc_score(test.y, search.predict_proba(test.X)[:, 1])


def time_rows(args):
    rng = np.random.default_rng(args.first_seed)
    for n_rows, n_columns in ((300, 20), (1000, 100), (1_000_000, 20), (100, 50_000), (1000, 50_000)):
        X = pd.DataFrame(rng.standard_normal((n_rows, n_columns), np.float32)).add_prefix("x")
        y = X.x0 + X.x1 + rng.normal(size=n_rows)
        X["ward"], X["seen"] = pd.Categorical(rng.integers(30, size=n_rows)), rng.integers(n_rows, size=n_rows)
        X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=n_rows), unit="D")
        plain, looking = (
            min(_seconds(work) for _ in range(3)) for work in (partial(prepare, X, y), partial(examine, X, y, cvs=[5]))
        )
        fits = [_seconds(partial(selector.fit, X, y)) for selector in (RelevanceFilter(), SubsetSearch())]
        yield (
            f"{n_rows:,} × {n_columns:,}",
            f"{looking - plain:.3f}",
            *(f"{(looking - plain) / fit:.1%}" for fit in fits),
        )


def _seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


PARTS = {
    "traps": (["Table", "Right", "Mean assessed score"], trap_rows),
    "finding": (["Tables", "Right", "Wrong on"], finding_rows),
    "public": (["Table", "Splits with a finding", "Test score", "Without looking"], public_rows),
    "time": (["Table", "Seconds to look", "Of the filter's fit", "Of the search's"], time_rows),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public tables")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--traps", nargs="+", default=list(traps.TRAPS))
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore", StructureWarning)
    print(machine())
    for part in args.parts:
        header, rows = PARTS[part]
        print_table(header, list(rows(args)))


if __name__ == "__main__":
    main()
