"""Running small units of work on threads, in a fixed order, until a deadline, and saying how far it has got."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

Unit = TypeVar("Unit")
Result = TypeVar("Result")

_CELLS_PER_BLOCK = 500_000


class OutOfTime(Exception):
    """The deadline passed."""


@dataclass(frozen=True)
class Pace:
    deadline: float | None = None
    pool: Executor | None = None
    n_threads: int = 1

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - monotonic()

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime

    def map(self, work: Callable[[Unit], Result], units: Sequence[Unit]) -> Iterator[Result]:
        """Results in order. Only a few units run ahead, so a caller that stops early wastes little."""
        if self.pool is None or self.n_threads == 1:
            for unit in units:
                self.check()
                yield work(unit)
            return
        running: deque[Future[Result]] = deque()
        for unit in units:
            self.check()
            running.append(self.pool.submit(work, unit))
            if len(running) == self.n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class Meter:
    """Turns progress within stages into one fraction that never falls."""

    def __init__(self, report: Callable[[float], object] | None) -> None:
        self._report = report
        self._start = self._end = self._done = 0.0

    def begin(self, end: float) -> None:
        self._start, self._end = self._done, end

    def advance(self, share: float) -> None:
        self._done = max(self._done, self._end - (1 - share) * (self._end - self._start))
        if self._report is not None:
            self._report(self._done)


def blocks(n_items: int, cells_each: int) -> list[slice]:
    """Slices whose temporary arrays stay small."""
    size = max(1, _CELLS_PER_BLOCK // max(1, cells_each))
    return [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
