"""The text of one cell: tidying it, and the words that stand for no value."""

import re
import unicodedata

_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Case matters here: Na is sodium and Nan is a name.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "\\N"} | _SPREADSHEET_ERRORS
)
_MISSING_UNLESS_LABEL = {*"-–—.", "--", "..", "...", "n.a.", "none", "nil", "missing", "unknown"} | {
    marker.lower() for marker in MISSING
}

_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00\x1a\u200b\ufeff]")
_ODD_SPACE = re.compile("[\r\n\xa0\u2009\u202f]+")


def tidy(cell: str) -> str:
    """Without the differences that a reader cannot see."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _ODD_SPACE.sub(" ", _INVISIBLE.sub("", cell)))
    return cell.strip()


def is_placeholder(cell: str) -> bool:
    """Whether the cell means "no value" among numbers or dates. Among labels it may be one, as "None" is."""
    return cell.lower() in _MISSING_UNLESS_LABEL
