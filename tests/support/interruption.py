"""Ctrl-C at a chosen point of a search."""

from contextlib import contextmanager

import pytest

from optsel.search.trials.trial_queue import TrialQueue


@contextmanager
def interrupted_after(n_trials):
    """The search inside stops just before it would start or add a further trial."""

    def guarded(method):
        def call(queue, *args):
            if queue.history.sync(queue._study).n_read >= n_trials:
                raise KeyboardInterrupt
            return method(queue, *args)

        return call

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("take", "add"):
            patch.setattr(TrialQueue, name, guarded(getattr(TrialQueue, name)))
        yield
