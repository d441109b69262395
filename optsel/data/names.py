"""Looking up the column names that a user typed."""

import math
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_LONGEST = 160
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|index|idx|level_0|unnamed: 0|row[\W_]?(id|no|num|number|names?)?|no\.?|nr\.?|#)|.*[a-z]I[dD]"
)
_SUBJECT_NAME = re.compile(
    r"(patient|subject|subj|participant|person|individual|volunteer|donor|animal|mouse|user|customer|client|student|"
    r"speaker|mrn|pid|ptid|eid)[\W_]*(id|no|nr|num|number|code|key|name)?\.?",
    re.IGNORECASE,
)
_RECORD_NAME = re.compile(
    r"serial|record|accession|patient|subject|sample|(\b|_)(case|code|key|mrn|no|nr|num|number)(\b|_)", re.IGNORECASE
)


def nearest_hint(name: str, known: Iterable[str]) -> str:
    """A sentence naming the closest known name, or else the first few."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Known names: {listed([repr(candidate) for candidate in by_folded.values()])}."


def positions(wanted: Iterable[object], names: Sequence[str], role: str) -> list[int]:
    """Where each wanted column stands. An array's columns also answer to their positions."""
    position_of = {name: position for position, name in enumerate(names)}
    found = []
    for name in map(str, [wanted] if isinstance(wanted, str) else wanted):
        if name in position_of:
            found.append(position_of[name])
        elif name.isdecimal() and f"x{name}" in position_of:
            found.append(position_of[f"x{name}"])
        else:
            raise ValueError(f"{role} names {name!r}, which is not a column. {nearest_hint(name, names)}")
    return found


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(
        name if len(name) <= _LONGEST else f"{name[: _LONGEST - 31]}…{name[-30:]}" for name in names[:most]
    )
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def in_words(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(name) is not None


def is_subject_name(name: str) -> bool:
    return _SUBJECT_NAME.fullmatch(name) is not None


def is_record_name(name: str) -> bool:
    """Weaker than `is_id_name`: a count such as `patients_seen` has such a name too."""
    return _RECORD_NAME.search(name) is not None


def number(value: float, digits: int = 3) -> str:
    """Written out, unless it is very large or very small."""
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def signed(value: float) -> str:
    return "+" * (value >= 0) + number(value, 2)
