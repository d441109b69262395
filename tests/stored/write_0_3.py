"""Wrote 0.3/ with release 0.3.0: a date, a text and an id, for classes and competing events. Never written again."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from optsel import SubsetSearch

FOLDER = Path(__file__).resolve().parent / "0.3"


def tickets(n_rows=300):
    rng = np.random.default_rng(0)
    words = ["parcel", "invoice", "late", "thanks", "broken", "refund", "please", "order"]
    X = pd.DataFrame(
        {
            "opened": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(365 * 24, size=n_rows), "h"),
            "message": [" ".join(rng.choice(words, 5)) for _ in range(n_rows)],
            "shop": pd.Categorical(rng.integers(60, size=n_rows)),
            "amount": rng.normal(size=n_rows),
        }
    )
    risk = 2 * X.message.str.contains("refund") + 2 * (X.opened.dt.day_of_week >= 5) + X.amount - 1.5
    ends = rng.exponential(size=(n_rows, 3)) * np.column_stack([np.full(n_rows, 3), np.exp(-risk), np.full(n_rows, 2)])
    competing = pd.DataFrame({"status": ends.argmin(axis=1), "days": ends.min(axis=1)})
    return X, {"classes": risk + rng.logistic(size=n_rows) > 0, "competing": competing}


def answers(name, model):
    rows = tickets()[0][:8]
    return model.predict_proba(rows) if name == "classes" else model.predict_incidence(rows, [0.5, 2])


def write():
    FOLDER.mkdir(exist_ok=True)
    X, targets = tickets()
    for name, y in targets.items():
        search = SubsetSearch(always=["opened", "message", "shop"], positive_class=1, n_trials=2, cv=2)
        search.fit(X, y, groups=False, time=False).save(FOLDER / f"{name}.json")
        (FOLDER / f"{name}.pkl").write_bytes(pickle.dumps(search))
        np.savetxt(FOLDER / f"{name}.txt", answers(name, search))


if __name__ == "__main__":
    write()
