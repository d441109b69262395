"""Worker processes for models that hold the GIL.

A new process takes seconds to import its libraries. So the calling process is itself the first worker, and the
others join as they become ready: a short search never waits for them.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import ThreadpoolController

from optsel.data.dataset import Dataset
from optsel.parallel.portable import PortableTask

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# With the next task already on its way, a process does not idle while the busy caller collects a result.
TASKS_PER_PROCESS = 3
_kept: list[Dataset] = []


@contextmanager
def process_workers(data: Dataset, n_workers: int) -> Iterator[Callable[..., Any]]:
    """Yields `run(task)`, which blocks until some worker has done `task(data)`."""
    idle: SimpleQueue[Callable[..., Any]] = SimpleQueue()
    libraries = ThreadpoolController()

    def here(task: PortableTask) -> Any:
        with libraries.limit(limits=1, user_api="openmp"):
            return task(data)

    def there(process: Any, started: Any, task: PortableTask) -> Any:
        started.result()
        return process.submit(_on_kept_table, task).result()

    def join(process: Any, started: Any) -> None:
        # One that could not start joins too, so that its first task raises the cause.
        for _ in range(TASKS_PER_PROCESS):
            idle.put(partial(there, process, started))

    def run(task: PortableTask) -> Any:
        worker = idle.get()
        try:
            return worker(task)
        finally:
            idle.put(worker)

    idle.put(here)
    options = {"initializer": _serve, "initargs": (os.getpid(),), "env": _ONE_THREAD}
    processes = [ProcessPoolExecutor(1, **options) for _ in range(n_workers - 1)]
    try:
        # Now, and not in the executor's own thread, by when the first fits would be filling the table's caches.
        pickled = cloudpickle.dumps(data)
        modules = [name for name in list(sys.modules) if name.startswith("optsel.") and "__main__" not in name]
        for process in processes:
            process.submit(_keep, pickled, modules).add_done_callback(partial(join, process))
        del pickled
        yield run
    finally:
        for process in processes:
            process.shutdown(wait=True, kill_workers=True)


def _serve(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    if os.name == "posix":
        threading.Thread(target=leave_with_parent, daemon=True).start()


def _keep(pickled: bytes, modules: list[str]) -> None:
    for module in modules:  # Ready means that the first task imports nothing more.
        import_module(module)

    _kept.append(pickle.loads(pickled))


def _on_kept_table(task: PortableTask) -> Any:
    return task(_kept[0])
