"""Samples of one population, with a target of every kind."""

import numpy as np
import pandas as pd


def cohort(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(60, 10, n_rows).round(1),
            "dose": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows).round(3)),
            "ward": rng.choice(["east", "north", "west"], n_rows),
            "smokes": rng.random(n_rows) < 0.3,
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 15, n_rows), "D"),
            "town": [f"t{code}" for code in rng.integers(0, 70, n_rows)],
            "noise": rng.normal(size=n_rows).round(3),
        }
    )


def outcomes(X, seed):
    rng, n_rows = np.random.default_rng([seed, 1]), len(X)
    risk = ((X["age"] - 60) / 10 + X["dose"].fillna(0) + 1.5 * (X["ward"] == "west") - 0.5).to_numpy()
    lasts, leaves = rng.exponential(np.exp(-risk)), rng.exponential(3, n_rows)
    return {
        "binary": np.where(risk + rng.logistic(size=n_rows) > 0, "ill", "well"),
        "multiclass": np.digitize(risk + rng.normal(size=n_rows), [-1, 1]),
        "quantity": risk + rng.normal(size=n_rows),
        "count": rng.poisson(np.exp(risk / 2)),
        "survival": pd.DataFrame({"event": lasts <= leaves, "time": np.minimum(lasts, leaves)}),
    }
