"""What was inferred or left out, in sentences that stay few on a wide table."""

from optsel.data.names import listed


class Notes:
    def __init__(self) -> None:
        self._columns_by_sentence: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, column: str | None = None) -> None:
        """Columns that share a sentence are listed together, in place of its `{columns}`."""
        columns = self._columns_by_sentence.setdefault(sentence, {})
        if column is not None:
            columns[repr(column)] = None

    def sentences(self) -> list[str]:
        return [
            sentence.replace("{columns}", listed(list(columns), most=6)) if columns else sentence
            for sentence, columns in self._columns_by_sentence.items()
        ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else cell[:39] + "…")
