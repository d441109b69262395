"""Wrote the files in 0.2/, under optsel at commit 5c1ea8f, Python 3.11 and scikit-learn 1.9. Never written again."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from optsel import RelevanceFilter, SubsetSampler, SubsetSearch, assess
from optsel.cli import main
from tests.stored.write_0_1 import answers, tables


def visits():
    """Five visits for each of 40 patients, and one wild target."""
    rng = np.random.RandomState(0)
    who = np.repeat(np.arange(40), 5)
    X = pd.DataFrame(rng.normal(size=(40, 4))[who] + 0.3 * rng.normal(size=(200, 4))).add_prefix("x")
    y = X["x0"].to_numpy() + 0.1 * rng.normal(size=200)
    y[7] = 999
    return X.assign(patient=who), y


def write(folder):
    os.chdir(folder)
    X, state, amount = tables()
    numbers = X.iloc[:, :4]
    follow_up = pd.DataFrame({"event": X["noise"] < 1, "days": np.exp(-X["age"] + X["static"] / 3)})
    booster = lgb.LGBMRegressor(n_estimators=5, verbose=-1)
    searches = {
        "classifier": (SubsetSearch(n_trials=8).fit(X, state), X),
        "regressor": (SubsetSearch("linear", n_trials=6, sampler=SubsetSampler(3)).fit(X, amount), X),
        "survival": (SubsetSearch("trees", n_trials=4).fit(X, follow_up), X),
        "logistic": (SubsetSearch(LogisticRegression(C=0.5), n_trials=4).fit(numbers, state), numbers),
        "booster": (SubsetSearch(booster, n_trials=4).fit(X, amount), X),
        "visits": (SubsetSearch("linear", n_trials=4).fit(*visits()), visits()[0]),
    }
    expected = {name: answers(*fitted) for name, fitted in searches.items()}
    for name, (search, _) in searches.items():
        Path(f"{name}.pkl").write_bytes(pickle.dumps(search))

    relevance = RelevanceFilter().fit(*visits())
    Path("filter.pkl").write_bytes(pickle.dumps(relevance))
    expected["filter"] = relevance.report_.to_csv(float_format="%.9g")

    assessment = assess(SubsetSearch("linear", n_trials=3), X, state, cv=3)
    Path("assessment.pkl").write_bytes(pickle.dumps(assessment))
    expected["assessment"] = assessment.summary()

    X.assign(state=state).to_csv("patients.csv", index=False)
    main(["run", "patients.csv", "--target", "state", "--trials", "6", "--folds", "2", "--out", "run"])
    main(["predict", "run", "patients.csv", "-o", "predictions.csv"])
    Path("expected.json").write_text(json.dumps(expected))
    shutil.rmtree("run/.study.log.locks")
    for path in ("patients.csv", "run/report.html"):  # The page is 5 MB, and is drawn from the study.
        os.remove(path)


if __name__ == "__main__":
    write(sys.argv[1])
