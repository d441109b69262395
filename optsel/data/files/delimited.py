"""CSV, TSV and their kin, as a grid of text."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import chardet
import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.csv

from optsel.data.files.cells import tidy
from optsel.data.files.grid import Grid, text_columns
from optsel.data.files.header import HEAD_ROWS, split_header
from optsel.data.files.notes import Notes, counted, quoted
from optsel.data.files.options import ReadOptions
from optsel.data.files.source import open_bytes
from optsel.data.limits import check_shape

Block = tuple[list[pa.Array], np.ndarray]

# Tables hold too little prose to tell the other legacy encodings apart, so those must be named.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINE_LENGTH = 600
# Hidden from the sniffer, which would take apostrophes for quotes and 1 234,5 for two fields.
_UNSNIFFED = str.maketrans("", "", "\n\0\xa0\u202f'")
_HEAD_CHARACTERS = 2**21
_BLOCK_CHARACTERS = 2**23
_BLOCK_CELLS = 2**20
# Each block has a cost per column, so a wide table needs blocks of many rows.
_LEAST_BLOCK_ROWS = 200


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str | None

    def records(self, lines: Iterable[str], first_line: int) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line that it starts on. The last is empty unless a quote was left open."""
        trimmed = (line.strip(" \n") + "\n" for line in lines) if self.separator == " " else lines
        reader = csv.reader(
            chain(trimmed, ["\n"]),
            delimiter=self.separator,
            escapechar=self.escape,
            skipinitialspace=True,
        )
        line = first_line
        try:
            for cells in reader:
                yield line, cells
                line = first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(f"Line {line} cannot be split ({error}). Look for a quote that is not closed.") from None


def read_delimited(path: Path, target: str, options: ReadOptions, notes: Notes) -> Grid:
    n_lines, sample = _survey(path)
    encoding = options.encoding or chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=2**20)["encoding"]
    if encoding is None:
        raise ValueError(f"{path} is not a CSV, TSV, Parquet or xlsx file. If it is text, name its --encoding.")
    if not options.encoding and not encoding.lower().startswith(("utf", "ascii")):
        notes.add(f"Read the text as {encoding}; if letters look wrong, pass --encoding.")
    try:
        with io.TextIOWrapper(open_bytes(path), encoding=encoding) as file:
            return _read_text(file, n_lines, target, options, notes)
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text throughout ({error}). Name its --encoding.") from None


def _survey(path: Path) -> tuple[int, bytes]:
    """The number of lines, and a stretch of the file that shows its encoding."""
    n_lines, sample = 0, b""
    with open_bytes(path) as file:
        while block := file.read(2**20):
            if not sample or (sample.isascii() and not block.isascii()):
                sample = block
            n_lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            check_shape(n_lines - HEAD_ROWS, 1)
    return n_lines, sample


def _read_text(file: IO[str], n_lines: int, target: str, options: ReadOptions, notes: Notes) -> Grid:
    lines = list(islice(file, (options.header_row or 0) + 10))
    lines += file.readlines(_HEAD_CHARACTERS)
    head_lines = lines[: (options.header_row or 0) + HEAD_ROWS]
    if not any(map(tidy, head_lines)):
        raise ValueError("The file is empty.")
    dialect = _dialect(head_lines[max((options.header_row or 0) - 1, 0) :] or head_lines, options.separator)
    starts, head = zip(*dialect.records(head_lines, 1))
    check_shape(1, max(map(len, head)))
    header, first_row = split_header(head, target, options.header_row, notes)
    if first_row == len(head):
        raise _open_quote(starts[-1])
    header = _widened(header, head[first_row:])
    first_line = starts[first_row]
    if sum(map(bool, header)) == 1:
        raise ValueError(
            f"Found only one column, {quoted(max(header))}. If there are more, name their separator with --sep."
        )
    check_shape(n_lines - first_line + 1, len(header))
    blocks = list(_blocks(lines[first_line - 1 :], file, first_line, header, dialect, notes))
    if not blocks:
        return Grid(header, [], np.arange(0))
    columns = [pa.chunked_array(chunks) for chunks in zip(*(arrays for arrays, _ in blocks))]
    return Grid(header, columns, np.concatenate([numbers for _, numbers in blocks]), dialect.separator)


def _dialect(lines: list[str], separator: str | None) -> Dialect:
    sample = "\n".join(line[:_SNIFFED_LINE_LENGTH].translate(_UNSNIFFED) for line in lines)
    found = clevercsv.Sniffer().sniff(sample, delimiters=[separator] if separator else _SEPARATORS)
    if found is None:
        if separator is None:
            raise ValueError("Cannot tell what separates the columns. Name it with --sep, as in --sep ';'.")
        return Dialect(separator, None)
    return Dialect(separator or found.delimiter or ",", "\\" if found.escapechar == "\\" else None)


def _widened(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    """The header with a blank name where the rows end in a separator, or start with R's row names."""
    rows = [row for row in rows if len(row) > 1]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    usual = [row for row in rows if len(row) == width]
    if not any(tidy(cell) for row in usual for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    has_row_names = width == len(header) + 1 and len({row[0] for row in usual}) == len(rows)
    return ["", *header] if has_row_names else header


def _blocks(
    lines: list[str], file: IO[str], first_line: int, header: list[str], dialect: Dialect, notes: Notes
) -> Iterator[Block]:
    """Arrow splits the text for as long as each line is one full row; the slower csv module takes the rest."""
    while True:
        lines += file.readlines(_BLOCK_CHARACTERS)
        lines += islice(file, max(_LEAST_BLOCK_ROWS - len(lines), 0))
        if not lines or (arrays := _regular_block(lines, len(header), dialect)) is None:
            break
        yield arrays, np.arange(first_line, first_line + len(lines))
        first_line += len(lines)
        lines = []
        check_shape(first_line - HEAD_ROWS, len(header))
    rows = _full_rows(dialect.records(chain(lines, file), first_line), header, dialect, notes)
    while batch := list(islice(rows, max(_BLOCK_CELLS // len(header), _LEAST_BLOCK_ROWS))):
        yield text_columns([cells for _, cells in batch], len(header)), np.array([line for line, _ in batch])


def _regular_block(lines: list[str], width: int, dialect: Dialect) -> list[pa.Array] | None:
    text = "".join(lines)
    if dialect.separator == " " or dialect.escape or not dialect.separator.isascii():
        return None
    if '"' in text and (text.count('"') % 2 or f'{dialect.separator} "' in text):
        return None
    content = pa.BufferOutputStream()  # Arrow's own memory: its threads must not hold Python objects at exit.
    content.write(text.encode())
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            content.getvalue(),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**31 - 1),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0].columns if table.num_rows == len(lines) else None


def _full_rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], dialect: Dialect, notes: Notes
) -> Iterator[tuple[int, list[str]]]:
    """Rows of the header's width. Text that follows the table is left out; any other misfit is refused."""
    width = len(header)
    n_needed = max((position for position, name in enumerate(header, 1) if name), default=width)
    remarks: list[tuple[int, list[str]]] = []
    for line, cells in records:
        if not any(map(tidy, cells)):
            continue
        if len(cells) == 1:
            if cells[0].startswith("#"):
                notes.add("Left out the comment lines that start with #.")
            else:
                remarks.append((line, cells))
            continue
        if remarks or len(cells) < n_needed or any(map(tidy, cells[width:])):
            line, cells = remarks[0] if remarks else (line, cells)
            raise ValueError(
                f"Line {line} has {counted(len(cells), 'field')} but the header has {n_needed}: it starts "
                f"{quoted(dialect.separator.join(cells))}. Mend that line (text that holds {dialect.separator!r} "
                "needs quotes), or pass --sep or --header-row if those were misjudged."
            )
        yield line, cells[:width] + [""] * (width - len(cells))
    if cells:
        raise _open_quote(line)
    if remarks:
        line, cells = remarks[0]
        notes.add(
            f"Left out {counted(len(remarks), 'line')} of text below the table, from line {line}: {quoted(cells[0])}."
        )


def _open_quote(line: int) -> ValueError:
    return ValueError(f"A quote opens on line {line} and is not closed. Close it or remove it.")
