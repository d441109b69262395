"""Why a final model says what it says of a row, against made-up rows that are spread like the training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from optsel.data.table import Encoded, as_pandas, gathered
from optsel.models.shapley import Predict, shapley_values, typical_rows
from optsel.models.terms.term_model import encoded_terms
from optsel.targets.predictions import predicted

# A row costs two predictions for each column and background row. studies/explain_benchmark.py shows the error.
_BACKGROUND_ROWS = 24


@dataclass(frozen=True)
class Reasons:
    """`values` is rows by columns by outputs. With `base` they add up to each row's prediction."""

    values: np.ndarray
    base: np.ndarray


def reasons(estimator: Any, X: Any, background: Any, is_built_in: bool) -> Reasons:
    """X holds the model's columns alone. So does `background`, unless it is `Encoded`."""
    if not X.shape[1]:
        base = outputs_of(estimator, np.empty((1, 0)))[0]
        return Reasons(np.zeros((X.shape[0], 0, len(base))), base)
    predict, cells, pool, owner = (_on_cells if is_built_in else _on_rows)(estimator, X, background)
    return Reasons(*shapley_values(predict, cells, typical_rows(predict, pool, owner, _BACKGROUND_ROWS), owner))


def _on_cells(estimator: Any, X: Any, background: Any) -> tuple[Predict, np.ndarray, np.ndarray, np.ndarray]:
    cells, owner, _ = encoded_terms(estimator, X)
    return lambda part: outputs_of(estimator, part.view(Encoded)), cells, encoded_terms(estimator, background)[0], owner


def _on_rows(estimator: Any, X: Any, background: Any) -> tuple[Predict, np.ndarray, np.ndarray, np.ndarray]:
    """The user's model needs its cells in their own dtypes, so a cell is the number of the row that holds it."""
    both, owner = _stacked(background, X), np.arange(X.shape[1])
    pool, cells = np.split(np.arange(both.shape[0])[:, None].repeat(len(owner), axis=1), [background.shape[0]])
    return lambda part: outputs_of(estimator, gathered(both, part)), cells, pool, owner


def _stacked(first: Any, second: Any) -> Any:
    if not hasattr(first, "columns"):
        return (
            sparse.vstack([first, second], "csr") if sparse.issparse(first) else np.vstack([first, as_pandas(second)])
        )
    first = as_pandas(first)
    both = pd.concat([first, as_pandas(second).set_axis(first.columns, axis=1)], ignore_index=True)
    return both.astype({name: "category" for name in first.select_dtypes("category") if both[name].dtype != "category"})


def outputs_of(estimator: Any, X: Any) -> np.ndarray:
    """Rows by outputs."""
    if hasattr(estimator, "classes_"):
        method = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(estimator, name))
        answers = np.asarray(getattr(estimator, method)(X))
        answers = answers[:, None] == estimator.classes_ if method == "predict" else answers
        return np.column_stack([-answers, answers]) if answers.ndim == 1 else answers.astype(float)
    return np.asarray(predicted(estimator, X), float).reshape(X.shape[0], -1)
