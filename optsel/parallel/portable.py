"""Sending a task, with the user's functions in it, to another process."""

import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle

from optsel.data.dataset import Dataset


class PortableTask:
    """Called with the table, here or after a pickle."""

    def __init__(self, task: Callable[..., Any], *args: Any) -> None:
        self._task = task
        self._args = args

    def __call__(self, data: Dataset) -> Any:
        return self._task(data, *self._args)

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        _Pickler(content := io.BytesIO()).dump((self._task, *self._args))
        return _unpickled, (content.getvalue(),)


def _unpickled(content: bytes) -> PortableTask:
    return PortableTask(*pickle.loads(content))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        try:
            return super().reducer_override(thing)
        except NameError:  # It evaluates a function's annotations, which may name what only a type checker imports.
            bare = FunctionType(thing.__code__, thing.__globals__, None, thing.__defaults__, thing.__closure__)
            bare.__kwdefaults__ = thing.__kwdefaults__
            vars(bare).update(vars(thing))
            return super().reducer_override(bare)
