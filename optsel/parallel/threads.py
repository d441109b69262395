"""Running small units of work on threads, in a fixed order, until a deadline."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cache
from time import monotonic
from typing import Any

from threadpoolctl import ThreadpoolController


class OutOfTime(Exception):
    """The deadline passed."""


@dataclass(frozen=True)
class TimeLimit:
    """`seconds` from `started`, a `monotonic()` value; None for no limit."""

    started: float
    seconds: float | None

    def rest(self) -> TimeLimit:
        """What is left from now on, so that the steps share that."""
        return TimeLimit(monotonic(), None if (seconds := self.seconds_until(1)) is None else max(seconds, 0))

    def deadline(self, share: float, spare: float = 0.0) -> float | None:
        """When this share of the time is over, less `spare` seconds."""
        return None if self.seconds is None else self.started + share * self.seconds - spare

    def seconds_until(self, share: float) -> float | None:
        """For another machine, whose clock differs."""
        deadline = self.deadline(share)
        return None if deadline is None else deadline - monotonic()


def one_blas_thread() -> Any:
    """A context. Sums then come out the same on any number of cores, and small products are quicker."""
    return _native_libraries().limit(limits=1, user_api="blas")


@cache
def _native_libraries() -> ThreadpoolController:
    return ThreadpoolController()


def deadline_in(seconds: float | None) -> float | None:
    return None if seconds is None else monotonic() + seconds


@dataclass(frozen=True)
class TimedExecutor:
    deadline: float | None = None
    pool: Executor | None = None
    n_threads: int = 1

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - monotonic()

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime

    def map[Unit, Result](self, work: Callable[[Unit], Result], units: Sequence[Unit]) -> Iterator[Result]:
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
