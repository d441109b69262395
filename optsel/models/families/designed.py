"""What the linear and kernel models share: a table's columns as terms."""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.models.families.design import Design
from optsel.models.families.level_effects import LevelEffects
from optsel.models.table_model import TableModel


class DesignedModel(TableModel):
    SAVED = (*TableModel.SAVED, "level_effects_", "design_")

    level_effects_ = LevelEffects({})

    def _learn_terms(self, data: Dataset, compress: bool = False) -> np.ndarray:
        table, outputs = data.table, data.target.encoded()
        self.level_effects_, values, categorical = LevelEffects.learn(
            table.values, table.categorical, outputs, data.weight
        )
        self.design_ = Design.learn(values, categorical, compress)
        return self.design_.apply(values)

    def _terms(self, values: np.ndarray) -> np.ndarray:
        return self.design_.apply(self.level_effects_.apply(values))
