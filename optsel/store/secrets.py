"""Keeping storage passwords out of everything that is shown or saved."""

import os
import re
from urllib.parse import unquote

MASK = "***"
# Greedy up to the last @, so that a password holding an unescaped @ or / is hidden whole.
_IN_AUTHORITY = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
# The same in a mistyped URL, with no scheme or too few slashes. A Windows drive has a slash after its colon.
_IN_MISTYPED = re.compile(r"(?:^|\s)(?:[\w+]+:/?)?[^:/\\\s]+:(?![/\\])(\S*)@")
_IN_QUERY = re.compile(r"(?:password|passwd|pwd)\s*(?:=|%3D)([^&;]*)", re.IGNORECASE)


def redact(url: str) -> str:
    for pattern in (_IN_QUERY, _IN_AUTHORITY, _IN_MISTYPED):
        for match in reversed(list(pattern.finditer(url))):
            url = url[: match.start(1)] + MASK + url[match.end(1) :]
    return url


def scrub(message: str, url: str) -> str:
    """`message` without any password of `url`."""
    for password in filter(None, _IN_AUTHORITY.findall(url) + _IN_QUERY.findall(url)):
        message = message.replace(password, MASK).replace(unquote(password), MASK)
    return message


def check_is_path(path: str | os.PathLike[str], role: str) -> None:
    """A URL taken for a path would put its password into the name of a folder."""
    text = "".join(os.fspath(path))
    if "://" in text or redact(text) != text:
        raise ValueError(
            f"{role} is {redact(text)}, which is neither a file's path nor a storage URL that fits there. "
            "A database is named as storage, in the form scheme://user:password@host/name."
        )


class Address(str):
    """A URL that works in full, but is shown and pickled without its password."""

    @classmethod
    def guarding(cls, storage: object) -> object:
        text = os.fspath(storage) if type(storage) is str or isinstance(storage, os.PathLike) else ""
        return cls(text) if redact(text) != text else storage

    def __repr__(self) -> str:
        return repr(redact(self))

    def __str__(self) -> str:
        return redact(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (redact(self),)

    def __deepcopy__(self, memo: object) -> Address:
        return self
