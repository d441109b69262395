"""CSV, TSV and their kin, as a grid of text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from optsel.data.files.grid import Grid, text_table, tidy
from optsel.data.files.header import HEAD_ROWS, split_header
from optsel.data.files.reading import Notes, ReadOptions, cited, quoted
from optsel.data.files.source import open_bytes
from optsel.data.limits import MAX_LINE_BYTES, check_limit, check_shape, check_unpacked
from optsel.data.names import counted

# Tables hold too little prose to tell the other legacy encodings apart, so those must be named.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|", " "]
_SNIFFED_LINE_LENGTH = 600
# Hidden from the sniffer, which would take apostrophes for quotes and 1 234,5 for two fields.
_UNSNIFFED = str.maketrans("", "", "\n\0\xa0\u202f'")
_HEAD_BYTES, _BLOCK_BYTES = 2**21, 2**22
_ROWS_PARSED_AT_ONCE, _LARGEST_BLOCK = 5000, 2**31 - 1
_LINED_UP = re.compile(r" *[-+.\d?]+ {2,}[-+.\d?]+ +[-+.\d?]+[ \t]")
_UNIT_SEPARATOR = "\x1f"


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


@_long_cells()
def read_grid(path: Path, target: str, options: ReadOptions, notes: Notes) -> Grid:
    text = read_utf8(path, options.encoding, notes)
    n_above = max((options.header_row or 0) - 1, 0)
    if not any(map(tidy, lines := _first_lines(text, n_above))):
        raise ValueError("The file is empty.")
    if options.separator in (None, " ") and _mixes_spaces_and_tabs(lines[n_above:]):
        text, options = text.replace(b"\t", b" "), replace(options, sep=" ")
    is_as_before = options.usual_sep and target in lines[0].strip().replace('"', "").split(options.usual_sep)
    stated = options.separator or (options.usual_sep if is_as_before else None)
    separator, escape = _dialect(lines[n_above:] or lines, stated)
    text, delimiter = _without_padding(text, separator)
    reader = csv.reader(lines := _first_lines(text, n_above), delimiter=delimiter, escapechar=escape)
    head, ends = zip(*((cells, reader.line_num) for cells in reader))
    check_shape(1, max(map(len, head)))
    header, first_row = split_header(head, target, options, notes)
    header, n_skipped = _widened(header, head[first_row:]), ends[first_row - 1] if first_row else 0
    if sum(map(bool, header)) == 1 and target not in header and not (options.transpose and header[1:]):
        raise ValueError(
            f"Found only one column, {quoted(max(header))}. If there are more, name their separator with --sep."
        )
    del text[: len("".join(lines[:n_skipped]).encode())]
    text += b"\n\n"
    table, row_lines, misfits = _parse(text, len(header), delimiter, escape, n_skipped + 1)
    del text
    rows = {line: next(csv.reader([row], delimiter=delimiter, escapechar=escape)) for line, row in misfits.items()}
    if mended := _mend(rows, header, table, row_lines, separator, notes):
        row_lines = np.append(row_lines, list(mended))
        table = pa.concat_tables([table, text_table(list(mended.values()), len(header))]).take(np.argsort(row_lines))
    return Grid(header, table.columns, np.sort(row_lines), separator)


def read_utf8(path: Path, encoding: str | None, notes: Notes) -> bytearray:
    """With plain line ends. The bytes are copied only if they must change: a copy costs as much as parsing."""
    content, n_lines, line_start = bytearray(), 0, 0
    with open_bytes(path) as file:
        while block := file.read(_BLOCK_BYTES):
            content += block
            n_lines += block.count(b"\n") or block.count(b"\r")
            line_start = max(line_start, *(content.rfind(end, -len(block)) for end in (b"\n", b"\r")))
            check_shape(n_lines - HEAD_ROWS, 1)
            check_limit(len(content) - line_start, MAX_LINE_BYTES, "bytes in one line", "Is this a table?")
            check_unpacked(len(content), path)
    telling = content[:_HEAD_BYTES] if content.isascii() else content
    found = encoding or chardet.detect(telling, include_encodings=_ENCODINGS, max_bytes=len(telling) + 1)["encoding"]
    if found is None:
        raise ValueError(f"{path} is not a CSV, TSV, Parquet or xlsx file. If it is text, name its --encoding.")
    if not encoding and not found.lower().startswith(("utf", "ascii")):
        notes.add(f"Read the text as {found}; if letters look wrong, pass --encoding.")
    try:
        content = content if found == "ascii" and not encoding else bytearray(content.decode(found), "utf-8")
    except UnicodeError as error:
        raise ValueError(f"{path} is not {found} text throughout ({error}). Name its --encoding.") from None
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _first_lines(text: bytearray, n_above: int) -> list[str]:
    """Enough to find the header in, but only a few where lines are very long."""
    lines = islice(re.finditer(rb".*\n|.+", text), n_above + HEAD_ROWS)
    return [line[0].decode() for number, line in enumerate(lines) if number < n_above + 10 or line.end() < _HEAD_BYTES]


def _mixes_spaces_and_tabs(lines: list[str]) -> bool:
    """Numbers lined up with spaces, and somewhere a tab."""
    lined_up = [line for line in lines if "\t" in line and _LINED_UP.match(line)]
    return len(lined_up) > len(lines) / 2


def _dialect(lines: list[str], separator: str | None) -> tuple[str, str | None]:
    sample = "\n".join(line[:_SNIFFED_LINE_LENGTH].translate(_UNSNIFFED) for line in lines)
    if separator is not None and "\\" not in sample:
        return separator, None
    import clevercsv  # Slow to import.

    found = clevercsv.Sniffer().sniff(sample, delimiters=[separator] if separator else _SEPARATORS)
    if found is not None:
        return separator or found.delimiter or ",", "\\" if found.escapechar == "\\" else None
    if separator is None:
        raise ValueError("Cannot tell what separates the columns. Name it with --sep, as in --sep ';'.")
    return separator, None


def _without_padding(content: bytearray, separator: str) -> tuple[bytearray, str]:
    """Arrow splits at one ASCII character, and sees a quote only right after it. Returns the new text and that."""
    if separator.isascii() and separator != " " and (b'"' not in content or f'{separator} "'.encode() not in content):
        return content, separator
    text = content.decode()
    if separator == " ":
        text = re.sub(r"(?m)^ +| +$", "", text)
    field = rf'(?m)(?:^|{re.escape(separator)}) *(?:"[^"]*")*'
    return bytearray(re.sub(field, lambda found: _unpadded(found[0], separator), text), "utf-8"), _UNIT_SEPARATOR


def _unpadded(start: str, separator: str) -> str:
    return _UNIT_SEPARATOR + start[1:].lstrip(" ") if start[:1] == separator else start.lstrip(" ")


def _widened(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    """The header with a blank name where the rows end in a separator, or start with R's row names."""
    rows = [row for row in rows if len(row) > 1]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    usual = [row for row in rows if len(row) == width]
    if not any(tidy(cell) for row in usual for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    has_row_names = width == len(header) + 1 and len({row[0] for row in usual}) == len(rows)
    return ["", *header] if has_row_names else header


def _parse(
    body: bytearray, width: int, delimiter: str, escape: str | None, first_line: int
) -> tuple[pa.Table, np.ndarray, dict[int, str]]:
    """The rows of this width, the line of each, and the text of all others by line. `body` ends in a blank line."""
    names, misfits = list(map(str, range(width))), {}

    def set_aside(row: Any) -> str:
        misfits[row.number - 1] = row.text
        return "skip"

    cells = np.frombuffer(body, np.uint8)
    starts = range(0, len(cells), _BLOCK_BYTES)
    line_ends = np.concatenate([at + np.flatnonzero(cells[at : at + _BLOCK_BYTES] == ord("\n")) for at in starts])
    lengths, spans_lines = np.diff(line_ends, prepend=-1), escape is not None or b'"' in body
    check_shape(len(line_ends) - 2, width)
    # Small blocks stay in the cache, but a row must fit in one, and a quoted cell may be of any length.
    block = _LARGEST_BLOCK if spans_lines else min(_ROWS_PARSED_AT_ONCE * int(lengths.max()), _LARGEST_BLOCK)
    rules = {"escape_char": escape or False, "newlines_in_values": spans_lines, "ignore_empty_lines": False}
    table = pyarrow.csv.read_csv(
        pa.py_buffer(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
        pyarrow.csv.ParseOptions(delimiter=delimiter, **rules, invalid_row_handler=set_aside),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    heights, fits = np.ones(len(table) + len(misfits), int), np.ones(len(table) + len(misfits), bool)
    fits[list(misfits)] = False
    if len(heights) != len(line_ends):
        heights[fits] += sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        heights[~fits] += np.array([row.count("\n") for row in misfits.values()], int)
    lines = first_line + np.cumsum(heights) - heights
    if heights[-1] > 1:
        raise ValueError(f"A quote opens on line {lines[-1]} and is not closed. Close it or remove it.")
    if (heights[fits] > 1).any():
        _refuse_swallowed_rows(table, lines[fits], delimiter)
    # An empty line is no row, unless the table has one column.
    is_row = (lengths > 1)[np.minimum(lines[fits] - first_line, len(line_ends) - 1)] | (width == 1)
    n_rows = int(is_row.sum())
    table = table.slice(0, n_rows) if is_row[:n_rows].all() else table.filter(is_row)
    return table, lines[fits][is_row], {int(lines[at]): row for at, row in misfits.items()}


def _refuse_swallowed_rows(table: pa.Table, lines: np.ndarray, delimiter: str) -> None:
    """Two lone quotes in one column make a single cell of all the rows between them."""
    for column in table.columns:
        n_breaks, n_fields = (pc.count_substring(column, mark).to_numpy() for mark in ("\n", delimiter))
        if (rows := np.flatnonzero((n_breaks > 0) & (n_fields == n_breaks * (table.num_columns - 1)))).size:
            first = lines[rows[0]]
            raise ValueError(
                f"A quote opens on line {first} and closes on line {first + n_breaks[rows[0]]}, with whole rows in "
                'between. Remove both, or write a quote that belongs to the text as """".'
            )


def _mend(
    rows: dict[int, list[str]], header: list[str], table: pa.Table, lines: np.ndarray, separator: str, notes: Notes
) -> dict[int, list[str]]:
    """The rows whose width is off only by blanks. Text below the table is left out; other misfits are refused."""
    width, mended = len(header), {}
    remarks: list[int] = []
    n_needed = max((position for position, name in enumerate(header, 1) if name), default=width)
    for line, cells in rows.items():
        if not any(map(tidy, cells)):
            continue
        if len(cells) >= n_needed and not any(map(tidy, cells[width:])):
            mended[line] = (cells + [""] * width)[:width]
        elif len(cells) == 1 and cells[0].startswith("#"):
            notes.add("Left out the comment lines that start with #.")
        elif len(cells) == 1 and (remarks or not _has_text(table.filter(lines > line))):
            remarks.append(line)
        else:
            raise ValueError(
                f"Line {line} has {counted(len(cells), 'field')} but the header has {n_needed}: it starts "
                f"{quoted(separator.join(cells))}. Mend that line (text that holds {separator!r} "
                "needs quotes), or pass --sep or --header-row if those were misjudged."
            )
    if remarks:
        first = f"from line {remarks[0]}: {cited(rows[remarks[0]][0])}"
        notes.add(f"Left out {counted(len(remarks), 'line')} of text below the table, {first}.")
    return mended


def _has_text(table: pa.Table) -> bool:
    return any(tidy(cell.as_py()) for column in table.columns for cell in column)
