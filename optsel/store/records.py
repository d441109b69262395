"""Reading and writing a study's records, which are JSON in its user attributes."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from optsel.store.schema import (
    Budget,
    Curve,
    Description,
    Examination,
    Finalists,
    Found,
    KnownSubjects,
    Outcome,
    Permutations,
    Prior,
    Record,
    Relevance,
    Resamples,
    Settings,
    Space,
)

FORMAT_VERSION, _UNRELEASED = 5, (2, 3)
PREFIX = "optsel:"

_FORMAT = PREFIX + "format"
# Optuna deep-copies attributes on every read, which is slow for long lists and free for text.
_LONGEST_PLAIN = 2_000
# MySQL holds 65,535 bytes, and escaping can double a part's length.
_LONGEST_PART = 30_000


@dataclass(frozen=True)
class Key[Value]:
    name: str
    kind: type[Value]


RESULT = Key("result", str)
SETTINGS = Key("settings", Settings)
STRUCTURE = Key("structure", Found)
RELEVANCE = Key("relevance", Relevance)
FOUND_SIGNAL = Key("found_signal", bool)
LEAKS = Key("leaks", dict[str, str])
PRIOR = Key("prior", Prior)
CURVE = Key("curve", Curve)
SPACE = Key("space", Space)
BUDGET = Key("budget", Budget)
FAILED_RUN = Key("failed_run", int)
FINALISTS = Key("finalists", Finalists)
EXAMINATION = Key("examination", Examination)
DESCRIPTION = Key("description", Description)
KNOWN_SUBJECTS = Key("known_subjects", KnownSubjects)
OUTCOME = Key("outcome", Outcome)
ASSESSMENT = Key("assessment", Resamples)
PERMUTATIONS = Key("permutations", Permutations)
NOTES = Key("notes", list[str])
PUBLISHED = Key("published", dict[str, str])


def rescored(trial_number: int) -> Key[list[float]]:
    return Key(f"rescored:{trial_number}", list[float])


@dataclass(frozen=True)
class Snapshot:
    """A study at one moment, read like one. Being in the stored format, its pickle opens in every later release."""

    study_name: str
    directions: list[StudyDirection]
    metric_names: list[str] | None
    user_attrs: dict[str, Any]
    trials: list[FrozenTrial]

    @classmethod
    def of(cls, study: Study | Snapshot) -> Snapshot:
        attrs = {key: value for key, value in study.user_attrs.items() if key.startswith(PREFIX)}
        trials = list(study.get_trials(deepcopy=False))
        return cls(study.study_name, study.directions, study.metric_names, attrs, trials)

    def get_trials(self, deepcopy: bool) -> list[FrozenTrial]:
        return self.trials

    def set_user_attr(self, key: str, value: Any) -> None:
        self.user_attrs[key] = value


class Records:
    """A study's records as they were when this was made, and those written through it since."""

    def __init__(self, study: Study | Snapshot) -> None:
        self._study = study
        self._attrs = dict(study.user_attrs)
        version = self._attrs.get(_FORMAT, FORMAT_VERSION)
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise ValueError(
                f"Study {study.study_name!r} has format version {version}, but this optsel reads up to version "
                f"{FORMAT_VERSION}. Upgrade optsel to open it."
            )
        if version in _UNRELEASED:
            raise ValueError(
                f"Study {study.study_name!r} has format version {version}, which no release wrote. Run it again."
            )

    def __contains__(self, key: Key[Any]) -> bool:
        return PREFIX + key.name in self._attrs

    def __getitem__[Value](self, key: Key[Value]) -> Value:
        stored = self._attrs[PREFIX + key.name]
        if isinstance(stored, dict) and stored.keys() == {"parts", "digest"}:
            parts = (_part_key(key, stored["digest"], part) for part in range(stored["parts"]))
            stored = json.loads("".join(self._attrs[part][0] for part in parts))
        return getattr(key.kind, "parse", key.kind)(stored)  # type: ignore[call-arg]

    def get[Value](self, key: Key[Value]) -> Value | None:
        if key not in self:
            return None
        return self[key]

    def put[Value](self, key: Key[Value], record: Value) -> None:
        """Write a record. Its head goes last, so that a crash leaves the old record or none."""
        if _FORMAT not in self._attrs or key in (
            FINALISTS,
            OUTCOME,
            ASSESSMENT,
        ):  # An earlier release could not read these.
            self._set(_FORMAT, FORMAT_VERSION)
        text = as_json(record)
        if len(text) <= _LONGEST_PLAIN:
            self._set(PREFIX + key.name, json.loads(text))
            return
        starts, digest = range(0, len(text), _LONGEST_PART), hashlib.sha256(text.encode()).hexdigest()[:8]
        for part, start in enumerate(starts):
            # In a list, which the dashboard shortens; it would send a string whole.
            self._set(_part_key(key, digest, part), [text[start : start + _LONGEST_PART]])
        self._set(PREFIX + key.name, {"parts": len(starts), "digest": digest})

    def _set(self, name: str, value: Any) -> None:
        if name not in self._attrs or self._attrs[name] != value:
            self._study.set_user_attr(name, value)
            self._attrs[name] = value


def as_json(record: Any) -> str:
    """With spaces, where the dashboard can wrap it."""
    return json.dumps(record, default=lambda part: part.stored() if isinstance(part, Record) else part.item())


def _part_key(key: Key[Any], digest: str, part: int) -> str:
    return f"{PREFIX}{key.name}#{digest}.{part}"
