"""A journal file that survives a writer killed at any moment."""

import json
import mmap
import os
import time
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

_FIRST_BYTES = b'{"op_code"'
# A killed process loses nothing that it wrote. Forcing each line to the disk would only add cover for a power cut,
# and would take longer than a small fit.
_SECONDS_BETWEEN_SYNCS = 2.0


class _Backend(JournalFileBackend):
    """Optuna's format, under a lock that the system drops when its holder dies."""

    def __init__(self, path: Path, lock_folder: Path) -> None:
        super().__init__(str(path))
        self._path, self._lock_folder = path, lock_folder
        self._turn = FileLock(lock_folder / "append")
        self._synced_at = time.monotonic()

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs).encode()
        with self._turn.acquire(poll_interval=0.001), self._path.open("ab+") as file:
            _trim_torn_line(file)
            file.write(lines)
            if time.monotonic() - self._synced_at > _SECONDS_BETWEEN_SYNCS:
                file.flush()
                os.fsync(file.fileno())
                self._synced_at = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return type(self), (self._path, self._lock_folder)


def open_journal(path: Path, lock_folder: Path) -> JournalStorage:
    if path.exists():
        with path.open("rb") as file:
            if not _FIRST_BYTES.startswith(file.read(len(_FIRST_BYTES))):
                raise ValueError(f"{path} is not an Optuna journal, so it was left alone. Name another file.")
    return JournalStorage(_Backend(path, lock_folder))


def journal_path(storage: object) -> str | None:
    """The file behind Optuna's own journal storage, which only private attributes tell."""
    backend = getattr(storage, "_backend", None) if isinstance(storage, JournalStorage) else None
    return os.fspath(backend._file_path) if type(backend) is JournalFileBackend else None


def _trim_torn_line(file: BinaryIO) -> None:
    """Appending to a half-written line would make the whole journal unreadable."""
    if not file.seek(0, os.SEEK_END):
        return
    file.seek(-1, os.SEEK_END)
    if file.read(1) != b"\n":
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            whole_lines = content.rfind(b"\n") + 1
        file.truncate(whole_lines)
