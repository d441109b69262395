"""Columns that must not be features."""

from typing import Any

import numpy as np
import pandas as pd

from optsel.data.names import is_id_name
from optsel.data.texts import is_free_text

# In fewer rows, a real measurement can run 41, 42, 43, and real labels can all differ.
_ROWS_TO_RULE_OUT_CHANCE = 20


def reason_to_leave_out(name: str, values: Any, rows: np.ndarray, *, is_unnamed_start: bool) -> str | None:
    """`rows` numbers the rows from before those without a target were dropped."""
    if pd.isna(values[0]) and pd.isna(values).all():
        return "empty"
    if isinstance(values, pd.Categorical):
        all_differ = len(values.categories) == len(values) and not is_free_text(name, values.categories)
        if is_unnamed_start or (all_differ and not values.ordered and len(values) >= _ROWS_TO_RULE_OUT_CHANCE):
            return "row names"
    elif values.dtype.kind == "i" and (is_unnamed_start or _numbers_the_rows(name, values, rows)):
        return "row numbers"
    return None


def _numbers_the_rows(name: str, values: np.ndarray, rows: np.ndarray) -> bool:
    if is_id_name(name):
        return len(pd.unique(values)) == len(values)
    starts_as_count = len(values) > 3 and values[0] - rows[0] in (0, 1)
    if not starts_as_count and len(values) < _ROWS_TO_RULE_OUT_CHANCE:
        return False
    steps = np.abs(np.diff(values))
    return bool(((steps == 1) | (steps == np.diff(rows))).all() and len(pd.unique(values)) == len(values))
