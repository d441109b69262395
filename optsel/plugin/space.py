"""The columns of a table as parameters of an Optuna trial."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optuna import Trial
from optuna.trial import BaseTrial, FixedTrial, FrozenTrial

from optsel.data.names import positions
from optsel.plugin.building import build_space
from optsel.plugin.suggesting import suggest_subset, suggest_through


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
        self.search_space = build_space(names, feature_groups, always, min_features, max_features, costs, max_cost)

    def suggest(self, trial: BaseTrial) -> list[Any]:
        """The columns to evaluate in this trial, in the table's order."""
        if isinstance(trial, Trial):
            return self._columns(suggest_subset(trial, self.search_space, trial.number))
        if isinstance(trial, FixedTrial):
            for name in self.search_space.params:
                with contextlib.suppress(ValueError):  # A switch that is not given is off.
                    trial.suggest_int(name, 0, 1)
        elif not isinstance(trial, FrozenTrial):
            return self._columns(suggest_through(trial, self.search_space))
        return self.columns_of(trial.params)  # A replay, as in objective(study.best_trial).

    def columns_of(self, params: Mapping[str, Any]) -> list[Any]:
        """The columns that a trial's parameters stand for, as in `space.columns_of(study.best_params)`.

        A trial that set no switch, as before this space was added to its study, stands for all columns.
        """
        space = self.search_space
        mask = space.mask_meant_by(params)
        return self._columns(mask if space.index_of.keys().isdisjoint(params) else space.checked(mask))

    def params_of(self, columns: Iterable[Any]) -> dict[str, int]:
        """The parameters that stand for these columns, for `study.enqueue_trial`."""
        space = self.search_space
        wanted = set(positions(columns, space.columns, "params_of"))
        params = {name: int(not wanted.isdisjoint(members)) for name, members in zip(space.params, space.members)}
        space.checked(space.mask_of_params(params))
        return params

    def _columns(self, mask: int) -> list[Any]:
        return [self.columns[position] for position in self.search_space.positions(mask)]
