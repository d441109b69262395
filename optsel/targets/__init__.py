"""Kinds of target, one to a file. Other code asks a target what it needs, never which kind it is."""

from dataclasses import replace
from typing import Any

from optsel.targets.aims import Aim
from optsel.targets.base import Target, TargetColumn
from optsel.targets.classes import Classes
from optsel.targets.counts import Counts
from optsel.targets.quantity import Quantity
from optsel.targets.survival import Survival

# Where nothing states the task, the first kind that suits the column reads it.
KINDS: tuple[type[Target], ...] = (Quantity, Counts, Survival, Classes)
TASKS = sorted(kind.TASK for kind in KINDS)


def read_target(column: TargetColumn, task: str, metric: Any, estimator: Any, positive: Any) -> Target:
    """The user's `task` decides the kind; failing that the metric, then the estimator, then the values."""
    if task not in ("auto", *TASKS):
        raise ValueError(f"task must be 'auto' or one of {', '.join(map(repr, TASKS))}, not {task!r}.")
    if column.labels.nunique() < 2 and column.exposure is None:
        raise ValueError(f"y has only one class or value ({column.labels.iloc[0]}), so there is nothing to predict.")
    stated = [kind for kind in KINDS if kind.is_required_by(column)]
    if len(stated) > 1 or (stated and task not in ("auto", stated[0].TASK)):
        raise ValueError("A target with events is for the task 'survival', and one with an exposure for 'count'.")
    stated += stated_kinds(task, metric, estimator)
    kind = stated[0] if stated else next(kind for kind in KINDS if kind.suits(column))
    is_unclear = column.is_pair_unclear and task == "auto" and positive is None
    return replace(kind.read(column, positive, _aim(metric)), is_guessed=not stated or is_unclear)


def stated_kinds(task: str, metric: Any, estimator: Any) -> list[type[Target]]:
    """Those that the settings ask for, whatever y holds. The first counts."""
    stated = [kind for kind in KINDS if task == kind.TASK]
    if isinstance(metric, str):
        stated += [kind for kind in KINDS if kind.is_implied_by(metric.strip())]
    if hasattr(estimator, "__sklearn_tags__"):
        stated += [kind for kind in KINDS if estimator.__sklearn_tags__().estimator_type == kind.ESTIMATOR_TYPE]
    return stated + ([] if _aim(metric).is_plain else [Quantity])


def _aim(metric: Any) -> Aim:
    return Aim.of(metric[0] if isinstance(metric, list | tuple) and metric else metric)


def kind_stored_as(task: str) -> type[Target]:
    return next(kind for kind in KINDS if task in kind.STORED_TASKS)
