"""What optsel stores on each trial."""

from collections.abc import Sequence
from typing import Any

from optuna.trial import BaseTrial

from optsel.data.names import listed
from optsel.store.records import PREFIX

SUBSET, WORKER, ERROR = (PREFIX + name for name in ("subset", "worker", "error"))
# For people reading the dashboard.
SIZE, COLUMNS = "size", "columns"
_MOST_SHOWN, _LONGEST_NAME = 40, 100

# The error of a trial that was cut off rather than failed: it is tried again, and spends no budget.
INTERRUPTED = "interrupted"


def subset_of(trial: BaseTrial) -> int | None:
    text = trial.user_attrs.get(SUBSET)
    return None if text is None else int(text, 16)


def worker_of(trial: BaseTrial) -> str | None:
    return trial.user_attrs.get(WORKER)


def error_of(trial: BaseTrial) -> str | None:
    return trial.user_attrs.get(ERROR)


def for_subset(mask: int | None) -> dict[str, Any]:
    return {SUBSET: None if mask is None else f"{mask:x}"}


def for_readers(names: Sequence[str]) -> dict[str, Any]:
    return {SIZE: len(names), COLUMNS: listed([name[:_LONGEST_NAME] for name in names], _MOST_SHOWN)}


def for_worker(worker: str) -> dict[str, Any]:
    return {WORKER: worker}


def for_error(message: str) -> dict[str, Any]:
    return {ERROR: message}


def write(trial: BaseTrial, attrs: dict[str, Any]) -> None:
    known = trial.user_attrs
    for key, value in attrs.items():
        if key not in known or known[key] != value:
            trial.set_user_attr(key, value)
