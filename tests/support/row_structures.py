"""Tables whose rows are tied to each other, and tables that only look so. Each takes a generator, and gives X and y."""

import itertools

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def normal(rng, n_rows, n_columns):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")


def drifting(rng, n_rows, n_columns, memory=0.95):
    return pd.DataFrame(lfilter([1], [1, -memory], normal(rng, n_rows + 200, n_columns), axis=0)[200:]).add_prefix("x")


def clinic(rng, n_rows):
    flags = (normal(rng, n_rows, 8) > 0.5).add_prefix("has_")
    measured = {"age": rng.integers(30, 90, n_rows), "bmi": rng.normal(27, 4, n_rows).round(1)}
    return flags.assign(**measured, sbp=rng.integers(100, 180, n_rows), ward=rng.choice(list("abcd"), n_rows))


def oversampled(rng, X, n_rare, n_added, jitter=0.0):
    rows = rng.permutation(np.r_[np.arange(len(X)), rng.integers(n_rare, size=n_added)])
    X = X.iloc[rows].reset_index(drop=True)
    return (X + jitter * rng.normal(size=X.shape) if jitter else X), rows < n_rare


def visits(rng, name, sizes, n_columns=12, noise=0.3, as_text=False):
    who = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = normal(rng, len(sizes), n_columns).iloc[who].reset_index(drop=True) + noise * normal(rng, len(who), n_columns)
    numbers = rng.choice(900_000, len(sizes), replace=False)[who]
    return X.assign(**{name: numbers.astype(str).astype(object) + "k" if as_text else numbers}), who % 2


def dated(rng, label, n_rows=500, n_drifting=10, n_others=0):
    X = drifting(rng, n_rows, n_drifting).join(normal(rng, n_rows, n_others).add_prefix("plain_"))
    order = rng.permutation(n_rows)
    X = label(X, pd.date_range("2021-03-01", periods=n_rows))
    return X.iloc[order], drifting(rng, n_rows, 1).x0.to_numpy()[order]


def panel(rng):
    X = pd.concat([drifting(rng, 80, 9) for _ in range(20)], keys=range(20), names=["subject", "step"])
    X += np.tile(drifting(rng, 80, 9), (20, 1)) + 3 * np.repeat(normal(rng, 20, 9), 80, axis=0)
    X["date"] = np.tile(pd.date_range("2020-01-01", periods=80), 20)
    return X, X.pop("x0") + 0


def with_effect(rng, X, codes=None):
    effect = rng.normal(size=len(X)) if codes is None else 3 * rng.normal(size=codes.max() + 1)[codes]
    return X, effect + rng.normal(size=len(X))


def ward(rng, name, n_levels):
    codes = rng.integers(n_levels, size=900)
    X = normal(rng, 900, 10)
    X[["x0", "x1"]] += 2 * rng.normal(size=(n_levels, 2))[codes]
    return with_effect(rng, X.assign(**{name: [f"w{code}" for code in codes]}), codes)


def survey(rng, n_items):
    answers = (3 + rng.normal(size=(1500, 1)) + 0.7 * normal(rng, 1500, n_items)).round().clip(1, 5)
    answers[:120] = rng.integers(1, 6, size=(120, 1))  # Those who tick one box all the way down.
    return answers, answers.x0 + answers.x1 > 6


def fraction(rng):
    runs = np.array(list(itertools.product([-1, 1], repeat=5)))
    factors = np.column_stack([*runs.T, *(runs[:, list(c)].prod(axis=1) for c in itertools.combinations(range(5), 3))])
    return with_effect(rng, np.tile(factors, (4, 1)))


def spectra(rng):
    bands = np.cumsum(rng.normal(size=(4, 100)), axis=1) * [[0], [0.02], [0.01], [0.004]] + [[1], [0], [0], [0]]
    return with_effect(rng, rng.normal(size=(250, 4)) @ bands)


def registry(rng):
    enrolled = pd.Timestamp("1997-01-01") + pd.to_timedelta(np.sort(rng.integers(1500, size=500)), unit="D")
    X = clinic(rng, 500).assign(enrolled=enrolled, year=enrolled.year, number=np.arange(500))
    return X, np.minimum(rng.exponential(2000, 500), np.linspace(2300, 500, 500))


def births(rng):
    age = rng.uniform(20, 90, 800)
    X = normal(rng, 800, 10).add((age - 55) / 30, axis=0)
    return X.assign(born=pd.Timestamp("2020-01-01") - pd.to_timedelta(age * 365, unit="D")), X.x0 + age / 20


def shared_gaps(rng):
    X = normal(rng, 600, 20)
    X.loc[rng.random(600) < 0.4, "x1":] = np.nan
    return with_effect(rng, X)


# By name: the table, and whether it has copies, which column names subjects, and which gives the time.
TIED = {
    "oversampled": (lambda r: oversampled(r, normal(r, 900, 6), 40, 500), (True, None, None)),
    "jittered": (lambda r: oversampled(r, normal(r, 400, 20), 30, 340, 0.08), (True, None, None)),
    "a few copies": (lambda r: oversampled(r, normal(r, 400, 12), 200, 30), (True, None, None)),
    "rare class doubled": (lambda r: oversampled(r, normal(r, 20_000, 10), 60, 120), (True, None, None)),
    "clinic oversampled": (lambda r: oversampled(r, clinic(r, 700), 50, 400), (True, None, None)),
    "flags oversampled": (lambda r: oversampled(r, normal(r, 400, 40) > 0, 40, 300), (True, None, None)),
    "wide oversampled": (lambda r: oversampled(r, normal(r, 70, 3000), 15, 40, 0.1), (True, None, None)),
    "two columns oversampled": (lambda r: oversampled(r, normal(r, 330, 2), 30, 270), (True, None, None)),
    "pairs": (lambda r: visits(r, "c4", [2] * 150, noise=0.4), (False, "c4", None)),
    "unequal visits": (lambda r: visits(r, "who", r.integers(1, 15, 50), 20, 0.9, True), (False, "who", None)),
    "faint, but named": (lambda r: visits(r, "MRN", [8] * 70, noise=1.6), (False, "MRN", None)),
    "many subjects": (lambda r: visits(r, "k", [3] * 20_000, 8, 0.4), (False, "k", None)),
    "few subjects": (lambda r: visits(r, "mouse", [30] * 12, noise=1), (False, "mouse", None)),
    "dates": (lambda r: dated(r, lambda X, days: X.assign(c=days)), (False, None, "c")),
    "dates as text": (lambda r: dated(r, lambda X, d: X.assign(c=d.strftime("%d/%m/%Y"))), (False, None, "c")),
    "dated index": (lambda r: dated(r, lambda X, days: X.set_index(days), 300, 4, 20), (False, None, "the index")),
    "numbered weeks": (lambda r: dated(r, lambda X, d: X.assign(week=range(len(d)))), (False, None, "week")),
    "panel": (panel, (False, "subject", "date")),
}
UNTIED = {
    "clinic": lambda r: with_effect(r, clinic(r, 5000)),
    "age and flags": lambda r: with_effect(r, clinic(r, 400).iloc[:, 4:9]),
    "one column and flags": lambda r: with_effect(r, (normal(r, 300, 6) > 0).assign(dose=r.random(300))),
    "two columns": lambda r: with_effect(r, normal(r, 500, 2).round(2)),
    "ward": lambda r: ward(r, "ward", 25),
    "product": lambda r: ward(r, "product_id", 200),
    "short survey": lambda r: survey(r, 5),
    "long survey": lambda r: survey(r, 25),
    "factorial": lambda r: with_effect(r, np.tile(list(itertools.product([1, 2, 100], repeat=4)), (3, 1))),
    "fractional factorial": fraction,
    "sparse counts": lambda r: with_effect(r, r.poisson(1 / np.arange(2, 200), size=(2000, 198))),
    "very sparse counts": lambda r: with_effect(r, r.poisson(0.03, size=(1000, 40))),
    "sparse amounts": lambda r: with_effect(r, r.lognormal(size=(1000, 15)) * (r.random((1000, 15)) < 0.1)),
    "counts of one size": lambda r: with_effect(r, r.poisson(r.lognormal(3, 1, (300, 1)) * r.lognormal(size=60))),
    "spectra": spectra,
    "skewed": lambda r: with_effect(r, np.exp(3 * normal(r, 400, 3))),
    "registry": registry,
    "births": births,
    "shared gaps": shared_gaps,
    "long tail": lambda r: (normal(r, 800, 5), r.pareto(1.5, 800) * (r.random(800) < 0.4)),
}
