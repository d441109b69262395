"""Named locks that vanish with their holder.

Workers take turns under a lock, and each holds one in its own name for as long as it lives. So a dead worker
shows at once, with no heartbeat to wait for, and a slow one is never taken for dead.
"""

import hashlib
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from optsel.store.workers import is_local, process_has_ended, process_id

type Release = Callable[[], None]

# In seconds. Most locks are held for one write, but the plan's for a whole filter.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.03


class Locks(ABC):
    @abstractmethod
    def _try(self, key: int) -> Release | None:
        """Take the lock without waiting, and return what releases it."""

    def confirm(self) -> None:  # noqa: B027
        """Raise if locks that were taken have been lost since."""

    @contextmanager
    def hold(self, name: str, deadline: float | None = None) -> Iterator[bool]:
        """Wait for the lock. Yields False, without it, once the monotonic `deadline` has passed."""
        pause = _SHORTEST_PAUSE
        while (release := self._try(_key(name))) is None:
            if deadline is not None and time.monotonic() > deadline:
                yield False
                return
            pause = min(1.5 * pause, _LONGEST_PAUSE)
            time.sleep(pause)
        try:
            yield True
        finally:
            release()

    @contextmanager
    def worker(self) -> Iterator[str]:
        """A new worker id that counts as alive inside the block."""
        name = f"{process_id()}-{uuid.uuid4().hex[:8]}"
        with self.hold(name):
            yield name
        self._forget(_key(name))

    def is_dead(self, worker: str) -> bool:
        if (release := self._try(_key(worker))) is None:
            return False
        release()
        self._forget(_key(worker))
        return True

    def can_watch(self, worker: str) -> bool:
        """Whether this worker's death would be noticed."""
        return True

    def _forget(self, key: int) -> None:  # noqa: B027
        """Clean up after a lock that nobody will take again."""


class ProcessLocks(Locks):
    """For storages that offer no lock: threads take turns, and other processes are watched by their pid."""

    _held: dict[int, object] = {}

    def __init__(self, storage: object) -> None:
        self._scope = id(storage)

    def _try(self, key: int) -> Release | None:
        key ^= self._scope
        token = object()
        return (lambda: self._held.__delitem__(key)) if self._held.setdefault(key, token) is token else None

    def is_dead(self, worker: str) -> bool:
        return super().is_dead(worker) if worker.startswith(process_id()) else process_has_ended(worker)

    def can_watch(self, worker: str) -> bool:
        return is_local(worker)


def system_lock(path: Path, thread_local: bool = True) -> BaseFileLock:
    """Fails on a file system without `flock`. The marker file that would stand in for it outlives a dead holder."""
    return FileLock(path, thread_local=thread_local, fallback_to_soft=False)


class FileLocks(Locks):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _try(self, key: int) -> Release | None:
        lock = system_lock(self._folder / f"{key:x}", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock.release

    def _forget(self, key: int) -> None:
        (self._folder / f"{key:x}").unlink(missing_ok=True)


class DatabaseLocks(Locks):
    """Advisory locks, which the server releases when their connection closes."""

    STATEMENTS = {
        "postgresql": ("SELECT pg_try_advisory_lock({})", "SELECT pg_advisory_unlock({})"),
        **dict.fromkeys(("mysql", "mariadb"), ("SELECT GET_LOCK('optsel-{}', 0)", "SELECT RELEASE_LOCK('optsel-{}')")),
    }

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._take, self._release = self.STATEMENTS[engine.name]
        self._connection: Any = None
        self._held: set[int] = set()  # The server would grant a lock twice to threads of one connection.
        self._turn = threading.Lock()

    def _try(self, key: int) -> Release | None:
        with self._turn:
            if self._connection is None:
                self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            if key in self._held or not self._ask(self._take.format(key)):
                return None
            self._held.add(key)
        return lambda: self._give_back(key)

    def _give_back(self, key: int) -> None:
        with self._turn:
            self._held.discard(key)
            if not self._connection.invalidated:
                self._ask(self._release.format(key))
            if not self._held:
                self._connection.close()
                self._connection = None

    def confirm(self) -> None:
        with self._turn:
            self._ask("SELECT 1")

    def _ask(self, statement: str) -> Any:
        if self._connection.invalidated:
            raise ConnectionError("the connection that held this worker's locks was lost")
        return self._connection.exec_driver_sql(statement).scalar()


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
