"""The largest input that optsel accepts. Past these it refuses before doing any work."""

from pathlib import Path

MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 2_000_000_000
# Past these, a sparse matrix stays sparse and a dataset stays on disk. Neither is refused.
MAX_DENSE_CELLS, MAX_LOADED_CELLS = 20_000_000, 50_000_000
MAX_SCANNED_ROWS = 4_000_000  # A longer dataset gives a sample.
MAX_DENSIFIED_CELLS = 250_000_000  # Where a step cannot take a sparse matrix.
MAX_EXHAUSTIVE_SUBSETS = 2**20
MAX_TEXT_BYTES = 16_000_000_000
MAX_LINE_BYTES = 64_000_000
# A packed file may unpack to this many times its size, or to this many bytes if that is more.
MAX_EXPANSION, ALWAYS_UNPACKED_BYTES = 100, 200_000_000
MAX_EMPTY_CELLS = 10_000_000
# Of free text. In a column, equal texts count once.
MAX_CELL_CHARACTERS, MAX_COLUMN_CHARACTERS = 100_000, 200_000_000


def check_limit(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} are past the limit of {limit:,}. {advice}")


def check_unpacked(n_bytes: int, path: Path, spare: int = 0) -> None:
    check_limit(n_bytes, MAX_TEXT_BYTES, "bytes of text", "Select on a sample of the rows.")
    most = max(ALWAYS_UNPACKED_BYTES, MAX_EXPANSION * path.stat().st_size) + spare
    advice = f"That is for a file as small as {path}: if it truly holds so much, save it as plain CSV."
    check_limit(n_bytes, most, "unpacked bytes", advice)


def check_shape(n_rows: int, n_columns: int, n_cells: int | None = None) -> None:
    """Of a sparse matrix, only the `n_cells` that are stored count."""
    check_limit(n_rows, MAX_ROWS, "rows", "Select on a sample of the rows.")
    check_limit(n_columns, MAX_COLUMNS, "columns", "Screen or split the columns first.")
    check_limit(
        n_rows * n_columns if n_cells is None else n_cells, MAX_CELLS, "cells", "Select on a sample of the rows."
    )
