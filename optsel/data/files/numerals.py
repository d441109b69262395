"""Numbers as people write them: 1,234.5 and 1 234,5 and (12) and 45% and $3 and 70 kg."""

import re
from collections.abc import Iterable
from typing import NamedTuple

MARKS = (".", ",")

_CURRENCY = r"(?:[A-Z]{1,2}\$|[$€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY)"
_UNIT = r"(?:[^\W\d_]|[°/µ²³]){1,10}"
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－％−–’", "0123456789.,+-%--'")


def _pattern(mark: str, thousands: str) -> re.Pattern[str]:
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if thousands == "," else ""
    return re.compile(
        rf"(?P<sign>[-+]?)(?:(?P<prefix>{_CURRENCY}) ?(?P<late_sign>-?))?(?=[{mark}]?\d)"
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+{indian})(?:[{mark}](?P<fraction>\d*))?"
        rf"(?:[eE](?P<exponent>[-+]?\d{{1,3}}))? ?(?P<suffix>%|{_CURRENCY}|{_UNIT})?"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_NOT_DIGIT = re.compile(r"\D")


class Numeral(NamedTuple):
    value: float
    unit: str = ""

    @property
    def has_word(self) -> bool:
        """Whether letters follow, which may be a unit (70 kg) or make it a label (2nd)."""
        return bool(self.unit) and re.fullmatch(f"%|{_CURRENCY}", self.unit) is None


def parse_numeral(cell: str, mark: str) -> Numeral | None:
    """The number in a cell whose decimal mark is `mark`. A percentage becomes a fraction, as in a spreadsheet."""
    if not cell.isascii():
        cell = cell.translate(_TO_ASCII)
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    elif cell.endswith("-") and len(cell) > 2:  # As ledgers write it; 3- is a grade.
        cell = "-" + cell[:-1]
    if (parts := _PATTERNS[mark].fullmatch(cell)) is None:
        return Numeral(float(cell)) if _INFINITY.fullmatch(cell) else None
    sign, prefix, late_sign, whole, fraction, exponent, suffix = parts.groups("")
    # Shifting the exponent is exact, where dividing by 100 would round.
    power = int(exponent or 0) - 2 * (suffix == "%")
    return Numeral(float(f"{sign or late_sign}0{_NOT_DIGIT.sub('', whole)}.{fraction}e{power}"), prefix + suffix)


def is_number(cell: str) -> bool:
    return any((numeral := parse_numeral(cell, mark)) and not numeral.has_word for mark in MARKS)


def decimal_mark(cells: Iterable[str], separator: str | None, usual: str | None = None) -> str | None:
    """The mark by which to read a number such as 1,234, judging by a sample of the file. None if nothing tells.

    `usual` is that of an earlier file, which holds unless this one shows the other.
    """
    proven, unproven = set(), set()
    for cell in cells:
        if "," in cell or "." in cell:
            fitting = [mark for mark in MARKS if parse_numeral(cell, mark)]
            if len(fitting) == 1:
                proven.update(fitting)
            elif fitting:
                unproven.add("," if "," in cell else ".")
    if usual is not None and separator and not proven:
        return usual
    if proven == {","}:
        return "," if separator else None  # A workbook's true numbers are written with a point whatever its text has.
    if proven == {"."} or separator == ",":
        return "."
    return None if proven or separator == ";" or "," in unproven else "."
