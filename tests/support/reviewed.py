"""Tables for what a reviewer asks, each with a known answer."""

import numpy as np
import pandas as pd


def batched_markers(seed, n_rows=200, n_trackers=200, kind="classes"):
    """The batch goes with the outcome. The trackers follow it in level, spread or zeros, and only `marker` is real."""
    rng = np.random.default_rng(seed)
    batch, own = rng.integers(4, size=n_rows), rng.normal(size=n_rows)
    levels, spreads = rng.normal(scale=1.5, size=(4, n_trackers)), np.exp(rng.normal(scale=0.5, size=(4, n_trackers)))
    trackers = levels[batch] + spreads[batch] * rng.normal(size=(n_rows, n_trackers))
    trackers[:, ::3] = trackers[:, ::3].clip(0)
    X = pd.DataFrame(trackers).add_prefix("t").assign(marker=own + rng.normal(size=4)[batch])
    X["batch"] = [f"b{b}" for b in batch]
    signal = 1.5 * own + np.array([-2, -1, 1, 2])[batch]
    if kind == "classes":
        return X, (rng.logistic(size=n_rows) < signal).astype(int)
    return X, signal + rng.normal(size=n_rows)


def competing_cohort(seed, n_rows=1500):
    """Relapse (1) follows the marker, and death (2) is commoner and follows age. 0 is censoring."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=["marker", "age", "n1", "n2", "n3"])
    rates = np.column_stack(
        [np.full(n_rows, 0.06), 0.04 * np.exp(0.8 * X.marker), 0.25 * np.exp(0.7 * X.age - 0.3 * X.marker)]
    )
    times = rng.exponential(1 / rates)
    return X, pd.DataFrame({"status": times.argmin(axis=1), "years": times.min(axis=1)})


def aalen_johansen(y, times):
    """Of the event 1, row by row."""
    lasting, risk, steps = 1.0, 0.0, []
    ordered = y.sort_values("years")
    for at_risk, status in zip(range(len(y), 0, -1), ordered["status"]):
        risk += lasting * (status == 1) / at_risk
        lasting *= 1 - (status != 0) / at_risk
        steps.append(risk)
    return np.append(0, steps)[np.searchsorted(ordered["years"], times, side="right")]


def null_table(seed, is_grouped, n_rows=80, n_columns=30):
    """In a grouped one, the subjects differ in size, and each has a level of its own in the columns and one outcome."""
    rng = np.random.default_rng(seed)
    groups = np.sort(rng.choice(20, n_rows, p=rng.dirichlet(np.full(20, 3)))) if is_grouped else np.arange(n_rows)
    X = rng.normal(size=(n_rows, n_columns))[groups] + 0.5 * rng.normal(size=(n_rows, n_columns))
    y = rng.permutation(groups.max() + 1)[groups] % 2 if seed % 2 else rng.normal(size=n_rows)[groups]
    return X, y, groups if is_grouped else None
