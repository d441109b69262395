"""Reading the studies of a journal that one garbled line has not touched. The file stays as it is."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend

type Log = dict[str, Any]

_CREATE_STUDY, _CREATE_TRIAL = 0, 4  # Optuna's `op_code`s.


class _Memory(BaseJournalBackend):
    def __init__(self, logs: list[Log]) -> None:
        self._logs = logs

    def read_logs(self, log_number_from: int) -> list[Log]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[Log]) -> None:
        self._logs += json.loads(json.dumps(logs))


def untouched_studies(path: Path) -> JournalStorage | None:
    """A copy in memory, without any study that the lost line may belong to. None if no other is left."""
    with path.open("rb") as file:
        lines = [_parsed(line) for line in file if line.endswith(b"\n")]
    if lines.count(None) != 1:
        return None
    at, logs = lines.index(None), [log for log in lines if log is not None]
    before = _owners(logs[:at])
    logs[at:at] = _lost_creation(logs, before[-1] if before else 0)
    owners, storage = _owners(logs), JournalStorage(_Memory(logs))
    touched = {*owners[max(at - 1, 0) : at + len(logs) - len(lines) + 1], *set(before).intersection(owners[at:])}
    for study_id in touched:
        with suppress(KeyError):  # It was deleted already.
            storage.delete_study(study_id)
    return storage if storage.get_all_studies() else None


def _parsed(line: bytes) -> Log | None:
    try:
        return dict(json.loads(line))
    except ValueError, TypeError:
        return None


def _lost_creation(logs: list[Log], study_id: int) -> list[Log]:
    """Studies and trials are numbered as they are created, so a lost creation would shift all later ones."""
    n_studies = n_trials = 0
    for log in logs:
        if log.get("study_id", -1) >= n_studies:
            return [{"op_code": _CREATE_STUDY, "worker_id": "", "study_name": "\0", "directions": [2]}]
        if log.get("trial_id", -1) >= n_trials:
            return [{"op_code": _CREATE_TRIAL, "worker_id": "", "study_id": study_id, "datetime_start": None}]
        n_studies += log["op_code"] == _CREATE_STUDY
        n_trials += log["op_code"] == _CREATE_TRIAL
    return []


def _owners(logs: list[Log]) -> list[int]:
    """The study of each line."""
    owners: list[Any] = []
    of_trials: dict[Any, int] = {}
    n_studies = 0
    for log in logs:
        owners.append(log.get("study_id", of_trials.get(log.get("trial_id"), n_studies)))
        n_studies += log["op_code"] == _CREATE_STUDY
        if log["op_code"] == _CREATE_TRIAL:
            of_trials[len(of_trials)] = log["study_id"]
    return owners
