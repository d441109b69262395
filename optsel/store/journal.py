"""A journal file that survives a writer killed at any moment."""

import mmap
import os
from pathlib import Path

from filelock import FileLock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

_FIRST_BYTES = b'{"op_code"'


class _RepairingLock:
    """The system drops this lock when its holder dies, and each writer first cuts off a half-written line."""

    def __init__(self, path: Path, lock_folder: Path) -> None:
        self._path = path
        self._lock_folder = lock_folder
        self._lock = FileLock(lock_folder / "append", thread_local=False)

    def acquire(self) -> bool:
        self._lock.acquire(poll_interval=0.001)
        try:
            _trim_torn_line(self._path)
        except BaseException:
            self._lock.release()
            raise
        return True

    def release(self) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[Path, Path]]:
        return type(self), (self._path, self._lock_folder)


def open_journal(path: Path, lock_folder: Path) -> JournalStorage:
    if path.exists():
        with path.open("rb") as file:
            if not _FIRST_BYTES.startswith(file.read(len(_FIRST_BYTES))):
                raise ValueError(f"{path} is not an Optuna journal, so it was left alone. Name another file.")
    return JournalStorage(JournalFileBackend(str(path), _RepairingLock(path, lock_folder)))  # type: ignore[arg-type]


def _trim_torn_line(path: Path) -> None:
    with path.open("rb+") as file:
        if not file.seek(0, os.SEEK_END):
            return
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"\n":
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole_lines = content.rfind(b"\n") + 1
            file.truncate(whole_lines)
