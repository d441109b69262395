"""The user's own estimator as a learner."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import lightgbm as lgb
import numpy as np
from sklearn.base import clone

from optsel.data.dataset import Dataset
from optsel.data.names import positions
from optsel.models.balance import require_weights
from optsel.models.learner import Learner
from optsel.models.lightgbm_tables import table_reader

# Parameters that list columns of the whole table, and are narrowed to each subset.
_CATEGORY_LISTS = frozenset({"cat_features", "categorical_features"})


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

    def has(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    def check(self, data: Dataset) -> None:
        if data.weight is not None:
            require_weights(self.estimator)
        super().check(data)

    def _fit(self, data: Dataset, columns: list[int], params: Mapping[str, Any], rows: np.ndarray | None) -> Any:
        return self.fit_estimator(self._unfitted(data, columns).set_params(**params), data, columns, rows)

    def _unfitted(self, data: Dataset, columns: list[int]) -> Any:
        # CatBoost cannot be cloned once it is told its categorical columns.
        is_catboost = "cat_features" in self.estimator.get_params()
        model = copy.deepcopy(self.estimator) if is_catboost else clone(self.estimator)
        _narrow_category_lists(model, data.table.names, columns)
        if type(model) in (lgb.LGBMClassifier, lgb.LGBMRegressor):
            params = model.get_params()
            model = table_reader(data.target)(**{"verbosity": params.get("verbose", -1)} | params)
        for name, value in model.get_params().items():
            # Unseeded models would add noise to every comparison, and workers must not each take every core.
            own_name = name.rpartition("__")[2]
            if own_name == "random_state" and value is None:
                model.set_params(**{name: self.seed % 2**31})
            elif own_name == "n_jobs" and self.single_thread and _takes_every_core(model, name):
                model.set_params(**{name: 1})
        return model


def _narrow_category_lists(model: Any, names: tuple[str, ...], columns: list[int]) -> None:
    for parameter in _CATEGORY_LISTS & model.get_params().keys():
        listed = model.get_params()[parameter]
        if isinstance(listed, list | tuple) and bool not in set(map(type, listed)):
            named = positions([names[each] if isinstance(each, int) else each for each in listed], names, parameter)
            model.set_params(**{parameter: [at for at, column in enumerate(columns) if column in named] or None})


def _takes_every_core(model: Any, parameter: str) -> bool:
    """A booster does so also where `n_jobs` is unset."""
    owner = model.get_params().get(parameter.rpartition("__")[0], model)
    return owner.n_jobs == -1 or (owner.n_jobs is None and not _is_from_sklearn(owner))


def _is_from_sklearn(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn")
