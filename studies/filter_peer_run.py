"""One peer on one table, inside the peer's own environment: `python filter_peer_run.py PEER TABLE.npz SECONDS OUT`.

The system ends the process once the fit has used SECONDS of CPU time. Imports are not timed.
"""

import json
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def filled(X):
    codes = X.astype(float)
    return codes.fillna(codes.median())


def boruta_py(X, y, classify):
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    forest = (RandomForestClassifier if classify else RandomForestRegressor)(max_depth=5, n_jobs=1)
    selector, values = BorutaPy(forest, n_estimators="auto", random_state=0), filled(X).to_numpy()
    return lambda: X.columns[selector.fit(values, y).support_]


def boruta_fru(X, y, classify):
    from boruta_fru import Boruta

    selector, values = Boruta(seed=0, threads=1), filled(X)
    target = pd.Series(y.astype(str), dtype="category") if classify else pd.Series(y)

    def fit():
        selector.fit(values, target)
        decisions = selector.final_decision(to_pycapsule=True)
        table = pd.DataFrame.from_arrow(decisions)
        return X.columns[(table.astype(str) == "Confirmed").any(axis=1).to_numpy()]

    return fit


def boruta_shap(X, y, classify):
    from BorutaShap import BorutaShap
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = (LGBMClassifier if classify else LGBMRegressor)(verbose=-1, n_jobs=1)
    selector, values = BorutaShap(model=model, classification=classify), filled(X)

    def fit():
        selector.fit(X=values, y=y, random_state=0, verbose=False)
        return selector.accepted

    return fit


def groot_cv(X, y, classify):
    from arfs.feature_selection.allrelevant import GrootCV

    selector = GrootCV(objective="binary" if classify else "rmse", n_jobs=1)
    return lambda: selector.fit(X, pd.Series(y)).selected_features_


def bankai(X, y, classify):
    from bankai_boruta import BankaiBoruta
    from bankai_random_forest import BankaiRandomForestClassifier, BankaiRandomForestRegressor

    forest = (BankaiRandomForestClassifier if classify else BankaiRandomForestRegressor)(max_depth=5, n_jobs=1)
    selector, values = BankaiBoruta(forest, random_state=0), filled(X).astype("float32")
    return lambda: selector.fit(values, y).get_feature_names_out()


FITS = {
    "BorutaShap": boruta_shap,
    "GrootCV": groot_cv,
    "BorutaPy": boruta_py,
    "boruta-fru": boruta_fru,
    "bankai-boruta": bankai,
}


def main(peer, path, seconds, out):
    saved = np.load(path)
    X, y = pd.DataFrame(saved["values"], columns=saved["names"].tolist()), saved["y"]
    for name in X.columns[saved["categorical"]]:
        X[name] = X[name].astype(int).astype("category")
    fit = FITS[peer](X, y, y.dtype.kind != "f")
    signal.setitimer(signal.ITIMER_PROF, float(seconds))
    start = time.process_time()
    try:
        result = {"end": "finished", "selected": [str(name) for name in fit()]}
    except BaseException as error:  # A Rust panic is not an Exception.
        result = {"end": "crashed", "error": repr(error)}
    signal.setitimer(signal.ITIMER_PROF, 0)
    Path(out).write_text(json.dumps(result | {"seconds": time.process_time() - start}))


if __name__ == "__main__":
    main(*sys.argv[1:])
