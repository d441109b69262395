"""The user's own estimator as a learner."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.pipeline import Pipeline

from optsel.data.dataset import Dataset
from optsel.data.samples import stratified_sample
from optsel.models.families.linear import Linear
from optsel.models.families.trees import Trees
from optsel.models.fitting import NumberedClasses, fresh, library_of, require_weights
from optsel.models.learner import Learner, Voter
from optsel.models.lightgbm_tables import table_reader
from optsel.models.narrowing.by_column import narrowed
from optsel.models.narrowing.routing import dropped_columns
from optsel.models.polars_input import reading_polars
from optsel.targets import Target

_PROBED_ROWS, _PROBED_COLUMNS = 200, 20
_LINEAR = ("sklearn.linear_model", "sksurv.linear_model")


@dataclass(frozen=True, kw_only=True)
class OwnEstimator(Learner):
    estimator: Any

    IS_BUILT_IN = False

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def parameter_names(self) -> list[str] | None:
        # Boosters accept more parameters than they list.
        return list(self.estimator.get_params()) if _is_from_sklearn(self.estimator) else None

    def voters(self) -> Sequence[Voter]:
        """A linear model could not use what only trees see."""
        steps = [step for _, step in self.estimator.steps] if isinstance(self.estimator, Pipeline) else [self.estimator]
        is_linear = type(steps[-1]).__module__.startswith(_LINEAR) and all(
            isinstance(step, OneToOneFeatureMixin) for step in steps[:-1]
        )
        return (Linear if is_linear else Trees)(seed=self.seed).voters()

    def has(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    def check(self, data: Dataset) -> None:
        if data.weight is not None:
            require_weights(self.estimator)
        narrowed(self.estimator, data.table.names, [0])
        super().check(data)

    def unread(self, data: Dataset) -> dict[int, str]:
        """Those that its pipeline drops; and dates or text on which it fails, though it fits without them."""
        table = data.table.at_hand()
        dropped = dropped_columns(self.estimator, table.source, table.names)
        doubtful = [column for column in table.encoding.dates_and_texts if column not in dropped]
        plain = sorted(set(range(len(table.names))) - {*dropped, *doubtful, *data.label_columns})[:_PROBED_COLUMNS]
        unread = dict.fromkeys(dropped, "")
        if doubtful and plain and self._fits(data, plain):
            for column in (column for column in doubtful if not self._fits(data, sorted([*plain, column]))):
                unread[column] = (
                    f"{table.names[column]!r} was left out, since {self.name} fails on it. Give it a step in your "
                    "pipeline, or use the built-in models, which take dates and text."
                )
        return unread

    def _fits(self, data: Dataset, columns: list[int]) -> bool:
        rows = stratified_sample(data, np.arange(data.n_rows), _PROBED_ROWS, self.seed)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._fit(data, columns, {}, rows)
        except Exception:  # Each library has errors of its own.
            return False
        return True

    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any:
        model = adapted(self.estimator, data.table.names, columns, self.seed, self.single_thread)
        if type(model) in (lgb.LGBMClassifier, lgb.LGBMRegressor):
            model = table_reader(data.target)(**model.get_params())
        model = reading_polars(model.set_params(**params))
        fitted = np.arange(data.n_rows) if rows is None else rows
        return self.fit_estimator(for_labels(model, data.target.rows(fitted)), data, columns, rows)


def adapted(estimator: Any, names: tuple[str, ...], columns: list[int], seed: int, single_thread: bool) -> Any:
    """A quiet, seeded copy for these columns."""
    model = fresh(estimator)
    params, changes = model.get_params(), narrowed(model, names, columns)
    for name, value in params.items():
        # Unseeded models would add noise to every comparison, and workers must not each take every core.
        own_name = name.rpartition("__")[2]
        if own_name == "random_state" and value is None:
            changes[name] = seed % 2**31
        elif own_name == "n_jobs" and single_thread and _takes_every_core(model, name):
            changes[name] = 1
    if library_of(model) == "lightgbm" and "verbosity" not in params:
        changes["verbosity"] = params.get("verbose", -1)
    if library_of(model) == "catboost":  # It lists only what was set, and takes no None.
        defaults = {"allow_writing_files": False} | ({"thread_count": 1} if single_thread else {})
        defaults |= {} if {"verbose", "silent", "logging_level"} & set(params) else {"verbose": False}
        return type(model)(
            **{name: value for name, value in (defaults | params | changes).items() if value is not None}
        )
    return model.set_params(**changes)


def for_labels(model: Any, target: Target) -> Any:
    """XGBoost numbers no classes itself."""
    if not target.n_classes or library_of(model[-1] if isinstance(model, Pipeline) else model) != "xgboost":
        return model
    present = np.unique(target.labels)
    return (
        model if present.dtype.kind in "iu" and (present == np.arange(len(present))).all() else NumberedClasses(model)
    )


def _takes_every_core(model: Any, parameter: str) -> bool:
    """A booster does so also where `n_jobs` is unset."""
    owner = model.get_params().get(parameter.rpartition("__")[0], model)
    return owner.n_jobs == -1 or (owner.n_jobs is None and not _is_from_sklearn(owner))


def _is_from_sklearn(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn")
