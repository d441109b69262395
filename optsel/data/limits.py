"""The largest input that optsel accepts. Past these it refuses before doing any work."""

MAX_ROWS = 50_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 2_000_000_000
MAX_SPARSE_CELLS = 250_000_000
MAX_EXHAUSTIVE_SUBSETS = 2**20


def check_limit(count: int, limit: int, what: str, advice: str) -> None:
    if count > limit:
        raise ValueError(f"{count:,} {what} are past the limit of {limit:,}. {advice}")


def check_shape(n_rows: int, n_columns: int) -> None:
    check_limit(n_rows, MAX_ROWS, "rows", "Select on a sample of the rows.")
    check_limit(n_columns, MAX_COLUMNS, "columns", "Screen or split the columns first.")
    check_limit(n_rows * n_columns, MAX_CELLS, "cells", "Select on a sample of the rows.")
