"""LightGBM ends the process on a polars table with text, categories or dates. Here it gets pandas instead."""

from collections.abc import Hashable
from functools import cache
from typing import Any, cast

import lightgbm as lgb

from optsel.data.table import as_numbers, is_polars, kind_of
from optsel.models.lightgbm_tables import TableClassifier, TableRegressor


def reading_polars(estimator: Any) -> Any:
    """Changes each LightGBM model in it, however deep, in place. Earlier steps of a pipeline still get polars."""
    for part in (estimator, *estimator.get_params().values()):
        kind: type = type(part)
        if issubclass(kind, lgb.LGBMModel) and not issubclass(kind, _ReadsPolars | TableClassifier | TableRegressor):
            part.__class__ = _reader_of(cast(Hashable, kind))
    return estimator


class _ReadsPolars(lgb.LGBMModel):
    """Comes between a model's own class and `LGBMModel`, through which every fit and prediction passes."""

    def fit(self, X: Any, *args: Any, **options: Any) -> Any:
        if options.get("eval_X") is not None:
            options["eval_X"] = _readable(options["eval_X"])
        return super().fit(_readable(X), *args, **options)

    def predict(self, X: Any, *args: Any, **options: Any) -> Any:
        return super().predict(_readable(X), *args, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_reader, (type(self).__bases__[0],), self.__getstate__()


@cache
def _reader_of(kind: Any) -> type:
    return _ReadsPolars if kind in _ReadsPolars.__mro__ else type(kind.__name__, (kind, _ReadsPolars), {})


def _new_reader(kind: type) -> Any:
    return object.__new__(_reader_of(kind))


def _readable(X: Any) -> Any:
    if not is_polars(X):
        return X
    frame = X.to_pandas()
    for name, column in frame.items():
        kind = kind_of(column)
        frame[name] = column.astype("category") if kind in ("categorical", "ordinal") else as_numbers(column, kind)
    return frame
