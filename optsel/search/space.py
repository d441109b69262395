"""The columns of a table as parameters of an Optuna trial."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from optuna import Study, Trial
from optuna.trial import BaseTrial, FixedTrial

from optsel.data.names import listed, positions
from optsel.search.history import History, history_of, subset_of
from optsel.search.internals import was_enqueued
from optsel.search.sampler import SubsetSampler, give_up, hyperparameters
from optsel.search.switches import Switches, bits_of
from optsel.store import records
from optsel.store.workers import process_id

# Each parameter is a write to the storage. Past this many switches, SubsetSampler writes only those that are on.
WIDE = 256


class FeatureSpace:
    """One on/off parameter for each column or group. Its limits hold under every sampler.

    Args:
        columns: The columns' names.
        feature_groups: Columns that share one switch: a mapping from a name to its columns, or a list of lists.
        always: Columns in every subset. A group comes whole.
        min_features, max_features: Limits on the number of columns, those of `always` and of groups included.
        costs: A cost by column or group name, or one for each column. What is not named costs 1.
        max_cost: The most that a subset may cost.
    """

    def __init__(
        self,
        columns: Iterable[Any],
        *,
        feature_groups: Mapping[str, Sequence[Any]] | Sequence[Sequence[Any]] | None = None,
        always: Iterable[Any] = (),
        min_features: int = 1,
        max_features: int | None = None,
        costs: Any = None,
        max_cost: float | None = None,
    ) -> None:
        self.columns = list(columns)
        names = [str(column) for column in self.columns]
        if not names or len(set(names)) < len(names):
            raise ValueError("A FeatureSpace needs at least one column, and names that do not repeat.")
        self.switches = _build(names, feature_groups, always, min_features, max_features, costs, max_cost)

    def suggest(self, trial: BaseTrial) -> list[Any]:
        """The columns to evaluate in this trial, in the table's order."""
        if isinstance(trial, FixedTrial):
            for name in self.switches.params:
                with contextlib.suppress(ValueError):  # A switch that is not given is off.
                    trial.suggest_int(name, 0, 1)
        if not isinstance(trial, Trial) or records.SUBSET in trial.user_attrs:
            return self.columns_of(trial.params)  # A replay, as in objective(study.best_trial).
        history = self._history(trial.study)
        sampler = trial.study.sampler
        with history.lock:
            is_free = not was_enqueued(history.running[trial.number])
        if isinstance(sampler, SubsetSampler) and is_free:
            mask = self._claim(trial, sampler, history)
            for i in bits_of(mask) if len(self.switches) > WIDE else range(len(self.switches)):
                trial.suggest_int(self.switches.params[i], 0, 1)
        else:
            mask = draw_switches(trial, self.switches, trial.number)
            trial.set_user_attr(records.SUBSET, f"{mask:x}")
        for key, value in readable_attrs(self.switches, mask).items():
            trial.set_user_attr(key, value)
        return [self.columns[position] for position in self.switches.positions(mask)]

    def columns_of(self, params: Mapping[str, Any]) -> list[Any]:
        """The columns that a trial's parameters stand for, as in `space.columns_of(study.best_params)`."""
        mask = sum(1 << i for i, name in enumerate(self.switches.params) if params.get(name))
        _check_allowed(self.switches, mask)
        return [self.columns[position] for position in self.switches.positions(mask)]

    def params_of(self, columns: Iterable[Any]) -> dict[str, int]:
        """The parameters that stand for these columns, for `study.enqueue_trial`."""
        wanted = set(positions(columns, self.switches.columns, "params_of"))
        switches = zip(self.switches.params, self.switches.members)
        params = {name: int(not wanted.isdisjoint(members)) for name, members in switches}
        self.columns_of(params)
        return params

    def _history(self, study: Study) -> History:
        history = history_of(study)
        with history.lock:
            if history.switches is not self.switches:
                stored = records.Records(study)
                if "space" not in stored:
                    stored.put("space", self.switches.record())
                elif Switches(**stored.get("space")) != self.switches:
                    raise ValueError(
                        f"Study {study.study_name!r} was started with other columns or limits than this "
                        "FeatureSpace has. Its trials would be misread: use a new study."
                    )
                if history.switches != self.switches:
                    history.use(self.switches)
                history.switches = self.switches
            return history.sync(study)

    def _claim(self, trial: Trial, sampler: SubsetSampler, history: History) -> int:
        """Announce a subset, then step back if another worker turns out to have announced the same."""
        trial.set_user_attr(records.WORKER, process_id())
        drawn = hyperparameters(trial.params, self.switches)
        contested: set[int] = set()
        while (proposal := sampler.propose(history, trial.number, drawn, contested)) is not None:
            earlier = len(history.rows_of.get(proposal.mask, ()))
            trial.set_user_attr(records.SUBSET, f"{proposal.mask:x}")
            with history.lock:
                gone = {trial.number, *history.sync(trial.study).abandoned()}
                rivals = [subset_of(other) for number, other in history.running.items() if number not in gone]
                if proposal.mask not in rivals and len(history.rows_of.get(proposal.mask, ())) == earlier:
                    return proposal.mask
            contested.add(proposal.mask)
        if contested:
            trial.set_user_attr(records.SUBSET, None)
        return int(give_up(trial.study))


def draw_switches(trial: Trial, switches: Switches, index: int) -> int:
    """Ask any sampler for each switch, narrowing the range of those that a limit decides."""
    # In a fixed order, the first columns would use up a size limit in every trial.
    order = np.random.default_rng(index).permutation(len(switches)).tolist()
    mask = switches.walk(order, lambda i, low, high: trial.suggest_int(switches.params[i], min(low, high), high))
    _check_allowed(switches, mask)  # Enqueued parameters override the narrowing.
    return mask


def readable_attrs(switches: Switches, mask: int) -> dict[str, Any]:
    names = switches.names(mask)
    return {records.SIZE: len(names), records.COLUMNS: listed([name[:100] for name in names], 40)}


def _check_allowed(switches: Switches, mask: int) -> None:
    if not switches.allows(switches.on(mask)):
        raise ValueError(f"These parameters switch on {switches.names(mask)}, which breaks the space's limits.")


def _build(
    names: list[str], groups: Any, always: Any, min_size: int, max_size: int | None, costs: Any, max_cost: float | None
) -> Switches:
    for option, limit in (("min_features", min_size), ("max_features", 1 if max_size is None else max_size)):
        if not isinstance(limit, Integral) or limit < 1:
            raise ValueError(f"{option} must be a whole number of at least 1, not {limit!r}.")
    named_groups = _groups(names, groups)
    grouped = {column for members in named_groups.values() for column in members}
    units = [(name, [column]) for column, name in enumerate(names) if column not in grouped]
    units = sorted([*units, *named_groups.items()], key=lambda unit: unit[1][0])
    prices = _prices(names, units, costs)
    if prices is None and max_cost is not None:
        raise ValueError("max_cost needs costs: give each column's cost.")

    always = [always] if isinstance(always, str) else list(always)
    forced = set(positions([name for name in always if name not in named_groups], names, "always"))
    forced.update(named_groups[name][0] for name in always if name in named_groups)
    free = [i for i, (_, members) in enumerate(units) if forced.isdisjoint(members)]
    fixed = sorted(set(range(len(units))).difference(free))
    switches = Switches(
        columns=names,
        labels=[units[i][0] for i in free],
        members=[units[i][1] for i in free],
        always=sorted(column for i in fixed for column in units[i][1]),
        min_size=int(min_size),
        max_size=len(names) if max_size is None else min(int(max_size), len(names)),
        costs=None if prices is None else [prices[i] for i in free],
        always_cost=0.0 if prices is None else float(sum(prices[i] for i in fixed)),
        max_cost=None if max_cost is None else float(max_cost),
    )
    if min_size > len(names) or not switches.is_satisfiable():
        raise ValueError(
            f"No subset of the {len(names)} columns meets min_features={min_size}, max_features={max_size} and "
            f"max_cost={max_cost}, with {len(switches.always)} column(s) always included and groups kept whole."
        )
    return switches


def _groups(names: list[str], groups: Any) -> dict[str, list[int]]:
    if groups is None:
        return {}
    if not isinstance(groups, Mapping):
        groups = {" + ".join(map(str, members)): members for members in groups}
    found = {str(label): sorted(set(positions(members, names, "feature_groups"))) for label, members in groups.items()}
    members = [column for columns in found.values() for column in columns]
    if not all(found.values()) or len(set(members)) < len(members):
        raise ValueError("Each of feature_groups needs a column, and no column may be in two groups.")
    return found


def _prices(names: list[str], units: list[tuple[str, list[int]]], costs: Any) -> list[float] | None:
    if costs is None:
        return None
    if not hasattr(costs, "items"):
        if len(costs) != len(names):
            raise ValueError(f"costs has {len(costs)} values for {len(names)} columns.")
        costs = dict(zip(names, costs))
    by_name = {str(name): float(cost) for name, cost in costs.items()}
    if not all(0 <= cost < np.inf for cost in by_name.values()):
        raise ValueError("costs must be finite and not negative.")
    labels = {label for label, _ in units}
    named_columns = [name for name in by_name if name not in labels]
    by_name |= {names[at]: by_name[name] for name, at in zip(named_columns, positions(named_columns, names, "costs"))}
    return [by_name.get(label, sum(by_name.get(names[column], 1.0) for column in members)) for label, members in units]
