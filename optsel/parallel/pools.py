"""Where fits run: here, in threads, in processes or on Dask. The table reaches each worker once.

Workers only compute. The process that calls `fit` does all reading and writing of the storage.
"""

import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from threading import Event
from typing import Any

from joblib import cpu_count

from optsel.data.dataset import Dataset
from optsel.parallel.portable import PortableTask
from optsel.parallel.processes import TASKS_PER_PROCESS, process_workers
from optsel.parallel.threads import one_blas_thread


def resolve_jobs(n_jobs: int | None) -> int:
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a positive number of workers, or -1 for every core, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))


@dataclass(frozen=True)
class Pool:
    """Runs `task(data, *args)`, where `data` is the table that the pool was opened with."""

    data: Dataset
    slots: Callable[[], int] = lambda: 1
    executor: Executor | None = None
    deliver: Callable[..., Any] | None = None  # Finds the table on a worker that does not share our memory.
    task_threads: int = 1  # For a task that has a worker's machine to itself.
    stop: Event | None = None
    running: set[Future[Any]] = field(default_factory=set)

    @property
    def is_local(self) -> bool:
        return self.deliver is None

    def submit(self, task: Callable[..., Any], *args: Any) -> Future[Any]:
        self.raise_if_stopped()
        if self.executor is None:
            done: Future[Any] = Future()
            done.set_result(task(self.data, *args))
            return done
        if self.deliver is None:
            future = self.executor.submit(task, self.data, *args)
        else:
            future = self.executor.submit(self.deliver, PortableTask(task, *args))
        self.running.add(future)
        future.add_done_callback(self.running.discard)
        return future

    def gather(self, task: Callable[..., Any], calls: Iterable[Iterable[Any]]) -> list[Any]:
        """The task's result for each list of arguments, all run side by side."""
        return [future.result() for future in [self.submit(task, *args) for args in calls]]

    def run(self, task: Callable[..., Any], *args: Any) -> Any:
        self.raise_if_stopped()
        return task(self.data, *args) if self.is_local else self.submit(task, *args).result()

    def raise_if_stopped(self) -> None:
        if self.stop is not None and self.stop.is_set():
            raise CancelledError

    def share(self, workers: int) -> Pool:
        """The part of the pool that one of several searches, each in its own thread, may keep busy."""
        if self.is_local and workers <= 1:
            return Pool(self.data)
        workers = max(1, workers)
        return replace(self, slots=lambda: workers, task_threads=min(self.task_threads, workers), running=set())


@contextmanager
def open_pool(data: Dataset, n_jobs: int, client: Any, is_built_in: bool) -> Iterator[Pool]:
    """Built-in learners run in threads. The user's own may hold the GIL, so it gets processes."""
    if client is not None:
        with _dask_pool(data, client) as pool, _shared_by_threads():
            yield pool
    elif n_jobs == 1:
        with one_blas_thread() if is_built_in else nullcontext():
            yield Pool(data)
    else:
        slots = n_jobs if is_built_in else 1 + (n_jobs - 1) * TASKS_PER_PROCESS
        threads = ThreadPoolExecutor(slots)
        try:
            with _shared_by_threads(), nullcontext() if is_built_in else process_workers(data, n_jobs) as deliver:
                yield Pool(data, lambda: slots, threads, deliver, n_jobs)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _shared_by_threads() -> Iterator[None]:
    """Keeps BLAS from taking the workers' cores, and undoes what threads racing on the warning filters leave."""
    with one_blas_thread(), warnings.catch_warnings():
        yield


def address_of(client: Any) -> str | None:
    """Of a Dask client's or cluster's scheduler; None once it is closed."""
    return getattr(getattr(client, "scheduler", None), "address", None)


@contextmanager
def _dask_pool(data: Dataset, client: Any) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("Running on a cluster needs Dask: install optsel[dask].") from error
    from optsel.parallel.cluster import TableOnWorker, on_worker, thread_counter

    with nullcontext(client) if isinstance(client, Client) else Client(client, set_as_default=False) as connected:
        name = f"optsel-{uuid.uuid4().hex}"
        connected.register_plugin(TableOnWorker(data), name=name)
        try:
            executor, threads = connected.get_executor(pure=False), min(connected.nthreads().values(), default=1)
            yield Pool(data, thread_counter(connected), executor, partial(on_worker, name), threads)
        finally:
            with suppress(OSError):  # A scheduler that is gone holds nothing to remove.
                connected.unregister_worker_plugin(name)
