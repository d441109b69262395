"""Opening what a user passes as `storage`, and reporting its failures without its password."""

import errno
import logging
import os
import re
import traceback
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage

from optsel.data.disk import exists
from optsel.store.journal import GarbledJournal, journal_lock, journal_path, open_journal
from optsel.store.locks import DatabaseLocks, FileLocks, Locks, ProcessLocks
from optsel.store.salvage import untouched_studies
from optsel.store.secrets import MASK, check_is_path, redact, scrub

JOURNAL_NAME = "study.log"
_LEFT_BEHIND = "(not saved)"
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


class StorageError(RuntimeError):
    """A storage could not be opened, read or written."""


@dataclass(frozen=True, eq=False)
class Store:
    """An Optuna storage with the locks by which its workers take turns."""

    storage: BaseStorage = field(repr=False)
    locks: Locks = field(repr=False)
    address: str = field(repr=False)
    damage: str = ""  # Why it may lack a study.

    @property
    def label(self) -> str:
        return redact(self.address)

    @property
    def portable_address(self) -> Any:
        """What a pickle may keep: a path, a URL without its password, or a storage that has no connection."""
        if isinstance(self.storage, InMemoryStorage):
            return self.storage
        return _LEFT_BEHIND if self.address == type(self.storage).__name__ else self.label

    def guarded(self) -> Any:
        """For storage calls only: it would blame the storage for any other `OSError` too."""
        return _guarded(self.address)

    def turn(self, name: str, deadline: float | None = None) -> AbstractContextManager[bool]:
        """`locks.hold`, round work that is not all the storage's."""
        return self._guarding_ends(self.locks.hold(name, deadline))

    def worker(self) -> AbstractContextManager[str]:
        return self._guarding_ends(self.locks.worker())

    @contextmanager
    def _guarding_ends[Held](self, held: AbstractContextManager[Held]) -> Iterator[Held]:
        with self.guarded():
            value = held.__enter__()
        try:
            yield value
        finally:
            with self.guarded():
                held.__exit__(None, None, None)


def open_store(storage: Any, *, create: bool = True) -> Store:
    """From None (memory), a URL, a file, a folder that holds a journal, or an Optuna storage."""
    if isinstance(storage, Store):
        return storage
    if storage is None:
        storage = InMemoryStorage()
    own_lock = journal_lock(storage)
    storage = journal_path(storage) or storage  # Opened anew, it gets our locks and repairs.
    database = getattr(storage, "_backend", storage)  # optuna.storages.get_storage wraps it in a private cache.
    if isinstance(database, RDBStorage):
        return Store(storage, _engine_locks(database.engine, storage), database.url)
    if isinstance(storage, BaseStorage):
        return Store(storage, ProcessLocks(storage), type(storage).__name__)
    if not isinstance(storage, str | os.PathLike):
        raise TypeError(f"storage must be a URL, a path or an Optuna storage, not a {type(storage).__name__}.")
    address = "".join(os.fspath(storage))  # Plain text, also from an `Address`.
    if address == _LEFT_BEHIND:
        raise StorageError("The storage object was left out when the selector was saved. Set it again.")
    with _guarded(address):
        if "://" in address:
            return _open_database(address, create)
        check_is_path(address, "The storage")
        path = Path(address).expanduser().resolve()
        if path.suffix in _SQLITE_SUFFIXES:
            return _open_database(f"sqlite:///{path}", create)
        path = path / JOURNAL_NAME if path.is_dir() or address.endswith(("/", os.sep)) else path
        _prepare_file(path, create)
        try:
            return Store(open_journal(path, _lock_folder(path), own_lock), FileLocks(_lock_folder(path)), str(path))
        except GarbledJournal as error:
            if create or (rest := untouched_studies(path)) is None:
                raise
            warnings.warn(f"{error} Only the studies that it cannot belong to are read.", stacklevel=3)
            return Store(rest, ProcessLocks(rest), str(path), damage=f" {error}")


def _open_database(url: str, create: bool) -> Store:
    from sqlalchemy import NullPool, create_engine, make_url  # Slow to import, and a journal does not need it.

    url = re.sub(rf":{re.escape(MASK)}(?=@)|\w+={re.escape(MASK)}", "", url)  # The driver may know the password.
    url = re.sub(r"^postgres(?=[+:])", "postgresql", url)  # As hosting services write it.
    try:
        parsed = make_url(url)
    except ValueError:  # Its message quotes what stood in the port's place, which may be the password.
        raise StorageError(
            "The storage URL has no valid port. Its form is scheme://user:password@host:port/name."
        ) from None
    if "@" in (parsed.host or ""):
        raise StorageError(f"The password of {redact(url)} holds an @. Write it as %40.")
    options: dict[str, Any] = {"pool_pre_ping": True}
    if parsed.get_backend_name() == "sqlite":
        if parsed.database in (None, "", ":memory:"):
            return open_store(None)
        _prepare_file(Path(str(parsed.database)).resolve(), create)
        options = {"connect_args": {"timeout": 120}, "poolclass": NullPool}  # So that no file stays open.
    alembic = logging.getLogger("alembic")
    level = alembic.level  # Optuna changes it.
    probe = create_engine(url, **options)
    try:
        # Two workers that both create the tables of a new database collide.
        with _engine_locks(probe, probe).hold("schema") if create else nullcontext():
            storage = RDBStorage(url, engine_kwargs=options, skip_table_creation=not create)
    finally:
        alembic.setLevel(level)
        probe.dispose()
    weakref.finalize(storage, storage.engine.dispose)
    return open_store(storage)


def _engine_locks(engine: Any, storage: object) -> Locks:
    if engine.name in DatabaseLocks.STATEMENTS:
        return DatabaseLocks(engine)
    if engine.name == "sqlite" and engine.url.database not in (None, "", ":memory:"):
        return FileLocks(_lock_folder(Path(engine.url.database).resolve()))
    return ProcessLocks(storage)


def _prepare_file(path: Path, create: bool) -> None:
    if create:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not exists(path):
        raise StorageError(f"There is no storage at {path}.")


def _lock_folder(path: Path) -> Path:
    return path.with_name(f".{path.name}.locks")


@contextmanager
def _guarded(address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from_database = type(error).__module__.startswith("sqlalchemy")
        if isinstance(error, KeyError) and "optuna" in traceback.extract_tb(error.__traceback__)[-1].filename:
            raise StorageError(f"The study is no longer in {redact(address)}: it was deleted meanwhile.") from None
        if not (from_database or isinstance(error, OSError | StorageInternalError | ImportError)):
            raise
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = scrub(" ".join(str(cause).split()), address)
        hint = " For PostgreSQL, install optsel[postgres]." if isinstance(error, ImportError) else ""
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSYS, errno.ENOLCK):
            hint = " Its file system offers no locks: keep the study on a local disk, or in PostgreSQL."
        if MASK in address:
            hint = " Its password was left out when it was saved. Pass the full URL again, or set PGPASSWORD."
        # Chained exceptions could show the URL.
        raise StorageError(
            f"The storage {redact(address)} failed: {reason.rstrip('.')}.{hint} "
            "Trials that had finished are kept: mend the cause and run again to go on."
        ) from None
