"""The progress bar of a search."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from optsel.search.history import History

_FORMAT = "{desc}: {percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"


class Bar:
    def __init__(self, bar: tqdm | None) -> None:
        self._bar = bar

    def show(self, done: float) -> None:
        if self._bar is not None and int(done) != self._bar.n:
            self._bar.update(int(done) - self._bar.n)

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def show_trials(self, history: History, metric: str) -> None:
        if self._bar is not None and len(history.trials) != self._bar.n and history.complete.any():
            best = np.nanargmax(history.values[:, 0])
            text = f"best so far {metric} {history.values[best, 0]:.4g} with {history.sizes[best]:.0f} columns"
            self._bar.set_postfix_str(text, refresh=False)
        self.show(len(history.trials))


@contextmanager
def progress(label: str, total: int, verbose: bool) -> Iterator[Bar]:
    if not verbose:
        yield Bar(None)
        return
    with tqdm(desc=label, total=total, bar_format=_FORMAT, mininterval=0.2 if sys.stderr.isatty() else 30) as bar:
        yield Bar(bar)
        bar.total = bar.n or total  # A search also ends when every subset has been tried.
