"""The held-out score and calibration within each subgroup of the rows, such as a site."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from optsel.analysis.intervals import around, jackknife, reach_of_rows
from optsel.analysis.out_of_fold import OutOfFold
from optsel.analysis.resamples import n_independent
from optsel.data.dataset import Dataset, as_vector
from optsel.data.large.scanned import Scanned
from optsel.data.limits import check_limit
from optsel.data.names import positions
from optsel.data.table import FEWEST_ROWS_NAMED, as_pandas, as_tabular, take
from optsel.models.scoring import Scoring
from optsel.store.schema import Subgroups
from optsel.targets import Target
from optsel.targets.predictions import Predictions

_MOST_SUBGROUPS, _PARTS = 200, 40
_FEWEST_ROWS_SCORED = 10  # Of fewer, a score and its interval mean nothing.
MISSING, RARE = "(missing)", "(rare values)"


def subgroup_labels(by: Any, X: Any, data: Dataset) -> pd.Series:
    """A study names no value that hardly any rows have."""
    if isinstance(by, str):
        by = as_pandas(take(as_tabular(X), columns=positions([by], data.table.names, "by"))).iloc[:, 0].rename(by)
    if isinstance(X, Scanned) and data.n_rows < len(X):  # It has copies, so only its sample takes part.
        by = as_vector(by, "by", len(X), allows_gaps=True)[X.in_sample() >= 0]
    values = as_vector(by, "by", data.n_rows, X, allows_gaps=True)
    labels = values.astype(object).mask(values.isna(), MISSING)
    labels = labels.mask(labels.map(labels.value_counts()) < FEWEST_ROWS_NAMED, RARE)
    check_limit(
        values.nunique(), _MOST_SUBGROUPS, "different values of `by`", "Merge them, or cut a number into bands."
    )
    return labels


def by_subgroup(answers: OutOfFold, scoring: Scoring, labels: pd.Series) -> Subgroups:
    """From each row's first held-out prediction. A scorer object needs the model, so the task's metric stands in."""
    (rows, shown, forecasts), data = answers.first(), answers.data
    is_bare = data.target.HAS_CLASSES and forecasts is None  # The model names a class, and gives no probability.
    predictions = Predictions(np.eye(len(data.target.class_names or ()))[shown] if is_bare else shown)
    if scoring.needs_model or is_bare:
        scoring = Scoring((data.target.default_metric(True, not is_bare, False),))
    codes, found = pd.factorize(labels.to_numpy()[rows])
    table = []
    for code in sorted(range(len(found)), key=lambda code: (not isinstance(found[code], Real), _order(found[code]))):
        at = np.flatnonzero(codes == code)
        own, figures = rows[at], dict.fromkeys(("score", "low", "high", "slope", "intercept"), np.nan)
        if len(own) >= _FEWEST_ROWS_SCORED:
            score = scoring.on_parts(predictions.rows(at), data, own)
            figures["score"] = score(np.arange(len(own))) if _can_be_scored(data.target.rows(own), scoring) else np.nan
            error, n_parts = jackknife(score, data, own, _PARTS)
            if n_parts < _FEWEST_ROWS_SCORED:  # The subgroup is a site that was left out whole.
                error, n_parts = jackknife(score, replace(data, groups=None), own, _PARTS)
            reach = reach_of_rows(np.array([error]), np.array([n_parts]), 1, n_independent(data))
            figures["low"], figures["high"] = around(figures["score"], reach, scoring.top)
            if forecasts is not None and np.isfinite(forecasts[at]).all():
                with np.errstate(all="ignore"):
                    checks = data.target.rows(own).checks(forecasts[at], data.weight_of(own))
                figures |= {name: checks[name] for name in ("slope", "intercept")}
        table.append({"value": _stored(found[code]), "n_rows": len(own), **figures})
    return Subgroups(None if labels.name is None else str(labels.name), scoring.name, table)


def _can_be_scored(target: Target, scoring: Scoring) -> bool:
    is_uniform = not np.ptp(target.values) or target.n_events == 0
    return not (is_uniform and scoring.needs_varied_rows)


def _order(label: Any) -> Any:
    return float(label) if isinstance(label, Real) else str(label)


def _stored(label: Any) -> Any:
    label = label.item() if isinstance(label, np.number | np.bool_) else label
    return label if isinstance(label, str | int | float) else str(label)
