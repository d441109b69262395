"""The table that most tests use."""

import numpy as np
import pandas as pd


def make_table(n_rows=240, n_noise=5, seed=0):
    """y depends on a and b alone, and `copy` repeats a."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2 + n_noise)), columns=["a", "b", *(f"n{i}" for i in range(n_noise))])
    return X.assign(copy=2 * X["a"]), (X["a"] + X["b"] + 0.2 * rng.normal(size=n_rows) > 0).astype(int)


def reviews(n_rows=900, seed=0):
    """Two words of a hundred tell the class."""
    rng = np.random.default_rng(seed)
    vocabulary = np.array(["awful", "broken", *(f"word{number}" for number in range(98))])
    words = vocabulary[rng.integers(100, size=(n_rows, 15))]
    X = pd.DataFrame({"review": [" ".join(row) for row in words], "x": rng.normal(size=n_rows)})
    return X, np.isin(words, vocabulary[:2]).any(axis=1) ^ (rng.random(n_rows) < 0.02)
