"""What a user can state about a file in place of having it inferred."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """`header_row` and a numbered `sheet` count from 1; `header_row=0` says that the columns have no names."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--sep must be one character, 'tab' or 'space', not {self.sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order must be 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise ValueError(f"--header-row must be a row number from 1, or 0 for no header, not {self.header_row}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding!r} is unknown. Examples: utf-8, cp1252, shift_jis.") from None
        object.__setattr__(self, "missing", as_texts(self.missing))
        object.__setattr__(self, "categorical", as_texts(self.categorical))

    @property
    def separator(self) -> str | None:
        """`sep` as a character: a tab is hard to type in a shell."""
        return self.sep and {"tab": "\t", "\\t": "\t", "space": " "}.get(self.sep, self.sep)


def as_texts(values: Sequence[str] | None) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(map(str, values or ()))
