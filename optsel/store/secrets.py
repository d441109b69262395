"""Keeping storage passwords out of everything that is shown or saved."""

import re
from urllib.parse import unquote

MASK = "***"
# Greedy up to the last @, so that a password holding an unescaped @ or / is hidden whole.
_IN_AUTHORITY = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
_IN_QUERY = re.compile(r"(?:password|passwd|pwd)(?:=|%3D)([^&;]*)", re.IGNORECASE)


def redact(url: str) -> str:
    for pattern in (_IN_QUERY, _IN_AUTHORITY):
        for match in reversed(list(pattern.finditer(url))):
            url = url[: match.start(1)] + MASK + url[match.end(1) :]
    return url


def scrub(message: str, url: str) -> str:
    """`message` without any password of `url`."""
    for password in filter(None, _IN_AUTHORITY.findall(url) + _IN_QUERY.findall(url)):
        message = message.replace(password, MASK).replace(unquote(password), MASK)
    return message


class Address(str):
    """A URL that works in full, but is shown and pickled without its password."""

    @classmethod
    def guarding(cls, storage: object) -> object:
        return cls(storage) if type(storage) is str and redact(storage) != storage else storage

    def __repr__(self) -> str:
        return repr(redact(self))

    def __str__(self) -> str:
        return redact(self)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (redact(self),)

    def __deepcopy__(self, memo: object) -> "Address":
        return self
