"""More tables with known relevant columns, made to be unlike those of known_truth.py and hard on shadows.

Each takes a random generator. In a name that starts with `null_`, nothing is relevant.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from tests.support import known_truth


@dataclass
class Case(known_truth.Case):
    time: np.ndarray | None = None
    weight: np.ndarray | None = None


def _case(signal, noise, y, **rows):
    return Case(pd.DataFrame({**noise, **signal}), y, set(signal), **rows)


def _columns(make, count, prefix="n"):
    return {f"{prefix}{j}": make() for j in range(count)}


def _awkward_noise(rng, n, each=8):
    """Skewed, rare, tied, gappy and many-levelled columns, some of them nearly equal."""
    rare = rng.random(n) < 0.01
    return {
        **_columns(lambda: np.exp(3 * rng.normal(size=n)), each, "skewed"),
        **_columns(lambda: rng.random(n) < 4 / n, each, "rare"),
        **_columns(lambda: rare ^ (rng.random(n) < 0.002), each, "twin"),
        **_columns(lambda: rng.poisson(0.2, n), each, "count"),
        **_columns(lambda: np.where(rng.random(n) < 0.9, np.nan, rng.normal(size=n)), each, "gappy"),
        **_columns(lambda: pd.Categorical(rng.zipf(1.3, n) % 500), each, "label"),
    }


def parity(rng):
    """2000 x 10, the parity of three columns: no single column or pair shows anything."""
    s = _columns(lambda: rng.integers(2, size=2000), 3, "s")
    return _case(s, _columns(lambda: rng.integers(2, size=2000), 7), (sum(s.values()) + (rng.random(2000) < 0.05)) % 2)


def moderator(rng):
    """1000 x 100, a column that only changes how two strong ones interact."""
    s = _columns(lambda: rng.normal(size=1000), 3, "s")
    a, b, c = s.values()
    return _case(s, _columns(lambda: rng.normal(size=1000), 97), a + b + 0.3 * a * b * c + rng.normal(size=1000))


def rare_class(rng):
    """3000 x 52, five classes, one of 1%; a column, a category and missingness each mark one."""
    y = rng.choice(5, size=3000, p=[0.5, 0.25, 0.14, 0.1, 0.01])
    s = {
        "marks_rare": rng.normal(size=3000) + 1.3 * (y == 4),
        "spreads": rng.normal(size=3000) * np.where(y == 1, 1.3, 1),
        "goes_missing": np.where(rng.random(3000) < np.where(y == 2, 0.25, 0.1), np.nan, rng.normal(size=3000)),
        "label": pd.Categorical(np.where((y == 3) & (rng.random(3000) < 0.2), 7, rng.integers(30, size=3000))),
    }
    return _case(s, _awkward_noise(rng, 3000), y)


def skewed(rng, relevant=True):
    """1500 x 51, a log-normal target whose spread follows one column, among awkward noise."""
    s = _columns(lambda: rng.normal(size=1500), 3, "s")
    y = np.exp(s["s0"] + 0.3 * s["s1"] + np.exp(0.4 * s["s2"]) * rng.normal(size=1500))
    return _case(s if relevant else {}, _awkward_noise(rng, 1500), y)


def null_rare(rng):
    """2000 x 48, an outcome of 1% among awkward noise."""
    return _case({}, _awkward_noise(rng, 2000), rng.permutation(2000) < 20)


def label_pair(rng):
    """1500 x 42, y says whether two categories of three levels agree."""
    s = _columns(lambda: rng.integers(3, size=1500), 2, "s")
    y = rng.random(1500) < np.where(s["s0"] == s["s1"], 0.6, 0.3)
    noise = _columns(lambda: pd.Categorical(rng.integers(4, size=1500)), 40)
    return _case({name: pd.Categorical(column) for name, column in s.items()}, noise, y)


def null_blocks(rng):
    """200 x 100, five blocks of twenty nearly equal columns."""
    values = np.repeat(rng.normal(size=(5, 200)), 20, axis=0) + 0.1 * rng.normal(size=(100, 200))
    return _case({}, {f"n{j}": column for j, column in enumerate(values)}, rng.normal(size=200))


def weighted(rng, relevant=True):
    """1500 x 43, uneven weights that follow the noise columns; one column matters only in the heavy rows."""
    s, factor = _columns(lambda: rng.normal(size=1500), 3, "s"), rng.normal(size=1500)
    weight = np.exp(0.8 * factor)
    y = rng.random(1500) < expit(s["s0"] + 0.7 * s["s1"] + 1.5 * s["s2"] * (factor > 1))
    noise = _columns(lambda: factor + 0.5 * rng.normal(size=1500), 10, "heavy")
    noise |= _columns(lambda: rng.normal(size=1500), 30)
    if relevant:  # The weights' factor then changes an effect, so its copies are not noise.
        return _case(s, {name: column for name, column in noise.items() if name[0] == "n"}, y, weight=weight)
    return _case({}, noise, rng.random(1500) < 0.3, weight=weight)


def sorted_table(rng):
    """600 x 43, sorted by class, with a serial number and a text key."""
    y = np.arange(600) // 200
    s = _columns(lambda: rng.normal(size=600) + 0.3 * y, 3, "s")
    keys = {"serial": np.arange(600) + 1001, "key": [f"row-{i:04}" for i in range(600)]}
    return _case(s, keys | _columns(lambda: rng.normal(size=600), 38), y)


def _dependent(make, relevant, **rows):
    s = _columns(make, 2 * relevant, "s")
    return _case(s, _columns(make, 40 - len(s)), sum(s.values()) + make(), **rows)


def walks(rng, relevant=True):
    """500 steps of 40 random walks with drift."""
    return _dependent(lambda: np.cumsum(rng.normal(0.1 * rng.normal(), size=500)), relevant, time=np.arange(500))


def seasons(rng, relevant=True):
    """Two years of days: every column has a trend, a weekly cycle and noise."""
    day = np.arange(730)

    def make():
        return rng.normal() * day / 200 + 0.5 * np.sin(2 * np.pi * (day / 7 + rng.random())) + rng.normal(size=730)

    return _dependent(make, relevant, time=day)


def markets(rng, relevant=True):
    """1000 days of heavy-tailed returns that are calm or turbulent together."""
    volatility = np.exp(0.15 * lfilter([1], [1, -0.98], rng.normal(size=1000)))
    return _dependent(lambda: volatility * rng.standard_t(4, size=1000), relevant, time=np.arange(1000))


def tied_times(rng, relevant=True):
    """1200 rows on 30 dates, in no order; the dates' effects drift."""
    date = rng.integers(30, size=1200)

    def make():
        return lfilter([1], [1, -0.7], rng.normal(size=30))[date] + rng.normal(size=1200)

    return _dependent(make, relevant, time=date)


def slopes(rng, relevant=True):
    """30 subjects with 5 to 60 visits, each with a level and a slope of its own."""
    sizes = rng.integers(5, 61, size=30)
    subject, visit = np.repeat(np.arange(30), sizes), np.concatenate([np.arange(size) for size in sizes])

    def make():
        return rng.normal(size=30)[subject] + rng.normal(size=30)[subject] * visit / 30 + rng.normal(size=len(visit))

    return _dependent(make, relevant, groups=subject)


def panel(rng, relevant=True):
    """25 firms over 40 periods, a fifth of the rows absent: firm effects, common shocks and random walks."""
    present = rng.random((25, 40)) < 0.8
    firm, period = np.nonzero(present)

    def make():
        return (rng.normal(size=(25, 1)) + rng.normal(size=40) + 0.5 * rng.normal(size=(25, 40)).cumsum(1))[present]

    return _dependent(make, relevant, groups=firm, time=period)


def visits(rng, relevant=True):
    """150 customers, one after another, with a few rows each; their effects drift."""
    customer = np.repeat(np.arange(150), rng.integers(1, 9, size=150))

    def make():
        return lfilter([1], [1, -0.9], rng.normal(size=150))[customer] + rng.normal(size=len(customer))

    return _dependent(make, relevant, groups=customer, time=np.arange(len(customer)))


def few_groups(rng, relevant=True):
    """Four sites of 30 to 300 rows."""
    site = np.repeat(np.arange(4), [30, 80, 120, 300])
    return _dependent(lambda: rng.normal(size=4)[site] + rng.normal(size=530), relevant, groups=site)


def diagnoses(rng, relevant=True):
    """120 patients with 1 to 30 samples each and one diagnosis."""
    patient = np.repeat(np.arange(120), np.minimum(rng.geometric(0.2, size=120), 30))
    y = rng.integers(2, size=120)[patient]

    def make(effect=0.0):
        return effect * y + rng.normal(size=120)[patient] + 0.5 * rng.normal(size=len(y))

    return _case(_columns(partial(make, 1.2), 3 * relevant, "s"), _columns(make, 37), y, groups=patient)


def with_permuted_copy(table, rng):
    """A real table beside a copy of itself with the rows permuted. The real columns count as relevant."""
    copy = table.X.iloc[rng.permutation(len(table.X))].reset_index(drop=True).add_prefix("permuted ")
    return Case(pd.concat([table.X, copy], axis=1), table.y, set(table.X), groups=table.groups)


_PAIRED = (skewed, weighted, walks, seasons, markets, tied_times, slopes, panel, visits, few_groups, diagnoses)
CASES = {
    **{
        make.__name__: make
        for make in (parity, moderator, rare_class, label_pair, sorted_table, *_PAIRED, null_rare, null_blocks)
    },
    **{f"null_{make.__name__}": partial(make, relevant=False) for make in _PAIRED},
}
