"""A final model on a table's terms: it takes the columns as they are, and expands them for the estimator inside."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from optsel.data.dataset import prepare
from optsel.data.table import Encoded, Encoding, Table, as_pandas, as_tabular, column_names, take
from optsel.models.fitting import fit_weighted
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.table_model import Classifier, Regressor, TableModel, check_columns
from optsel.models.terms.expansion import Expansion, expanded_columns

_FORWARDED = frozenset({"calibrate", "shift", "coefficients", "coef_", "intercept_", "terms_", "booster_"})


class TermModel(TableModel):
    """`encoding` is that of the whole table, by which a few rows' text is still text. Without it, X's own."""

    SAVED = (*TableModel.SAVED, "estimator_", "expansions_")

    def __init__(self, estimator: Any, encoding: Encoding | None = None) -> None:
        self.estimator = estimator
        self.encoding = encoding

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = as_tabular(X)
        data = prepare(np.zeros((X.shape[0], 1)), y, sample_weight=sample_weight, estimator=self)
        whole = Table.read(X, (self.encoding or Encoding.learn(X)).with_levels_of(X))
        self.columns_, self.n_features_in_ = column_names(X), X.shape[1]
        self.encoding_ = whole.encoding.without_rare(whole.values)
        outputs = data.target.encoded()
        table, rows, weight = self._table(X), np.arange(data.n_rows), unit_mean(data.target.exposed(data.weight))
        self.expansions_, terms = {}, {}
        for column in sorted(_expanded(whole, self.estimator)):
            self.expansions_[column], terms[column] = Expansion.learn(table, column, rows, outputs, weight)
        self.estimator_ = fit_weighted(clone(self.estimator), self._frame(table, terms), y, sample_weight)
        if data.target.classes is not None:
            self.classes_ = self.estimator_.classes_
        return self

    def _table(self, X: Any) -> Table:
        return Table.read(X, self.encoding_.with_texts_of(X))

    def _frame(self, table: Table, terms: dict[int, np.ndarray]) -> pd.DataFrame:
        columns = {}
        for j, name in enumerate(table.names):
            if j not in terms:
                columns[name] = as_pandas(take(table.source, columns=[j])).iloc[:, 0].reset_index(drop=True)
                continue
            for (term, labels), values in zip(self.expansions_[j].terms, terms[j].T):
                heading = f"{name}: {term}"
                while heading in columns or heading in table.names:
                    heading += "'"
                columns[heading] = values if labels is None else _labelled(values, labels)
        return pd.DataFrame(columns)

    @property
    def owner_(self) -> np.ndarray:
        """Each term's column."""
        counts = [len(self.expansions_[j].terms) if j in self.expansions_ else 1 for j in range(self.n_features_in_)]
        return np.repeat(np.arange(self.n_features_in_), counts)

    @property
    def columns_used_(self) -> np.ndarray:
        """By a lasso."""
        return np.unique(self.owner_[self.estimator_.columns_used_])

    def encoded(self, X: Any) -> np.ndarray:
        if isinstance(X, Encoded):
            return X
        X = as_tabular(X)
        check_columns(X, self.columns_, self.n_features_in_)
        table, rows = self._table(X), np.arange(X.shape[0])
        terms = {j: expansion.apply(table, j, rows) for j, expansion in self.expansions_.items()}
        return self.estimator_.encoding_.apply(self._frame(table, terms)).view(Encoded)

    def __getattr__(self, name: str) -> Any:
        if name not in _FORWARDED or "estimator_" not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.estimator_, name)


class TermRegressor(TermModel, Regressor):
    def _answers(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict(self.encoded(X)))


class TermClassifier(TermModel, Classifier):
    def _answers(self, X: Any) -> np.ndarray:
        return np.asarray(self.estimator_.predict_proba(self.encoded(X)))


def on_terms(estimator: Any, table: Table, columns: list[int], has_classes: bool) -> Any:
    """The estimator itself, where these columns need no expanding."""
    if _expanded(table, estimator).isdisjoint(columns):
        return estimator
    own = table.rows(np.arange(0)).columns(columns)
    return (TermClassifier if has_classes else TermRegressor)(estimator, replace(own.encoding, levels={}))


def table_reader_in(model: Any) -> Any:
    """The built-in model that reads the table, inside those that balance or add a baseline hazard."""
    return model if "encoding_" in vars(model) else table_reader_in(model.estimator_)


def encoded_terms(model: Any, X: Any) -> tuple[np.ndarray, np.ndarray, Encoding]:
    """For any built-in model: rows by terms, each term's column, and the terms' encoding."""
    if isinstance(reader := table_reader_in(model), TermModel):
        return np.asarray(reader.encoded(X)), reader.owner_, reader.estimator_.encoding_
    return reader.encoding_.apply(X), np.arange(X.shape[1]), reader.encoding_


def _expanded(table: Table, estimator: Any) -> set[int]:
    """A linear model takes an id as it is, so that it can show a coefficient for each level."""
    return expanded_columns(table, ids=not hasattr(estimator, "coefficients"))


def _labelled(codes: np.ndarray, labels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(np.nan_to_num(codes, nan=-1).astype(int), labels)
