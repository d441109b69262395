"""Trials that a user enqueued on a search's study, whose switches are numbered after the filter has left some out."""

import re
from collections.abc import Container, Mapping
from typing import Any

from optsel.data.names import listed, nearest_hint
from optsel.plugin.search_space import SearchSpace

_NUMBERED = re.compile(r"\d+:(.*)", re.DOTALL)


def renamed_switches(params: Mapping[str, Any], space: SearchSpace, tuned: Container[str]) -> dict[str, int]:
    """Those of `params` that name a switch by its label, or with the number that a `FeatureSpace` gives it."""
    by_label = {name.split(":", 1)[1]: name for name in space.params}
    found, absent = {}, []
    for name, value in params.items():
        label = match[1] if (match := _NUMBERED.fullmatch(name)) and name not in space.columns else name
        if name not in space.index_of and label in by_label:
            found[by_label[label]] = int(bool(value))
        elif value and name not in space.index_of and label in space.columns and label not in space.names(0):
            absent.append(label)
        elif name not in space.index_of and name not in tuned and label not in space.columns:
            raise ValueError(
                f"{name!r} is neither a column nor a tuned parameter. {nearest_hint(label, space.columns)}"
            )
    if absent:
        raise ValueError(
            f"The search has no switch of its own for {listed(absent)}, which the filter or the ranking left out. "
            "Name it in always=, or pass relevance=None."
        )
    return found
