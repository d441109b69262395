"""Opening a file. Its first bytes tell its format and compression, since extensions are often wrong."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Literal

import pyarrow as pa

from optsel.data.names import listed, nearest_hint

# What the decompressors raise on a broken file, besides OSError.
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)

_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def check_readable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name one CSV, TSV, Parquet or xlsx file.")
    if not path.exists():
        siblings = [file.name for file in path.parent.glob("*") if file.suffix]
        raise FileNotFoundError(
            f"There is no file {path}. {nearest_hint(path.name, siblings) if siblings else ''}".strip()
        )
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Save the table to a file first.")


def format_of(path: Path) -> Literal["parquet", "workbook", "text"]:
    start = _first_bytes(path)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(_ZIP):
        with zipfile.ZipFile(path) as archive:
            return "workbook" if _WORKBOOK_PARTS & set(archive.namelist()) else "text"
    return "workbook" if start.startswith(_OLD_EXCEL) else "text"


def open_bytes(path: Path) -> Any:
    """A binary stream of the file's content, decompressed."""
    start = _first_bytes(path)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if start.startswith(b"BZh") and start.endswith(b"1AY&"):
        return bz2.open(path)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(path)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(pa.input_stream(str(path), compression="zstd"))
    return _only_member(path) if start.startswith(_ZIP) else path.open("rb")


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
