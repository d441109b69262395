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

    def offer(self, likely: Iterable[Key]) -> list[Future[Any]]:
        """Idle workers take these keys in turn. Returns all that are then running."""
        running = [future for future in self._pool.running.copy() if not future.done()]
        idle = range(self._pool.slots() - len(running) if self._pool.executor else 0)
        return running + [
            self._future(key) for _, key in zip(idle, (key for key in likely if key not in self._started))
        ]

    def take(self, key: Key, likely: Iterable[Key] = (), deadline: float | None = None) -> Any:
        """The result, which is then forgotten. While it waits, the `likely` keys are on offer."""
        wanted, waiting = self._future(key), iter(likely)
        while not wanted.done():
            seconds = None if deadline is None else max(0.0, deadline - time.monotonic())
            if not wait([wanted, *self.offer(waiting)], seconds, FIRST_COMPLETED).done:
                raise OutOfTime
        del self._started[key]
        return wanted.result()

    def _future(self, key: Key) -> Future[Any]:
        if key not in self._started:
            self._started[key] = self._pool.submit(*self._job(key))
        return self._started[key]
