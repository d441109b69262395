"""`explain` against shap's model-agnostic explainer, on a model of 15 columns: time and error.

    python -m studies.explain_benchmark DATA

shap's explainer gets its defaults and 100 training rows, once as they are and once with its fewest evaluations. It is
timed on a few rows, since its time is the same for each. The error is against Shapley values from 1,000 training rows,
as a share of their root mean square.
"""

import argparse
import time
import warnings

import numpy as np
import shap
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch
from optsel.models.shapley import shapley_values
from studies.arena import load, splits
from studies.harness import print_table

TABLES, N_COLUMNS, N_ROWS, N_COMPARED = ("spectf", "ada", "communities", "compactiv"), 15, 10_000, 12


def timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def compared(folder, name):
    X, y, is_quantity = load(folder, name)
    train, test, y, _ = next(splits(X.select_dtypes("number").astype(float), y, is_quantity))
    search = SubsetSearch(min_features=N_COLUMNS, max_features=N_COLUMNS, n_trials=1).fit(train, y)
    model, known, rows = search.best_estimator_, search.transform(train), search.transform(test)[:N_COMPARED]

    def predict(cells):
        return model.predict(np.asarray(cells)) if is_quantity else model.predict_proba(np.asarray(cells))[:, 1]

    background = known.sample(1000, replace=len(known) < 1000, random_state=0).to_numpy()
    truth = shapley_values(lambda cells: predict(cells)[:, None], rows.to_numpy(), background, np.arange(N_COLUMNS))[0][
        ..., 0
    ]

    def error(values):
        return f"{np.sqrt(np.square(values[:N_COMPARED] - truth).mean() / np.square(truth).mean()):.1%}"

    ours, seconds = timed(lambda: search.explain(test.iloc[np.arange(N_ROWS) % len(test)]))
    cells = [name, search.landscape_.model, f"{seconds:.0f}", error(ours.values)]
    explainer = shap.Explainer(predict, known, algorithm="permutation", seed=0)
    explainer(rows[:1], silent=True)  # It compiles on first use.
    for evaluations in (500, 2 * N_COLUMNS + 1):
        theirs, own = timed(lambda most=evaluations: explainer(rows, max_evals=most, silent=True))
        cells += [f"{own / N_COMPARED * N_ROWS / seconds:.0f}", error(theirs.values)]
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        rows = [compared(f"{parser.parse_args().data}/arena", name) for name in TABLES]
    print_table(
        ["Table", "Model", "optsel, s", "Error", "shap, times that", "Error", "shap at its least", "Error"], rows
    )


if __name__ == "__main__":
    main()
