"""What a user of the command should know about their table before trusting the result."""

import pandas as pd

from optsel.data.names import is_id_name
from optsel.store.schema import Settings

_FEW_EVENTS = 30
_FEWEST_SUBJECTS = 10  # Fewer values are rather sites or arms.


def cautions(X: pd.DataFrame, settings: Settings, chose_metric: bool) -> list[str]:
    found = []
    for name in filter(is_id_name, X.columns if settings.n_groups is None else ()):
        if _FEWEST_SUBJECTS <= (distinct := X[name].nunique()) < 0.99 * len(X):
            found.append(
                f"{name!r} has {distinct:,} values in {len(X):,} rows, and is used like any other column. "
                "To predict for values that it does not hold yet, pass it as --groups."
            )
    if settings.rows_by_class and (fewest := min(settings.rows_by_class.values())) < _FEW_EVENTS:
        rarest = min(settings.rows_by_class, key=settings.rows_by_class.__getitem__)
        found.append(f"Class {rarest!r} has only {fewest} row(s), so the selection and its score are uncertain.")
    if settings.n_events is not None and settings.n_events < _FEW_EVENTS:
        found.append(f"There are only {settings.n_events} events, so the selection and its score are uncertain.")
    if not chose_metric and settings.metric in ("neg_log_loss", "neg_mean_squared_error"):
        found.append(f"In some fold the target does not vary, so {settings.metric} replaces ROC AUC or R².")
    return found
