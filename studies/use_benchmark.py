"""From result to use: refits, the assessed interval, and predicting from a file.

python -m studies.use_benchmark DATA [--only PART ...] [--first-seed N] [--tables N] [--nested]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer
from threadpoolctl import threadpool_limits

import optsel
from optsel import SubsetSearch, assess, validate
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.models.scoring import Scoring
from optsel.targets.predictions import Predictions
from studies import tables
from studies.harness import machine, print_table
from tests.support.processes import stopwatch

REFITTED = ("small/wdbc", "small/college", "support2", "spambase", "ames", "credit_default")
MOST_ROWS = 3000


def _samples(folder, name, seed):
    """Two samples that share no row, and test rows."""
    table = tables.load_part(folder, name)
    first, second, test = np.array_split(np.random.default_rng(seed).permutation(len(table.y)), 3)
    return table.rows(first[:MOST_ROWS]), table.rows(second[:MOST_ROWS]), table.rows(test)


def _fitted(sample, X=None, **options):
    with stopwatch(time.process_time) as seconds:
        search = SubsetSearch(**options).fit(sample.X if X is None else X, sample.y, groups=False, time=False)
    return search, seconds[0]


def _refit(folder, name, seed):
    first, second, test = _samples(folder, name, seed)
    earlier, (fresh, fresh_seconds) = _fitted(first)[0], _fitted(second)
    columns = list(earlier.get_feature_names_out())
    strongest = earlier.landscape_.features()["effect"][columns].idxmax()
    spoilt = second.X.assign(**{strongest: second.X[strongest].sample(frac=1, random_state=seed).array})
    found = [len(columns), np.isin(columns, fresh.get_feature_names_out()).mean()]
    scorer = get_scorer(fresh.landscape_.metric)
    for start in (earlier, columns):
        later, seconds = _fitted(second, start_from=start)
        own, other = (scorer(each.best_estimator_, each.transform(test.X), test.y) for each in (later, fresh))
        has_gone = strongest not in _fitted(second, spoilt, start_from=start)[0].get_feature_names_out()
        found += [
            np.isin(columns, later.get_feature_names_out()).mean(),
            seconds / fresh_seconds,
            own - other,
            has_gone,
        ]
    return found


def refits(args):
    seeds, rows = range(args.first_seed, args.first_seed + (args.tables or 5)), []
    for name in REFITTED:
        rows.append([name, *np.mean([_refit(args.data, name, seed) for seed in seeds], axis=0)])
    rows.append(["mean", *np.mean([row[1:] for row in rows], axis=0)])
    forms = ["{}", "{:.0f}", "{:.0%}", *["{:.0%}", "{:.2f}", "{:+.4f}", "{:.0%}"] * 2]
    measures = ["Time", "Score", "Noise gone"]
    header = [
        "Table",
        "Columns",
        "Kept by a fresh fit",
        "From the model: kept",
        *measures,
        "From names: kept",
        *measures,
    ]
    print_table(header, [[form.format(cell) for form, cell in zip(forms, row)] for row in rows])


def _population(kind, n_rows, rng):
    """Twelve columns, of which five matter less and less. A group is five rows that share much."""
    X, own, groups = rng.normal(size=(n_rows, 12)), 0, None
    if kind == "groups":
        groups = np.arange(n_rows) // 5
        X, own = 0.6 * X + 0.8 * rng.normal(size=X.shape)[groups], rng.normal(size=n_rows)[groups]
    risk = X[:, :5] @ [0.9, 0.7, 0.5, 0.3, 0.2] + own
    if kind == "survival":
        lasts, leaves = rng.exponential(np.exp(-risk / 2)), rng.exponential(2, n_rows)
        return X, pd.DataFrame({"event": lasts <= leaves, "time": np.minimum(lasts, leaves)}), groups
    return X, risk + rng.normal(size=n_rows) if kind == "quantity" else risk + rng.logistic(size=n_rows) > 0, groups


def _bootstrap_width(X, y, predictions, rng):
    data, answers = prepare(X, y), predictions.to_numpy(float)
    answers = np.column_stack([1 - answers, answers]) if data.target.HAS_CLASSES else answers
    scoring = Scoring.of(None, data, learner_for(None), [])
    draws = rng.integers(len(X), size=(200, len(X)))
    return np.ptp(np.quantile([scoring(Predictions(answers[rows]), data, rows) for rows in draws], [0.025, 0.975]))


def _interval(kind, n_rows, model, seed, is_nested):
    rng = np.random.default_rng([seed, n_rows])
    X, y, groups = _population(kind, n_rows, rng)
    search, ties = SubsetSearch(model), {"groups": False if groups is None else groups, "time": False}
    truth = validate(search.fit(X, y, **ties), *_population(kind, 20_000, rng)[:2]).score
    result = assess(search, X, y, **ties, random_state=seed) if is_nested else search.assessment_
    low, high = result.score_interval
    ratio = (high - low) / _bootstrap_width(X, y, result.predictions, rng) if groups is None else np.nan
    return low <= truth <= high, ratio


INTERVALS = [
    (kind, n_rows, "linear", 1) for kind in ("binary", "quantity", "groups", "survival") for n_rows in (200, 2000)
]
INTERVALS += [("binary", 500, None, 0.5)]


def intervals(args):
    rows = []
    for kind, n_rows, model, share in INTERVALS:
        seeds = range(args.first_seed, args.first_seed + int(share * (args.tables or 100)))
        covers, ratios = np.array([_interval(kind, n_rows, model, seed, args.nested) for seed in seeds]).T
        widths = "" if kind == "groups" else f"{ratios.mean():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        rows.append([kind, n_rows, model or "default", len(seeds), f"{covers.mean():.0%}", widths])
        print(rows[-1], file=sys.stderr, flush=True)
    print_table(["Target", "Rows", "Model", "Tables", "Covered", "Width against the bootstrap"], rows)


PLAIN = """
import sys, optsel, pandas
optsel.load(sys.argv[1]).predict_proba(pandas.read_csv(sys.argv[2]))
"""


def predicting(_):
    rng, rows = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(size=(1_000_000, 18)).round(4)).add_prefix("x")
    table = table.assign(ward=rng.choice(["east", "north", "west"], len(table)), id=np.arange(len(table)))
    sick = table.iloc[:, :6].sum(axis=1) + (table["ward"] == "west") + rng.logistic(size=len(table)) > 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(new := folder / "new.csv", index=False)
        table.assign(sick=sick)[:3000].to_csv(folder / "first.csv", index=False)
        for family in ("linear", "trees"):
            options = ["--target", "sick", "--model", family, "--no-assess", "--out", folder / family]
            _seconds("-m", "optsel", "run", folder / "first.csv", *options)
            model = optsel.load(folder / family)
            with stopwatch(time.perf_counter) as inside:
                model.predict_proba(pd.read_csv(new))
            script = min(_seconds("-c", PLAIN, folder / family, new) for _ in range(3))
            ours = min(
                _seconds("-m", "optsel", "predict", folder / family, new, "-o", folder / "out.csv") for _ in range(3)
            )
            rows.append([family, f"{ours:.2f}", f"{script:.2f}", f"{ours / script:.2f}", f"{inside[0]:.2f}"])
    print_table(
        ["Model", "optsel predict, s", "A script with pandas, s", "Ratio", "That script after its imports, s"], rows
    )


def _seconds(*arguments):
    with stopwatch(time.perf_counter) as seconds:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return seconds[0]


PARTS = {part.__name__: part for part in (refits, intervals, predicting)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--nested", action="store_true", help="the intervals of `assess`, not of `assessment_`")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tables", type=int, help="how many seeds")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(machine())
    for name in args.only:
        with threadpool_limits(None if name == "predicting" else 1):
            PARTS[name](args)


if __name__ == "__main__":
    main()
