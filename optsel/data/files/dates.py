"""Dates and times of day as people write them."""

import re
from datetime import UTC, datetime, timedelta

ORDERS = ("dmy", "mdy")

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?", re.IGNORECASE)
_DOTTED_CLOCK = re.compile(r"[012]?\d\.[0-5]\d\.[0-5]\d")
_TIME = r"(?:(?:T|,? +)(?P<clock>\d\d?[:.]\d\d[\d:.,]*(?: ?[ap]m)?) ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        r"(?P<first>\d\d?)\.(?P<second>\d\d?)\.(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<year>\d\d)",  # Padded, unlike a version such as 1.2.10.
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ]?(?P<month>[a-z]{{3,9}})[.,]?[- ]?{_YEAR}",
        rf"(?P<month>[a-z]{{3,9}})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
        r"(?P<month>[a-z]{3,9})[- ](?P<year>\d{4})",
    )
]
_YEAR_AND_MONTH = re.compile(r"(?:19|20)\d\d-(?:0[1-9]|1[0-2])")


def parse_date(cell: str, order: str) -> datetime | None:
    """The moment in a cell, in UTC if it names a zone. `order` settles dates such as 01/02/2024."""
    match = next(filter(None, (form.fullmatch(cell) for form in _DATES)), None)
    if match is None:
        return None
    parts = match.groupdict("")
    if "first" in parts:
        parts.update(zip(("day", "month") if order == "dmy" else ("month", "day"), (parts["first"], parts["second"])))
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # The POSIX rule.
    clock = parse_clock(parts["clock"]) if parts["clock"] else timedelta()
    if clock is None:
        return None
    try:
        month = _MONTHS.get(parts["month"].lower()) or int(parts["month"])
        moment = datetime(year, month, int(parts.get("day", 1))) + clock
        if parts["zone"][:1] in ("+", "-"):
            moment = datetime.fromisoformat(moment.isoformat() + parts["zone"]).astimezone(UTC).replace(tzinfo=None)
    except ValueError, OverflowError:
        return None
    return moment


def parse_month(cell: str) -> datetime | None:
    return datetime.fromisoformat(cell + "-01") if _YEAR_AND_MONTH.fullmatch(cell) else None


def parse_clock(cell: str) -> timedelta | None:
    """A time of day as the time since midnight, or a duration in hours, minutes and seconds."""
    if (parts := _CLOCK.fullmatch(cell.replace(".", ":") if _DOTTED_CLOCK.fullmatch(cell) else cell)) is None:
        return None
    hours, minutes, seconds, half = parts.groups("")
    hour = int(hours) % 12 + 12 * (half.lower() == "pm") if half else int(hours)
    return timedelta(hours=hour, minutes=int(minutes), seconds=float(seconds.replace(",", ".") or 0))
