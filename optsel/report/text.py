"""Keeping users' text as text in HTML, Markdown, plotly labels and spreadsheets."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq
from typing import TextIO

from optsel.data.names import listed

# Control characters, direction overrides, and halves of surrogate pairs, which UTF-8 cannot hold.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONG_WORD, _LONGEST_LINE = re.compile(r"(?<!\S)(\S{200})\S{100,}(\S{60})"), 3000
FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# `visible` spells this character out, so no name can hold it.
_NAME_EDGE = "\0"


def visible(text: object, longest: int | None = None) -> str:
    """Long text loses its middle, since names often differ only at the end."""
    shown = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    if longest is None or len(shown) <= longest:
        return shown
    tail = longest // 3
    return f"{shown[: longest - tail - 1]}…{shown[-tail:]}"


def say(lines: Iterable[str], stream: TextIO) -> None:
    """Column names are the user's text: control characters in them are spelled out, not sent to the terminal."""
    for line in lines:
        encoding, shown = stream.encoding or "utf-8", _LONG_WORD.sub(r"\1…\2", visible(line))
        print(
            visible(shown, _LONGEST_LINE).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True
        )


def name(text: object) -> str:
    """Marks a user's text inside a sentence, for `as_html` and `as_markdown`."""
    return f"{_NAME_EDGE}{visible(text, 300)}{_NAME_EDGE}"


def plain(sentence: str) -> str:
    """A whole sentence that may hold users' text anywhere."""
    return sentence and f"{_NAME_EDGE}{visible(sentence, 2000)}{_NAME_EDGE}"


def names(texts: Sequence[str], most: int = 12) -> str:
    return listed([name(text) for text in texts], most)


def as_html(sentence: str) -> str:
    parts = map(html.escape, sentence.split(_NAME_EDGE))
    return "".join(f"<bdi>{part}</bdi>" if i % 2 else part for i, part in enumerate(parts))


def as_plain(sentence: str) -> str:
    return sentence.replace(_NAME_EDGE, "")


def as_markdown(sentence: str) -> str:
    """Names become code, the one place where Markdown makes no link of an address, even an escaped one."""
    return "".join(_code_span(part) if i % 2 else part for i, part in enumerate(sentence.split(_NAME_EDGE)))


def _code_span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def as_label(text: object, longest: int = 40) -> str:
    """Plotly reads tags in any label, and TeX between dollar signs."""
    return html.escape(visible(text, longest), quote=False).replace("$", "&#36;")


def as_labels(texts: Sequence[str], longest: int) -> list[str]:
    """Where two would be cut to the same label, each shows the place at which they part instead."""
    short, labels = [visible(text, longest) for text in texts], []
    for text, label in zip(texts, short):
        if len(alike := {other for other, its in zip(texts, short) if its == label}) > 1:
            parts = max(sum(takewhile(bool, map(eq, text, other))) for other in alike - {text})
            start = max(parts - longest // 4, 0)
            label = f"{text[: min(longest // 3, start)]}…{text[start : start + longest // 2]}…"
        labels.append(as_label(label, 2 * longest))
    return labels


def as_cell(text: str) -> str:
    """A spreadsheet takes what follows an apostrophe as text."""
    return f"'{text}" if FORMULA.match(text) else text
