"""Looking for files and writing them."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def exists(path: Path) -> bool:
    """Raises where it cannot tell, as in a folder that may not be read. `Path.exists` would say no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def write_whole(path: Path, content: bytes, what: str) -> Path:
    with whole_writer(path, what) as write:
        write(content)
    return path


@contextmanager
def whole_writer(path: Path, what: str) -> Iterator[Callable[[bytes], object]]:
    """Readers and other writers see the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")

    def write(content: bytes) -> None:
        with _naming(path, what), draft.open("ab") as file:
            file.write(content)

    try:
        yield write
        with _naming(path, what):
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{what} could not be written ({error.strerror})", str(path)) from None
