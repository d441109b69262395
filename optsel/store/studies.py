"""Naming, creating and finding studies.

A search is named `NAME-FINGERPRINT`. What belongs to it follows a slash, so that it sorts beneath.
"""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import optuna
from optuna import Study
from optuna.exceptions import ExperimentalWarning
from optuna.study import StudyDirection
from optuna.trial import Trial, TrialState, create_trial

from optsel.store.records import ASSESSMENT, SETTINGS, SPACE, Key, Records
from optsel.store.storage import Store

DEFAULT_NAME = "optsel"
_DIGITS = 12
_FINGERPRINT = rf"-[0-9a-f]{{{_DIGITS}}}"
# Databases hold 512 characters, and the studies of an assessment add to the name.
_LONGEST_NAME = 400
_ANNOUNCERS = ("_in_memory", "journal._storage", "_rdb.storage")


def study_name(name: str | None, fingerprint: str) -> str:
    if name is not None and (not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME or "\0" in name):
        raise ValueError(f"study_name must be text of 1 to {_LONGEST_NAME} characters, not {name!r}.")
    suffix = f"-{fingerprint[:_DIGITS]}"
    return (name or DEFAULT_NAME).removesuffix(suffix) + suffix


def with_fingerprint(name: str, fingerprint: str) -> str:
    return name[:-_DIGITS] + fingerprint[:_DIGITS]


def final_name(name: str) -> str:
    """The search that a partial study stands in for; any other name as it is."""
    return name.split("/partial-")[0]


def all_names(store: Store) -> list[str]:
    return [study.study_name for study in store.storage.get_all_studies()]


def load_study(store: Store, name: str, **plugins: Any) -> Study:
    plugins.setdefault("sampler", optuna.samplers.RandomSampler())  # Optuna's default is slower to build.
    return optuna.load_study(study_name=name, storage=store.storage, **plugins)


def existing_study(store: Store, name: str) -> Study | None:
    try:
        return load_study(store, name)
    except KeyError:
        return None


def open_study(store: Store, name: str) -> Study:
    """The study of this name, created if it is new."""
    with store.locks.hold(f"create {name}"):
        if (study := existing_study(store, name)) is not None:
            return study
        with _unannounced():
            store.storage.create_new_study([StudyDirection.MAXIMIZE], name)
        return load_study(store, name)


def name_metric(study: Study, metric: str) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExperimentalWarning)
        study.set_metric_names([metric])


def start_trial(
    store: Store, study: Study, params: dict[str, Any], distributions: dict[str, Any], attrs: dict[str, Any]
) -> Trial:
    """A running trial that holds all these, in one write instead of one for each parameter."""
    template = create_trial(state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs=attrs)
    template.datetime_start = datetime.now()
    study_id = store.storage.get_study_id_from_name(study.study_name)
    return Trial(study, store.storage.create_new_trial(study_id, template))


def add_trial(
    study: Study,
    state: TrialState,
    scores: list[float],
    params: dict[str, Any],
    distributions: dict[str, Any],
    attrs: dict[str, Any],
) -> None:
    """One that has ended, with these fold scores."""
    value = sum(scores) / len(scores) if state == TrialState.COMPLETE else None
    contents = {"params": params, "distributions": distributions, "intermediate_values": dict(enumerate(scores))}
    study.add_trial(create_trial(state=state, value=value, user_attrs=attrs, **contents))  # type: ignore[arg-type]


def continue_trial(store: Store, study: Study, number: int) -> Trial:
    return Trial(study, _trial_id(store, study, number))


def prune_trial(store: Store, study: Study, number: int) -> None:
    """With no value. `tell` would give it its last fold's score, which on an easy fold beats the best trial."""
    trial_id = _trial_id(store, study, number)
    study.sampler.after_trial(study, store.storage.get_trial(trial_id), TrialState.PRUNED, None)
    store.storage.set_trial_state_values(trial_id, TrialState.PRUNED)


def _trial_id(store: Store, study: Study, number: int) -> int:
    study_id = store.storage.get_study_id_from_name(study.study_name)
    return store.storage.get_trial_id_from_study_id_trial_number(study_id, number)


def partial_name(search: str, fingerprint: str) -> str:
    return f"{search}/partial-{fingerprint[:_DIGITS]}"


def assessment_name(search: str, fingerprint: str) -> str:
    return f"{search}/assess-{fingerprint[:_DIGITS]}"


def assessments_of(store: Store, search: str) -> list[str]:
    pattern = re.escape(final_name(search)) + f"/assess{_FINGERPRINT}"
    return [name for name in all_names(store) if re.fullmatch(pattern, name)]


def find_searches(store: Store, name: str | None) -> list[Study]:
    """Those that `name` may mean: a full name, or the name that the user gave."""
    if name is None:
        return _find(store, [r"(?!.*/assess-).*"], SPACE, "search")
    patterns = [re.escape(name), f"{re.escape(name)}({_FINGERPRINT})?(/partial)?{_FINGERPRINT}"]
    return _find(store, patterns, SPACE, f"search named {name!r}")


def find_search(store: Store, name: str | None) -> Study:
    return _only(store, find_searches(store, name))


def find_assessment(store: Store, name: str | None) -> Study:
    """One that repeated the selection in outer folds, or else a search's own."""
    if name is None:
        return _only(store, _find(store, [f".*/assess{_FINGERPRINT}", ".*"], ASSESSMENT, "finished assessment"))
    search = f"{re.escape(final_name(name))}({_FINGERPRINT})?"
    patterns = [f"{search}/assess{_FINGERPRINT}", re.escape(name), search]
    return _only(store, _find(store, patterns, ASSESSMENT, f"finished assessment named {name!r}"))


def _find(store: Store, patterns: list[str], key: Key[Any], wanted: str) -> list[Study]:
    """The studies that hold this record, under the first pattern that fits any."""
    names = all_names(store)
    for pattern in patterns:
        studies = [load_study(store, found) for found in names if re.fullmatch(pattern, found, re.DOTALL)]
        if matches := _final_ones([study for study in studies if key in Records(study)]):
            return matches
    known = ", ".join(found for found in names if "/assess-" not in found) or "no study"
    raise ValueError(f"No {wanted} is in {store.label}. It holds: {known}.{store.damage}")


def _only(store: Store, matches: list[Study]) -> Study:
    if len(matches) > 1:
        listing = "".join(f"\n  {study.study_name}{_details(study)}" for study in matches)
        raise ValueError(f"{len(matches)} studies in {store.label} match; name one of them:{listing}")
    return matches[0]


def last_active(study: Study) -> datetime:
    return max(
        (trial.datetime_start or datetime.min for trial in study.get_trials(deepcopy=False)), default=datetime.min
    )


def _details(study: Study) -> str:
    if (settings := Records(study).get(SETTINGS)) is None:
        return ""
    shape = f"{settings.n_rows:,} rows, {settings.n_columns:,} columns"
    return f"  ({shape}, {settings.metric}, last trial {last_active(study):%Y-%m-%d %H:%M})"


def _final_ones(studies: list[Study]) -> list[Study]:
    """Leaves out a search on a filter cut short, once the full one exists."""
    names = {study.study_name for study in studies}
    return [s for s in studies if "/partial-" not in s.study_name or final_name(s.study_name) not in names]


@contextmanager
def _unannounced() -> Iterator[None]:
    """Optuna logs each new study; a filter silences that without touching anyone's log levels."""
    keep: Callable[[logging.LogRecord], bool] = lambda record: record.levelno > logging.INFO  # noqa: E731
    loggers = [logging.getLogger(f"optuna.storages.{module}") for module in _ANNOUNCERS]
    for logger in loggers:
        logger.addFilter(keep)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(keep)
