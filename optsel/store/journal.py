"""A journal file that survives a writer killed at any moment."""

import json
import mmap
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend, JournalFileSymlinkLock

from optsel.data.disk import exists
from optsel.store.locks import system_lock

_FIRST_BYTES = b'{"op_code"'
# A killed process loses nothing that it wrote. Forcing each line to the disk would only add cover for a power cut,
# and would take longer than a small fit.
_SECONDS_BETWEEN_SYNCS = 2.0
# A writer that has held Optuna's lock this long without adding a byte to its line is dead.
_SECONDS_OF_SILENCE, _POLL_SECONDS = 3.0, 0.002


class GarbledJournal(ValueError):
    pass


class _Backend(JournalFileBackend):
    """Optuna's format, under a lock that the system drops when its holder dies."""

    def __init__(self, path: Path, lock_folder: Path, own_lock: Any = None) -> None:
        super().__init__(str(path))
        self._path, self._lock_folder, self._own_lock = path, lock_folder, own_lock
        self._turn = system_lock(lock_folder / "append")
        self._synced_at = time.monotonic()

    def read_logs(self, log_number_from: int) -> Any:
        try:
            yield from super().read_logs(log_number_from)
        except json.JSONDecodeError, UnicodeDecodeError:
            number = _count_sound_lines(self._path)
            raise GarbledJournal(
                f"Line {number + 1} of the journal {self._path} is garbled. Copy the {number} lines before it to a new "
                "file and name that one: a rerun then repeats only the work that came later."
            ) from None

    @contextmanager
    def _users_lock(self) -> Iterator[None]:
        if self._own_lock is None:
            yield
            return
        self._own_lock.acquire()
        try:
            yield
        finally:
            self._own_lock.release()

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(log, separators=(",", ":")) + "\n" for log in logs).encode()
        with self._turn.acquire(poll_interval=0.001), self._users_lock(), self._path.open("ab+") as file:
            _trim_torn_line(file, self._path)
            file.write(lines)
            if time.monotonic() - self._synced_at > _SECONDS_BETWEEN_SYNCS:
                file.flush()
                os.fsync(file.fileno())
                self._synced_at = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[Path, Path, Any]]:
        return type(self), (self._path, self._lock_folder, self._own_lock)


def open_journal(path: Path, lock_folder: Path, own_lock: Any) -> JournalStorage:
    if exists(path):
        with path.open("rb") as file:
            if not _FIRST_BYTES.startswith(file.read(len(_FIRST_BYTES))):
                raise ValueError(f"{path} is not an Optuna journal, so it was left alone. Name another file.")
    return JournalStorage(_Backend(path, lock_folder, own_lock))


def journal_path(storage: object) -> str | None:
    """The file behind Optuna's own journal storage, which only private attributes tell."""
    backend = getattr(storage, "_backend", None) if isinstance(storage, JournalStorage) else None
    return os.fspath(backend._file_path) if type(backend) is JournalFileBackend else None


def journal_lock(storage: object) -> Any:
    """The `lock_obj` that the user gave Optuna's own journal storage, if any."""
    lock = storage._backend._lock if journal_path(storage) else None  # type: ignore[attr-defined]
    return None if type(lock) is JournalFileSymlinkLock else lock


def _count_sound_lines(path: Path) -> int:
    count = 0
    with path.open("rb") as file, suppress(ValueError):
        for line in file:
            json.loads(line)
            count += 1
    return count


def _trim_torn_line(file: BinaryIO, path: Path) -> None:
    """Appending to a half-written line would make the whole journal unreadable.

    Plain Optuna may be in the middle of writing it, and holds its own lock for as long as it is.
    """
    seen, since = -1, 0.0
    while size := file.seek(0, os.SEEK_END):
        file.seek(size - 1)
        if file.read(1) == b"\n":
            return
        if size != seen:
            seen, since = size, time.monotonic()
        is_left = not os.path.lexists(f"{path}.lock") or time.monotonic() - since > _SECONDS_OF_SILENCE
        if is_left and file.seek(0, os.SEEK_END) == size:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole_lines = content.rfind(b"\n") + 1
            file.truncate(whole_lines)
            return
        time.sleep(_POLL_SECONDS)
