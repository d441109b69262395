"""Looking for files and writing them."""

import uuid
from pathlib import Path


def exists(path: Path) -> bool:
    """Raises where it cannot tell, as in a folder that may not be read. `Path.exists` would say no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def write_whole(path: Path, content: bytes, what: str) -> Path:
    """Readers and other writers see the old file or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        return draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"{what} could not be written ({error.strerror})", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
