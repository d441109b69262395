"""Worker ids, which name a process without naming its machine."""

import hashlib
import os
import socket
from functools import cache

import psutil


@cache
def _machine() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]


@cache
def _id_of_own(pid: int) -> str:
    return f"{_machine()}-{pid}-{int(psutil.Process(pid).create_time())}"


def process_id() -> str:
    return _id_of_own(os.getpid())


def is_local(worker: str) -> bool:
    return worker.startswith(_machine())


def process_has_ended(worker: str) -> bool:
    """True only where that is certain: a process of this machine that is gone."""
    if not is_local(worker):
        return False
    try:
        return bool(psutil.Process(int(worker.split("-")[1])).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
