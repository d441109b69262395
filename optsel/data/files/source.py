"""Opening a file. Its first bytes tell its format and compression, since extensions are often wrong."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from xopen import xopen

from optsel.data.disk import exists
from optsel.data.names import listed, nearest_hint

_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1\x15"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_ARFF_COMMENTS = 2**16  # Bytes that may stand before its first keyword.
_SIGNATURES = {
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "ARFF": rb"(?i)(?:\s|%.*+)*+@relation",
    "LIBSVM": rb"(?:#.*\n|[-+\d.]+\s*\n)*+[-+\d.e]+(?:[ \t]+(?:qid|\d+):[-+\d.e]+)+[ \t]*(?:#|\r?\n|\d*:?\Z)",
}


def check_readable(path: Path) -> None:
    if path.is_dir():
        if any(file.is_file() and _first_bytes(file).startswith(_PARQUET) for file in path.rglob("*")):
            return
        raise IsADirectoryError(f"{path} is a folder with no Parquet file. Name one CSV, TSV, Parquet or xlsx file.")
    if not exists(path):
        siblings = [file.name for file in path.parent.glob("*") if file.suffix]
        raise FileNotFoundError(
            f"There is no file {path}. {nearest_hint(path.name, siblings) if siblings else ''}".strip()
        )
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Save the table to a file first.")


def format_of(path: Path) -> Literal["parquet", "workbook", "statistical", "libsvm", "delimited"]:
    start = _PARQUET if path.is_dir() else _first_bytes(path)
    if start.startswith(_PARQUET):
        return "parquet"
    if start.startswith(_ZIP):
        with _naming_damage(path), zipfile.ZipFile(path) as archive:
            return "workbook" if _WORKBOOK_PARTS & set(archive.namelist()) else "delimited"
    if start.startswith(_OLD_EXCEL):
        return "workbook"
    program = program_of(path)
    return "delimited" if program is None else "libsvm" if program == "LIBSVM" else "statistical"


def program_of(path: Path) -> str | None:
    with open_bytes(path) as file:
        start = file.read(_ARFF_COMMENTS)
    return next((program for program, signature in _SIGNATURES.items() if re.match(signature, start)), None)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, decompressed. Opened by number, it has no extension that xopen would believe."""
    with path.open("rb") as file, open(file.fileno(), "rb", closefd=False) as nameless, _naming_damage(path):
        yield xopen(_only_member(path) if _first_bytes(path).startswith(_ZIP) else nameless, "rb", threads=0)


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError, MemoryError:
        raise
    except Exception as error:  # Each decompressor has an error of its own.
        raise ValueError(f"{path} is damaged or cut short ({error}). Save or copy it again.") from None


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds hidden files to the archives that it makes.
        names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise ValueError(f"{path} holds {len(names)} files ({listed(names)}). Unpack it and name the one to read.")
        try:
            return archive.open(names[0])
        except RuntimeError as error:
            raise ValueError(f"{path} cannot be opened ({error}). Unpack it first.") from None


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)
