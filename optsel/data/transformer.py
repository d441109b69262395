"""What both selectors share as scikit-learn transformers."""

import warnings
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from optsel.data.large.scanned import is_dataset, named_columns
from optsel.data.table import as_tabular, column_names, take
from optsel.notebook import summary


class TableSelector(SelectorMixin, BaseEstimator):
    """A subclass's `fit` calls `_check_columns(X, reset=True)` and sets the boolean mask `support_`."""

    # Leaving these out would silently give a wrong answer, so they are requested by default.
    __metadata_request__fit = {"groups": True, "time": True, "sample_weight": True, "exposure": True}

    support_: np.ndarray

    def transform(self, X: Any) -> Any:
        """The selected columns of X, in its own container and dtypes."""
        check_is_fitted(self, "support_")
        if is_dataset(X):
            return named_columns(X, self.get_feature_names_out().tolist())
        X = as_tabular(X)
        self._check_columns(X, reset=False)
        if not self.support_.any():
            warnings.warn("No column was selected: the table shows no signal, or has too few rows.", stacklevel=2)
        selected = take(X, columns=np.flatnonzero(self.support_))
        if column_names(X) and not hasattr(self, "feature_names_in_"):
            selected.columns = self.get_feature_names_out().tolist()  # Fitted without names: these were never checked.
        return selected

    def _check_params_are_whole(self) -> None:
        try:
            self.get_params()
        except AttributeError as error:
            kind = type(error.obj)
            raise ValueError(
                f"The {kind.__name__} in this selector lacks its parameter {error.name!r}, as when it was pickled "
                f"under another release of {kind.__module__.partition('.')[0]}. The selector still gives its fitted "
                f"answers. To fit again, build a new {type(self).__name__} with a new {kind.__name__}."
            ) from None

    def __sklearn_clone__(self) -> Self:
        self._check_params_are_whole()
        return cast(Self, super().__sklearn_clone__())

    def _findings(self) -> tuple[str, pd.Series, pd.DataFrame]:
        """A sentence, the bars of a chart and a table on what was found."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        """In a notebook, a fitted selector shows what it found."""
        if not hasattr(self, "support_"):
            return super()._repr_mimebundle_(**kwargs)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    @property
    def _repr_html_(self) -> Any:
        return self._findings_html if hasattr(self, "support_") else super()._repr_html_

    def _findings_html(self) -> str:
        return summary(type(self).__name__, *self._findings())

    def _check_columns(self, X: Any, *, reset: bool) -> None:
        X = as_tabular(X)
        names = column_names(X)
        header = np.empty((1, X.shape[1]))
        validate_data(
            self, pd.DataFrame(header, columns=names) if names else header, reset=reset, skip_check_array=True
        )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
