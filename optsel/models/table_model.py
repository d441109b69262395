"""What the built-in models share as scikit-learn estimators: they take the user's table and labels as they are."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from optsel.data.dataset import Dataset, prepare
from optsel.data.table import Encoding, as_tabular, column_names

_ROWS_AT_ONCE = 512  # A kernel model expands each row into thousands of features, which should stay in the cache.


def check_columns(X: Any, names: tuple[str, ...] | None, n_columns: int) -> None:
    given = column_names(X)
    if X.shape[1] != n_columns or (given and names and given != names):
        raise ValueError(f"The model was fitted on the columns {names}. Pass it the selector's transform(X).")


class TableModel(BaseEstimator):
    """A subclass learns from a `Dataset`, and answers for an array of its encoded cells. It keeps no row."""

    encoding_: Encoding
    columns_: tuple[str, ...] | None

    # All that it needs to predict. These names are part of the saved model's format.
    SAVED: ClassVar[tuple[str, ...]] = ("encoding_", "columns_", "n_features_in_", "classes_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = prepare(X, y, sample_weight=sample_weight, estimator=self)
        data = replace(data, table=data.table.dense().pooled())
        self.columns_, self.encoding_ = column_names(data.table.source), data.table.encoding
        self.n_features_in_ = len(data.table.names)
        if data.target.classes is not None:
            self.classes_ = data.target.classes
        self._learn(data)
        return self

    def _learn(self, data: Dataset) -> None:
        raise NotImplementedError

    def _answer(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def encoded(self, X: Any) -> np.ndarray:
        if "encoding_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        X = as_tabular(X)
        check_columns(X, self.columns_, len(self.encoding_.kinds))
        return self.encoding_.apply(X)

    def _answers(self, X: Any) -> np.ndarray:
        values = self.encoded(X)
        starts = range(0, max(len(values), 1), _ROWS_AT_ONCE)
        return np.concatenate([self._answer(values[start : start + _ROWS_AT_ONCE]) for start in starts])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, TableModel):
    def predict(self, X: Any) -> np.ndarray:
        return self._answers(X)


class Classifier(ClassifierMixin, TableModel):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._answers(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
