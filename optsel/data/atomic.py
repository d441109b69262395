"""Writing a file so that readers and other writers see the old one or the new one, never a part."""

import uuid
from pathlib import Path


def write_whole(path: Path, content: bytes, what: str) -> Path:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        return draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"{what} could not be written ({error.strerror})", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
