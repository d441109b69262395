"""Wrote the files in 0.1/, under optsel at commit d0fe984. They are never written again; the tests read `tables`."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import joblib
import numpy as np
import optuna
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from optsel import FoldPruner, RelevanceFilter, SubsetSampler, SubsetSearch
from optsel.cli import main

ADDED_SINCE = ["effect_low", "effect_high", "recovers"]


def tables():
    """A frame with text and categories, class labels that follow it, and a quantity that does."""
    rng = np.random.RandomState(0)
    X = pd.DataFrame(rng.normal(size=(200, 4)), columns=["age", "dose", "noise", "static"])
    X["ward"] = rng.choice(["east", "north", "west"], 200)
    X["stage"] = pd.Categorical(rng.choice(["I", "II", "III"], 200))
    risk = X["age"] + 2 * (X["ward"] == "west") + 2 * (X["stage"] == "II") + 0.3 * rng.normal(size=200)
    amount = 1e9 + X["age"] + 2 * X["dose"] + 0.1 * rng.normal(size=200)
    return X, pd.Series(np.where(risk > 1, "ill", "well"), name="state"), amount


def answers(search, X):
    model, columns, landscape = search.best_estimator_, search.transform(X), search.landscape_
    return {
        "columns": search.get_feature_names_out().tolist(),
        "predictions": model.predict(columns).tolist(),
        "probabilities": model.predict_proba(columns).tolist() if hasattr(model, "predict_proba") else None,
        "trials": len(search.study_.trials),
        "tolerance": search.tolerance_,
        "subsets": landscape.subsets().to_csv(float_format="%.9g"),
        "features": landscape.features().drop(columns=ADDED_SINCE, errors="ignore").to_csv(float_format="%.9g"),
        "settings": landscape.settings,
    }


def write(folder):
    os.chdir(folder)
    X, state, amount = tables()
    numbers = X.iloc[:, :4]
    plugins = {"sampler": SubsetSampler(seed=3, simplify=0.5), "pruner": FoldPruner(1.0), "balance": True}
    searches = {
        "classifier": (SubsetSearch(n_trials=15).fit(X, state), X),
        "regressor": (SubsetSearch(n_trials=7).fit(X, amount), X),
        "plugins": (SubsetSearch(LogisticRegression(), n_trials=6, **plugins).fit(numbers, state), numbers),
        "genetic": (SubsetSearch(n_trials=4, sampler=optuna.samplers.NSGAIISampler(seed=0)).fit(X, state), X),
    }
    expected = {name: answers(*fitted) for name, fitted in searches.items()}
    for name, (search, _) in searches.items():
        Path(f"{name}.pkl").write_bytes(pickle.dumps(search))

    relevance = RelevanceFilter().fit(X, state)
    Path("filter.pkl").write_bytes(pickle.dumps(relevance))
    expected["filter"] = relevance.report_.to_csv(float_format="%.9g")

    pipeline = make_pipeline(SubsetSearch(n_trials=5), Ridge()).fit(numbers, amount)
    joblib.dump(pipeline, "pipeline.joblib")
    joblib.dump({"model": pipeline}, "pipeline.joblib.gz", compress=3)
    expected["pipeline"] = pipeline.predict(numbers).tolist()
    Path("expected.json").write_text(json.dumps(expected))

    X.assign(state=state).to_csv("patients.csv", index=False)
    main(["run", "patients.csv", "--target", "state", "--trials", "12", "--folds", "3", "--out", "run"])
    shutil.rmtree("run/.study.log.locks")
    for path in ("patients.csv", "run/report.html"):  # The page is 5 MB, and is drawn from the study.
        os.remove(path)


if __name__ == "__main__":
    write(sys.argv[1])
