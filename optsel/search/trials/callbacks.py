"""Calling a user's Optuna callbacks from a search, which has no `optimize` loop for them to stop."""

import copy
from collections.abc import Callable, Sequence

from optuna import Study
from optuna.trial import FrozenTrial

from optsel.store.storage import Store

type Callback = Callable[[Study, FrozenTrial], None]


class _StoppableStudy(Study):
    is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True


class Callbacks:
    def __init__(self, callbacks: Sequence[Callback], store: Store, study: Study) -> None:
        self._callbacks, self._store = callbacks, store
        self._study = None
        if callbacks:
            self._study = _StoppableStudy(study.study_name, store.storage, study.sampler, study.pruner)

    def __bool__(self) -> bool:
        return self._study is not None

    @property
    def have_stopped(self) -> bool:
        return self._study is not None and self._study.is_stopped

    def after(self, number: int) -> None:
        if self._study is not None:
            with self._store.guarded():
                trial = self._study.get_trials(deepcopy=False)[number]
            for callback in self._callbacks:
                callback(self._study, copy.deepcopy(trial))
