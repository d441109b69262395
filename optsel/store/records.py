"""The stored format: JSON records in a study's user attributes, and a few attributes on each trial.

docs/format.md describes each record.
"""

import hashlib
import json
from typing import Any

import numpy as np
from optuna import Study

FORMAT_VERSION = 1
PREFIX = "optsel:"

# Attributes of a trial. The first two are for people reading the dashboard.
SIZE = "size"
COLUMNS = "columns"
SUBSET = PREFIX + "subset"
WORKER = PREFIX + "worker"
ERROR = PREFIX + "error"
# The error of a trial that was cut off rather than failed: it is tried again, and spends no budget.
INTERRUPTED = "interrupted"

_FORMAT = PREFIX + "format"
# Optuna deep-copies attributes on every read, which is slow for long lists and free for text.
_LONGEST_PLAIN = 2_000
# MySQL holds 65,535 bytes, and escaping can double a part's length.
_LONGEST_PART = 30_000


class Records:
    """A snapshot of a study's records, through which new ones are written."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._attrs = study.user_attrs
        version = self._attrs.get(_FORMAT, FORMAT_VERSION)
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise ValueError(
                f"Study {study.study_name!r} has format version {version}, but this optsel reads up to version "
                f"{FORMAT_VERSION}. Upgrade optsel to open it."
            )

    def __contains__(self, name: str) -> bool:
        return PREFIX + name in self._attrs

    def get(self, name: str, default: Any = None) -> Any:
        record = self._attrs.get(PREFIX + name, default)
        if isinstance(record, dict) and record.keys() == {"parts", "digest"}:
            keys = (_part_key(name, record["digest"], part) for part in range(record["parts"]))
            return json.loads("".join(self._attrs[key][0] for key in keys))
        return record

    def put(self, name: str, record: Any) -> None:
        """Write a record. Its head goes last, so that a crash leaves the old record or none."""
        if _FORMAT not in self._attrs:
            self._set(_FORMAT, FORMAT_VERSION)
        text = json.dumps(record, default=np.generic.item)  # With spaces, where the dashboard can wrap it.
        if len(text) <= _LONGEST_PLAIN:
            self._set(PREFIX + name, json.loads(text))
            return
        starts, digest = range(0, len(text), _LONGEST_PART), hashlib.sha256(text.encode()).hexdigest()[:8]
        for part, start in enumerate(starts):
            # In a list, which the dashboard shortens; it would send a string whole.
            self._set(_part_key(name, digest, part), [text[start : start + _LONGEST_PART]])
        self._set(PREFIX + name, {"parts": len(starts), "digest": digest})

    def _set(self, key: str, value: Any) -> None:
        if key not in self._attrs or self._attrs[key] != value:
            self._study.set_user_attr(key, value)
            self._attrs[key] = value


def _part_key(name: str, digest: str, part: int) -> str:
    return f"{PREFIX}{name}#{digest}.{part}"
