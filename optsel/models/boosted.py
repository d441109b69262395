"""Boosted trees as a saved model holds them: LightGBM's own text, without its scikit-learn wrapper."""

import re
from functools import cached_property, partial

import lightgbm as lgb
import numpy as np

from optsel.models.calibration import Calibration
from optsel.models.lightgbm_tables import TableClassifier, TableRegressor, visible
from optsel.models.table_model import Classifier, Regressor, TableModel

# Each column's least and greatest value, which are single rows' and which no prediction needs.
_RANGES = re.compile(r"^feature_infos=.*", re.MULTILINE)


class _Boosted(TableModel):
    SAVED = (*TableModel.SAVED, "trees_", "level_", "calibration_")

    trees_: str
    level_: float
    calibration_: Calibration | None

    @cached_property
    def _booster(self) -> lgb.Booster:
        return lgb.Booster(model_str=self.trees_)

    def _answers(self, X: object) -> np.ndarray:
        values = visible(self.encoded(X))
        return np.asarray(self._booster.predict(values)) if len(values) else np.empty(0)


class BoostedRegressor(_Boosted, Regressor):
    def _answers(self, X: object) -> np.ndarray:
        return super()._answers(X) + self.level_


class BoostedClassifier(_Boosted, Classifier):
    def _answers(self, X: object) -> np.ndarray:
        answers = super()._answers(X)
        answers = (
            np.array([1 - answers, answers]).T if len(self.classes_) == 2 else answers.reshape(-1, len(self.classes_))
        )
        return answers if self.calibration_ is None else self.calibration_.apply(answers, self.classes_)


def as_saved(model: object) -> object:
    """Any other model as it is."""
    if not isinstance(model, TableClassifier | TableRegressor):
        return model
    saved = BoostedClassifier() if isinstance(model, TableClassifier) else BoostedRegressor()
    for name in filter(partial(hasattr, model), _Boosted.SAVED):
        setattr(saved, name, getattr(model, name))
    saved.trees_ = _RANGES.sub(lambda line: re.sub(r"\[\S+", "[0:0]", line[0]), model.booster_.model_to_string())
    return saved
