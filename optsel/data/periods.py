"""Dates and periods that were left as text, as `read_csv` leaves them."""

import calendar
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

ISO = "ISO8601"
_LONGEST_DATE = 100
_MONTHS = {
    name.lower(): number
    for number in range(1, 13)
    for name in (calendar.month_name[number], calendar.month_abbr[number])
}
_YEAR = r"(?P<year>1[89]\d\d|20\d\d)"
_PART = rf"(?:(?:q|qtr|quarter|m|w|wk|week|h) ?)?(?P<part>\d\d?|{'|'.join(_MONTHS)})"
_PERIODS = [
    re.compile(form, re.IGNORECASE)
    for form in (rf"{_YEAR}(?:[-/:.,( ]+|(?=[a-z])){_PART}\)?", rf"{_PART}[-/:., ]+{_YEAR}")
]


def period_order(labels: pd.Index) -> np.ndarray | None:
    """A number for each label that rises with time, if all are periods such as "1970 Q1", "2020-W05" or "Jan 1970"."""
    texts = labels.astype(str).str.strip()
    for form in _PERIODS:
        if form.fullmatch(texts[0]) and all(found := [form.fullmatch(text) for text in texts]):
            parts = [(int(each["year"]), each["part"].lower()) for each in found if each]
            return np.array([100 * year + (_MONTHS.get(part) or int(part)) for year, part in parts], float)
    return None


def date_order(labels: pd.Index) -> np.ndarray | None:
    """As `period_order`, and for dates in any one form. Where day and month could be swapped, the month is first."""
    if (periods := period_order(labels)) is not None or not (forms := date_forms(labels)):
        return periods
    return seconds_of(pd.Series(pd.to_datetime(labels.astype(str), format=forms[0], utc=True)))


def date_forms(labels: pd.Index) -> list[str]:
    """The formats that read every label as a date: two where day and month could be swapped."""
    if not re.match(r"\d+[-/. ]\w+[-/., ]+\d|\w+ \d+,? \d", first := str(labels[0])[:_LONGEST_DATE]):
        return []

    def reads_all(form: str) -> bool:
        return bool(pd.to_datetime(labels.astype(str), format=form, errors="coerce", utc=True).notna().all())

    if reads_all(ISO):
        return [ISO]
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on a day that comes first.
        guesses = [guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in (False, True)]
    return [form for form in dict.fromkeys(guesses) if form and reads_all(form)]


def seconds_of(moments: pd.Series) -> np.ndarray:
    """Since 1970, in UTC."""
    return (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)


def month_order(labels: pd.Index) -> np.ndarray | None:
    """From 1, if all are names of months."""
    numbers = [_MONTHS.get(str(label).lower()) for label in labels[: len(_MONTHS) + 1]]
    return np.array(numbers, float) if all(numbers) and len(numbers) == len(labels) else None
