"""Using idle workers on fits that may be needed next. Results are read in a fixed order, so no answer depends on it."""

import time
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Self

from optsel.parallel.pools import Pool
from optsel.parallel.threads import OutOfTime


class Lookahead[Key: Hashable]:
    """A context. `job` gives the task and the arguments that a key stands for."""

    def __init__(self, pool: Pool, job: Callable[[Key], tuple[Any, ...]]) -> None:
        self._pool, self._job = pool, job
        self._started: dict[Key, Future[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in self._started.values():
            future.cancel()

    def start(self, keys: Iterable[Key]) -> None:
        """These will all be needed. With no other worker, each waits until it is."""
        for key in keys if self._pool.executor else ():
            self._future(key)

    def take(self, key: Key, likely: Iterable[Key] = (), deadline: float | None = None) -> Any:
        """The result, which is then forgotten. While it waits, idle workers take the `likely` keys in turn."""
        wanted, waiting = self._future(key), (other for other in likely if other not in self._started)
        while not wanted.done():
            running = [future for future in self._started.values() if not future.done()]
            running += [self._future(other) for _, other in zip(range(self._pool.slots() - len(running)), waiting)]
            seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
            if not wait([wanted, *running], seconds, FIRST_COMPLETED).done:
                raise OutOfTime
        del self._started[key]
        return wanted.result()

    def _future(self, key: Key) -> Future[Any]:
        if key not in self._started:
            self._started[key] = self._pool.submit(*self._job(key))
        return self._started[key]
