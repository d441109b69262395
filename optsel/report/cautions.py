"""What a user should know about their table before trusting the result."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from optsel.data.names import is_id_name
from optsel.store.schema import Settings

CAUTION = "Caution: "  # A note that starts so goes to the top of the report.
_FEW_EVENTS = 30
_FEWEST_SUBJECTS = 10  # Fewer values are rather sites or arms.


def cautions(X: Any, settings: Settings, chose_metric: bool) -> list[str]:
    """Those that only the command can know, since a study does not show them."""
    found = []
    for name in filter(is_id_name, X.columns if settings.n_groups is None and isinstance(X, pd.DataFrame) else ()):
        if _FEWEST_SUBJECTS <= (distinct := X[name].nunique()) < 0.99 * len(X):
            found.append(
                f"{name!r} has {distinct:,} values in {len(X):,} rows, and is used like any other column. "
                "To predict for values that it does not hold yet, pass it as --groups."
            )
    if not chose_metric and settings.metric in ("neg_log_loss", "neg_mean_squared_error"):
        found.append(f"In some fold the target does not vary, so {settings.metric} replaces ROC AUC or R².")
    return found


def scarcity(settings: Settings | None, show: Callable[[str], str] = repr) -> list[str]:
    if settings is not None and settings.rows_by_class and min(settings.class_rows or ()) < _FEW_EVENTS:
        rarest, fewest = min(settings.rows_by_class.items(), key=lambda pair: pair[1])
        return [f"Class {show(rarest)} has only {fewest} row(s), so the selection and its score are uncertain."]
    if settings is not None and settings.n_events is not None and settings.n_events < _FEW_EVENTS:
        return [f"There are only {settings.n_events} events, so the selection and its score are uncertain."]
    return []
