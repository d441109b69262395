"""A file's cells by column, before their meaning is settled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Grid:
    """`columns` hold text, or Parquet's own types. `lines` numbers each row as the user's editor would."""

    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    separator: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, wanted: np.ndarray) -> "Grid":
        """The wanted rows. They take the place of this grid's columns, so that the table is never held twice."""
        if not wanted.all():
            mask = pa.array(wanted)
            for position, column in enumerate(self.columns):
                self.columns[position] = column.filter(mask)
        return replace(self, lines=self.lines[wanted])


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    return [pa.array(cells, pa.string()) for cells in (zip(*rows) if rows else [()] * width)]


def place(line: int, separator: str | None) -> str:
    return f"line {line}" if separator else f"row {line}"
