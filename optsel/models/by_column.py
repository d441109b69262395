"""An estimator's parameters that are given by column of the whole table, narrowed to a subset of it."""

import json
from collections.abc import Mapping, Sequence
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.impute import SimpleImputer

from optsel.data.names import positions
from optsel.models.fitting import library_of

# One value for each column, with what a mapping leaves to those that it does not name.
_VALUES = {
    **dict.fromkeys(("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc"), 0),
    **dict.fromkeys(("feature_weights", "feature_contri", "feature_contrib", "feature_penalty", "fc", "fp"), 1),
    **dict.fromkeys(("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled"), 0),
    **dict.fromkeys(("first_feature_use_penalties", "per_object_feature_penalties"), 0),
    "max_bin_by_feature": 255,
    "feature_types": "q",
}
_LISTS = {
    *("cat_features", "categorical_features", "text_features", "embedding_features", "ignored_features"),
    *("categorical_feature", "cat_feature", "categorical_column", "cat_column"),
}
_SETS = {"interaction_constraints", "interaction_cst"}


def narrowed(estimator: Any, names: Sequence[str], columns: Sequence[int]) -> dict[str, Any]:
    """The parameters that must change. Columns go by position, which holds for frames and arrays alike."""
    changed: dict[str, Any] = {}
    params = estimator.get_params()
    for key, value in params.items():
        step, _, name = key.rpartition("__")
        if name not in {*_VALUES, *_LISTS, *_SETS} or (given := _parsed(value)) is None:
            continue
        if step and not _keeps_columns(params, step):
            continue
        if name in _VALUES:
            if isinstance(given, Mapping):
                by_position = dict(zip(_positions(given, names, key), given.values()))
                given = [by_position.get(column, _VALUES[name]) for column in range(len(names))]
            if len(given) != len(names):
                raise ValueError(f"{key} has {len(given)} values, but X has {len(names)} columns.")
            changed[key] = [given[column] for column in columns]
        elif name in _LISTS:
            changed[key] = _among(given, names, columns, key) or None
        else:
            changed[key] = [kept for members in given if (kept := _among(members, names, columns, key))] or None
        if library_of(params[step] if step else estimator) == "xgboost":
            changed[key] = _for_xgboost(name, changed[key])
    return changed


def _keeps_columns(params: Mapping[str, Any], step: str) -> bool:
    """Whether this part of a pipeline gets the table's own columns, and not others that earlier steps have made."""
    steps = params.get(f"{step.rpartition('__')[0]}__steps".removeprefix("__"), [])
    earlier = takewhile(lambda named: named[0] != step.rpartition("__")[2], steps)
    return all(isinstance(each, OneToOneFeatureMixin | SimpleImputer | str | None) for _, each in earlier)


def _parsed(value: Any) -> Any:
    """None for a word such as "auto". Boosters also take their lists as text."""
    if not isinstance(value, str):
        return value.tolist() if hasattr(value, "tolist") else value
    try:
        found = json.loads(f"[{value.replace('(', '[').replace(')', ']')}]")
    except ValueError:
        return None
    return found[0] if len(found) == 1 and isinstance(found[0], list) else found


def _positions(listed: Any, names: Sequence[str], key: str) -> list[int]:
    listed = list(listed)
    if listed and all(isinstance(each, bool | np.bool_) for each in listed):
        return np.flatnonzero(listed).tolist()
    return positions(
        [names[int(each)] if isinstance(each, Integral) and int(each) < len(names) else each for each in listed],
        names,
        key,
    )


def _among(listed: Any, names: Sequence[str], columns: Sequence[int], key: str) -> list[int]:
    named = set(_positions(listed, names, key))
    return [at for at, column in enumerate(columns) if column in named]


def _for_xgboost(name: str, value: Any) -> Any:
    """It takes positions only in these forms."""
    if value is not None and name in _SETS:
        return json.dumps(value)
    return tuple(value) if name.startswith("monotone") else value
