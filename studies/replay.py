"""A cluster of any size on one core: each task runs for real, and its time is booked on a simulated worker."""

import heapq
import time
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from optsel.parallel.pools import Pool
from optsel.parallel.threads import one_blas_thread


class Cluster:
    """The caller's own work counts at its real time, and keeps no worker busy. Sending a task is free."""

    def __init__(self, n_workers):
        self.n_workers, self.free_at, self.pending = n_workers, [0.0] * n_workers, []
        self.booked, self.slept, self._offset = [], 0.0, -time.process_time()

    @property
    def now(self):
        return time.process_time() + self._offset

    def sleep(self, seconds):
        """For a task that only pretends to work."""
        self.slept += seconds

    def submit(self, task, *args):
        now, self.slept, future = self.now, 0.0, _Future(self)
        result = task(*args)
        seconds = self.now - now + self.slept
        self._offset -= self.now - now
        start = max(now, heapq.heappop(self.free_at))
        heapq.heappush(self.free_at, start + seconds)
        self.booked.append((start, start + seconds))
        future.end, future.value = start + seconds, result
        heapq.heappush(self.pending, (future.end, len(self.booked), future))
        return future

    def advance(self, until=0.0):
        self._offset += max(0.0, until - self.now)
        while self.pending and self.pending[0][0] <= max(self.now, until):
            future = heapq.heappop(self.pending)[2]
            future.set_result(future.value)

    def wait(self, futures, *_):
        self.advance(min(future.end for future in futures))
        return SimpleNamespace(done=True)

    def busy_seconds(self):
        return sum(min(end, self.now) - start for start, end in self.booked if start < self.now)

    @contextmanager
    def as_pool(self):
        @contextmanager
        def open_pool(data, *_, **__):
            with one_blas_thread():
                yield Pool(data, lambda: self.n_workers, self, lambda task: task(data))

        with (
            mock.patch("optsel.search.selector.open_pool", open_pool),
            mock.patch("optsel.parallel.lookahead.wait", self.wait),
        ):
            yield self


class _Future(Future):
    def __init__(self, cluster):
        super().__init__()
        self._cluster = cluster

    def done(self):
        self._cluster.advance()
        return super().done()

    def result(self, timeout=None):
        self._cluster.advance(self.end)
        return super().result()

    def cancel(self):
        return False
