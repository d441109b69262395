"""An estimator's parameters that are given by column of the whole table, narrowed to a subset of it."""

import json
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from optsel.data.names import positions
from optsel.models.fitting import library_of
from optsel.models.narrowing.routing import keeps_columns, named_columns, narrowed_selection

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
_OF_ENCODERS = {"categories", "drop", "n_bins"}
_SETS = {"interaction_constraints", "interaction_cst"}


def narrowed(estimator: Any, names: Sequence[str] | None, columns: Sequence[int]) -> dict[str, Any]:
    """The parameters that must change, however deep. Columns go by position, which holds for frames and arrays alike.

    `names` is None where earlier steps have made other columns than the table's.
    """
    if not hasattr(estimator, "get_params"):
        return {}
    if isinstance(estimator, ColumnTransformer):
        return _narrowed_routes(estimator, names, columns)
    params = estimator.get_params()
    changed = {} if names is None else _narrowed_lists(estimator, params, names, columns)
    is_pipeline = isinstance(estimator, Pipeline)
    parts = estimator.steps if is_pipeline else [(key, params[key]) for key in _with_parameters(params)]
    for key, part in parts:
        changed |= _under(key, narrowed(part, names, columns))
        names = None if is_pipeline and not keeps_columns(part) else names
    return changed


def _with_parameters(params: Mapping[str, Any]) -> list[str]:
    """The parts of an ensemble or wrapper that are given its columns."""
    owners = {key.partition("__")[0] for key in params if "__" in key}
    return sorted(owners.intersection(params) - {"final_estimator", "transformer"})


def _under(key: str, changed: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{key}__{name}": value for name, value in changed.items()}


def _narrowed_routes(router: ColumnTransformer, names: Sequence[str] | None, columns: Sequence[int]) -> dict[str, Any]:
    routes = []
    changed: dict[str, Any] = {}
    for key, step, selection in router.transformers:
        role = f"The transformer {key!r}"
        routes.append((key, step, narrowed_selection(selection, names, columns, role)))
        if names is None or callable(selection):
            changed |= _under(key, narrowed(step, None, columns))
        else:
            own = named_columns(selection, names, role)
            kept = np.flatnonzero(np.isin(own, columns)).tolist()
            changed |= _under(key, narrowed(step, [names[column] for column in own], kept))
    return {"transformers": routes} | changed


def _narrowed_lists(
    estimator: Any, params: Mapping[str, Any], names: Sequence[str], columns: Sequence[int]
) -> dict[str, Any]:
    changed: dict[str, Any] = {}
    for name, value in params.items():
        if name in _OF_ENCODERS and isinstance(value, list | tuple | np.ndarray) and len(value) == len(names):
            changed[name] = [value[column] for column in columns]
        if name not in {*_VALUES, *_LISTS, *_SETS} or (given := _parsed(value)) is None:
            continue
        if name in _VALUES:
            if isinstance(given, Mapping):
                by_position = dict(zip(_positions(given, names, name), given.values()))
                given = [by_position.get(column, _VALUES[name]) for column in range(len(names))]
            if len(given) != len(names):
                raise ValueError(f"{name} has {len(given)} values, but X has {len(names)} columns.")
            changed[name] = [given[column] for column in columns]
        elif name in _LISTS:
            changed[name] = _among(given, names, columns, name) or None
        else:
            changed[name] = [kept for members in given if (kept := _among(members, names, columns, name))] or None
        if library_of(estimator) == "xgboost":
            changed[name] = _for_xgboost(name, changed[name])
    return changed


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
