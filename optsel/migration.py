"""Reading what optsel 0.1 pickled."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import joblib
from optuna.study import StudyDirection

from optsel.landscape.landscape import Landscape
from optsel.models import balance, lightgbm_tables
from optsel.plugin import internals
from optsel.plugin.equivalence import Rule
from optsel.plugin.pruner import FoldPruner
from optsel.plugin.sampler.subset_sampler import SubsetSampler
from optsel.search.selector import SubsetSearch
from optsel.store import records
from optsel.store.schema import Budget, Finalists, Settings, Space

_one_at_a_time = threading.RLock()


def migrate(path: str | os.PathLike[str]) -> Any:
    """The object in a file that `pickle` or `joblib.dump` wrote under optsel 0.1. The file is left as it is.

    Like any unpickling it can run code, so use it only on files that you trust.
    """
    with _one_at_a_time, _former_modules():
        return joblib.load(path)


class _Attributes:
    """Takes the attributes of a class that no longer exists."""


class _FormerLandscape(Landscape):
    """0.1 pickled what it had worked out from the study. The study's records are put together again from that."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        history, rule, rescored = state["_history"], state["_rule"], state["_rescored"]
        directions = [StudyDirection.MAXIMIZE if sign > 0 else StudyDirection.MINIMIZE for sign in history.signs]
        snapshot = records.Snapshot(state["study_name"], directions, [state["metric"]], {}, history.trials)
        stored, switches = records.Records(snapshot), vars(state["_switches"])
        stored.put(records.SPACE, Space(**{name: switches[name] for name in Space.__dataclass_fields__}))
        stored.put(records.BUDGET, Budget("auto", None, state["select"]))
        stored.put(records.FINALISTS, Finalists(len(history.trials), list(rescored)))
        for number, scores in rescored.items():
            stored.put(records.rescored(number), scores)
        if state["settings"]:
            stored.put(records.SETTINGS, Settings.parse(state["settings"]))
            stored.put(records.FOUND_SIGNAL, state["found_signal"])
            stored.put(records.LEAKS, state["leaks"])
        if state["verdicts"] is not None:
            stored.put(records.RELEVANCE, state["verdicts"].record())
        self.__class__ = Landscape  # type: ignore[assignment]
        Landscape.__init__(self, snapshot, rule.tolerance)


_FORMER_NAMES: dict[str, dict[str, Any]] = {
    "optsel.subset_search": {"SubsetSearch": SubsetSearch},
    "optsel.analysis.landscape": {"Landscape": _FormerLandscape},
    "optsel.search.balance": {"BalancedClassifier": balance.BalancedClassifier},
    "optsel.search.boosting": {
        "TableClassifier": lightgbm_tables.TableClassifier,
        "TableRegressor": lightgbm_tables.TableRegressor,
    },
    "optsel.search.equivalence": {"Rule": Rule, "Comparison": _Attributes},
    "optsel.search.history": {"History": _Attributes, "_Rows": _Attributes},
    "optsel.search.internals": {"_new_lock": internals.new_lock},
    "optsel.search.pruner": {"FoldPruner": FoldPruner},
    "optsel.search.sampler": {"SubsetSampler": SubsetSampler},
    "optsel.search.standings": {"Standings": _Attributes},
    "optsel.search.switches": {"Switches": _Attributes},
}


@contextmanager
def _former_modules() -> Iterator[None]:
    """joblib offers no hook on how classes are looked up, so their old modules exist for the time of one load."""
    for name, members in _FORMER_NAMES.items():
        sys.modules[name] = module = ModuleType(name)
        vars(module).update(members)
    try:
        yield
    finally:
        for name in _FORMER_NAMES:
            del sys.modules[name]
