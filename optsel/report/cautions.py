"""What a user of the command should know about their table before trusting the result."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from optsel.data.files.screening import is_id_name

_FEW_EVENTS = 30


def cautions(X: pd.DataFrame, settings: Mapping[str, Any], chose_metric: bool) -> list[str]:
    found = []
    if settings["n_groups"] is None:
        for name in filter(is_id_name, X.columns):
            if 10 <= (distinct := X[name].nunique()) < len(X):
                found.append(
                    f"{name!r} has {distinct:,} values in {len(X):,} rows. If it names a subject, pass it as "
                    "--groups: otherwise every result is too optimistic."
                )
    if settings["classes"] and (fewest := min(settings["class_rows"])) < _FEW_EVENTS:
        rarest = settings["classes"][settings["class_rows"].index(fewest)]
        found.append(f"Class {rarest!r} has only {fewest} row(s), so the selection and its score are uncertain.")
    if not chose_metric and settings["metric"].startswith("neg_"):
        found.append(f"In some fold the target does not vary, so {settings['metric']} replaces ROC AUC or R².")
    return found
