"""What is particular to Dask. Imported only when a client is given."""

import time
from collections.abc import Callable
from typing import Any

from distributed import WorkerPlugin, get_worker

from optsel.data.dataset import Dataset
from optsel.parallel.portable import PortableTask

_RECOUNT_SECONDS = 2.0


class TableOnWorker(WorkerPlugin):
    """The scheduler hands a plugin to every worker once, also to those that join or restart later.

    Scattered data would be lost with its workers, or thinned out and sent again by the memory manager.
    """

    def __init__(self, data: Dataset) -> None:
        self.data = data


def on_worker(plugin: str, task: PortableTask) -> Any:
    return task(get_worker().plugins[plugin].data)  # type: ignore[attr-defined]


def thread_counter(client: Any) -> Callable[[], int]:
    """How many tasks the cluster can run at once, as it grows and shrinks."""
    counted_at, threads = -_RECOUNT_SECONDS, 1

    def count() -> int:
        nonlocal counted_at, threads
        if time.monotonic() - counted_at > _RECOUNT_SECONDS:
            counted_at, threads = time.monotonic(), max(1, sum(client.nthreads().values()))
        return threads

    return count
