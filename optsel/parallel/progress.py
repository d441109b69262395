"""Saying how far work has got."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
# Seconds between updates. A log file keeps every one.
_ON_TERMINAL, _IN_LOG = 0.2, 30


class Bar:
    def __init__(self, bar: tqdm | None) -> None:
        self._bar = bar

    def show(self, done: float, remark: Callable[[], str] = str) -> None:
        if self._bar is not None and int(done) != self._bar.n:
            self._bar.set_postfix_str(remark(), refresh=False)
            self._bar.update(int(done) - self._bar.n)

    def show_share(self, share: float) -> None:
        if self._bar is not None:
            self.show(round(share * self._bar.total))

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()


@contextmanager
def progress_bar(label: str, total: int, verbose: bool) -> Iterator[Bar]:
    if not verbose:
        yield Bar(None)
        return
    interval = _ON_TERMINAL if sys.stderr.isatty() else _IN_LOG
    with tqdm(desc=label, total=total, bar_format=_FORMAT, mininterval=interval) as bar:
        yield Bar(bar)
        bar.total = bar.n or total  # A search also ends when every subset has been tried.


class StagedProgress:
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
