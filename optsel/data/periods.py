"""Dates and periods that were left as text, as `read_csv` leaves them."""

import calendar
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from optsel.data.table import as_numbers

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
    if (periods := period_order(labels)) is not None or not re.match(
        r"\d+[-/. ]\w+[-/., ]+\d|\w+ \d+,? \d", str(labels[0])
    ):
        return periods
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on a day that comes first.
        guesses = [guess_datetime_format(str(labels[0]), dayfirst=dayfirst) for dayfirst in (False, True)]
    for form in filter(None, ["ISO8601", *guesses]):
        moments = pd.to_datetime(labels.astype(str), format=form, errors="coerce", utc=True)
        if moments.notna().all():
            return as_numbers(pd.Series(moments), "date")
    return None


def month_order(labels: pd.Index) -> np.ndarray | None:
    """From 1, if all are names of months."""
    numbers = [_MONTHS.get(str(label).lower()) for label in labels[: len(_MONTHS) + 1]]
    return np.array(numbers, float) if all(numbers) and len(numbers) == len(labels) else None
