"""Noisy tables of 100 columns in which exactly three minimal subsets explain the target."""

import pandas as pd


def _table(rng, signal, n_rows):
    columns = signal | {f"n{j}": rng.normal(size=n_rows) for j in range(100 - len(signal))}
    return pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns)).tolist()})


def _three_sums(rng, n_rows):
    """Three pairs of columns, each of which adds up to the same hidden quantity."""
    hidden, signal = rng.normal(size=n_rows), {}
    for pair in "abc":
        offset = rng.normal(size=n_rows)
        signal |= {f"{pair}1": hidden + offset, f"{pair}2": hidden - offset}
    return hidden, _table(rng, signal, n_rows), [{f"{pair}1", f"{pair}2"} for pair in "abc"]


def sums_binary(rng, n_rows=1000):
    hidden, X, mechanisms = _three_sums(rng, n_rows)
    return X, (rng.logistic(size=n_rows) < 3 * hidden).astype(int), mechanisms


def sums_regression(rng, n_rows=1000):
    hidden, X, mechanisms = _three_sums(rng, n_rows)
    return X, hidden + 0.5 * rng.normal(size=n_rows), mechanisms


def noisy_xor(rng, n_rows=600):
    """The mechanisms of xor32, with a tenth of the labels flipped."""
    a, b = rng.integers(2, size=(2, n_rows))
    signal = {"A": a, "B": b, "nA": 1 - a, "AnB": a & b, "AoB": a | b}
    y = a ^ b ^ (rng.random(n_rows) < 0.1)
    return _table(rng, signal, n_rows), y, [{"A", "B"}, {"nA", "B"}, {"AnB", "AoB"}]


def codes(rng, n_rows=800):
    """A hidden level from 0 to 7, told by one column, by a recoding of it, or by two coarser ones."""
    level = rng.integers(8, size=n_rows)
    shuffled = rng.permutation(8)[level]
    signal = {"level": level, "recoded": rng.permutation(8)[level], "high": shuffled // 4, "low": shuffled % 4}
    y = rng.permutation(8)[level] + 1.5 * rng.normal(size=n_rows)
    return _table(rng, signal, n_rows), y, [{"level"}, {"recoded"}, {"high", "low"}]


CASES = {case.__name__: case for case in (sums_binary, sums_regression, noisy_xor, codes)}
