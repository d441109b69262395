"""Saying how far work has got."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_FORMAT = "{desc}: {percentage:3.0f}%|{bar:20}| {n_fmt}/{total_fmt} [{elapsed} gone, {remaining} left{postfix}]"
# Seconds between updates. A log file keeps every one.
_ON_TERMINAL, _IN_LOG = 0.2, 30


class Bar:
    def __init__(self, bar: tqdm | None) -> None:
        self._bar = bar

    def show_share(self, share: float) -> None:
        if self._bar is not None:
            self._bar.update(round(share * self._bar.total) - self._bar.n)

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()


@contextmanager
def progress_bar(label: str, total: int, verbose: bool) -> Iterator[Bar]:
    if not verbose:
        yield Bar(None)
        return
    with _tqdm(label, total, _FORMAT) as bar:
        yield Bar(bar)


class Stages:
    """One bar for a job of several stages. `weights` gives each one's usual time, from which the time left follows."""

    def __init__(self, bar: tqdm | None = None, weights: Mapping[str, float] | None = None) -> None:
        self._bar, self._weights, self._stage = bar, dict(weights or {}), next(iter(weights or ()), "")

    def begin(self, stage: str) -> None:
        if self._bar is not None and stage != self._stage:
            if self._bar.postfix:  # A log gets few updates, and should keep the last remark.
                self._bar.refresh()
            self._stage = stage
            self._bar.set_description_str(stage, refresh=False)
            self.advance(0)
            self._bar.refresh()

    def advance(self, share: float, remark: Callable[[], str] = str) -> None:
        """`share` is that of the current stage."""
        if self._bar is not None:
            weights, at = list(self._weights.values()), list(self._weights).index(self._stage)
            done = self._bar.total * (sum(weights[:at]) + min(share, 1) * weights[at]) / sum(weights)
            self._bar.set_postfix_str(remark(), refresh=False)
            self._bar.update(max(0, int(done) - self._bar.n))


@contextmanager
def stages_bar(weights: Mapping[str, float], verbose: bool) -> Iterator[Stages]:
    if not verbose:
        yield Stages()
        return
    # The mean pace, since stages move in jumps.
    with _tqdm(next(iter(weights)), 1000, _FORMAT.replace(" {n_fmt}/{total_fmt}", ""), smoothing=0) as bar:
        yield Stages(bar, weights)
        bar.set_description_str("Done", refresh=False)
        bar.update(bar.total - bar.n)


def _tqdm(label: str, total: int, form: str, **options: Any) -> tqdm:
    interval = _ON_TERMINAL if sys.stderr.isatty() else _IN_LOG
    return tqdm(desc=label, total=total, bar_format=form, mininterval=interval, miniters=0, **options)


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
