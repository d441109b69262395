"""The columns that a `ColumnTransformer` names, by name, position or mask, as a subset of the table leaves them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from optsel.data.names import positions
from optsel.data.table import take


@dataclass(frozen=True)
class Present:
    """Those of some named columns that are there. It serves where earlier steps have made the columns."""

    names: str | tuple[str, ...]

    def __call__(self, X: Any) -> Any:
        if isinstance(self.names, str):
            return self.names if self.names in X.columns else []
        return [name for name in self.names if name in X.columns]


def keeps_columns(step: Any) -> bool:
    """Whether the next step of a pipeline gets the same columns."""
    return isinstance(step, OneToOneFeatureMixin | SimpleImputer | str | None)


def named_columns(selection: Any, names: Sequence[str], role: str) -> list[int]:
    places = pd.Series(range(len(names)), names)
    if isinstance(selection, slice):
        by_name = isinstance(selection.start, str) or isinstance(selection.stop, str)
        return list((places.loc if by_name else places.iloc)[selection])
    listed = [selection] if np.ndim(selection) == 0 else list(selection)
    if all(isinstance(each, str) for each in listed):
        return positions(listed, names, role)
    try:
        return list(places.iloc[listed])
    except IndexError:
        raise ValueError(f"{role} takes {selection!r}, which does not fit X's {len(names)} columns.") from None


def narrowed_selection(selection: Any, names: Sequence[str] | None, columns: Sequence[int], role: str) -> Any:
    """`names` is None where the columns are no longer the table's."""
    if callable(selection):
        return selection
    if names is None:
        if isinstance(selection, str):
            return Present(selection)
        is_named = (
            not isinstance(selection, slice)
            and np.ndim(selection) == 1
            and all(isinstance(each, str) for each in selection)
        )
        return Present(tuple(selection)) if is_named else selection
    place_of = {column: at for at, column in enumerate(columns)}
    kept = [place_of[column] for column in named_columns(selection, names, role) if column in place_of]
    is_single = not isinstance(selection, slice) and np.ndim(selection) == 0  # A vectoriser takes no table.
    return kept[0] if is_single and kept else kept


def dropped_columns(estimator: Any, X: Any, names: Sequence[str]) -> set[int]:
    """Those that the estimator's first `ColumnTransformer` passes to no step."""
    if isinstance(estimator, Pipeline):
        first = next((step for _, step in estimator.steps if not keeps_columns(step)), None)
        return dropped_columns(first, X, names)
    if not isinstance(estimator, ColumnTransformer):
        inner = (getattr(estimator, wrapped, None) for wrapped in ("estimator", "regressor"))
        return next((dropped_columns(each, X, names) for each in inner if each is not None), set())
    mentioned: set[int] = set()
    used: set[int] = set()
    for name, step, selection in estimator.transformers:
        own = named_columns(selection(X) if callable(selection) else selection, names, f"The transformer {name!r}")
        mentioned.update(own)
        if step != "drop":
            inner_drops = dropped_columns(step, take(X, columns=own), [names[column] for column in own])
            used.update(column for at, column in enumerate(own) if at not in inner_drops)
    return (set(range(len(names))) if estimator.remainder == "drop" else mentioned) - used
