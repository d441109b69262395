"""The table that most tests use."""

import numpy as np
import pandas as pd


def make_table(n_rows=240, n_noise=5, seed=0):
    """y depends on a and b alone, and `copy` repeats a."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2 + n_noise)), columns=["a", "b", *(f"n{i}" for i in range(n_noise))])
    return X.assign(copy=2 * X["a"]), (X["a"] + X["b"] + 0.2 * rng.normal(size=n_rows) > 0).astype(int)
