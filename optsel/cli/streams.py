"""Output that may lose its reader, as in `optsel run ... | head -1`. The work goes on, and its files are written."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast


@contextmanager
def outliving_readers() -> Iterator[None]:
    with redirect_stdout(cast(TextIO, _Stream(sys.stdout))), redirect_stderr(cast(TextIO, _Stream(sys.stderr))):
        yield
        sys.stdout.flush()


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> _Stream:
        return _Stream(self._stream.buffer)

    def write(self, content: Any) -> None:
        self._attempt(self._stream.write, content)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, act: Callable[..., object], *args: Any) -> None:
        try:
            act(*args)
        except BrokenPipeError:
            with open(os.devnull, "wb") as nowhere:  # Python's own flush at exit would fail too.
                os.dup2(nowhere.fileno(), self._stream.fileno())
