"""Forked jobs that can be killed, and databases that are thrown away."""

import json
import os
import signal
import sys
import time
import traceback
from contextlib import contextmanager

from sqlalchemy import create_engine, make_url


@contextmanager
def stopwatch(clock=time.perf_counter):
    """Yields a list that holds the seconds once the block ends."""
    seconds, start = [], clock()
    yield seconds
    seconds.append(clock() - start)


@contextmanager
def scratch_database(server_url, name):
    engine = create_engine(server_url, isolation_level="AUTOCOMMIT", pool_pre_ping=True)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield make_url(server_url).set(database=name).render_as_string(hide_password=False)
    finally:
        with engine.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
        engine.dispose()


class Child:
    """`job()` in a forked process, which spares each one the imports. Fork only from a single-threaded parent."""

    def __init__(self, job):
        read, write = os.pipe()
        sys.stdout.flush()
        if not (pid := os.fork()):
            try:
                with os.fdopen(write, "w") as pipe:
                    json.dump(job(), pipe)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(write)
        self._pid, self._pipe = pid, os.fdopen(read)

    def result(self):
        """What the job returned; None if it raised or was killed."""
        with self._pipe:
            text = self._pipe.read()
        os.waitpid(self._pid, 0)
        return json.loads(text) if text.endswith(("}", "]")) else None

    def kill(self):
        os.kill(self._pid, signal.SIGKILL)
        return self.result()
