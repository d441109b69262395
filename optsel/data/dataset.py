"""A checked table with its target, groups, time order and weights: what every stage works on."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import TimeSeriesSplit

from optsel.data.limits import MAX_CLASSES, check_limit
from optsel.data.table import Table, as_numbers, is_polars, kind_of

Task = Literal["binary", "multiclass", "regression"]

# Whole numbers with more distinct values than this are a quantity, not class labels.
MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` holds floats, or indices into `classes`; a binary task's positive class has index 1.

    `groups` holds codes from 0, and `time` ranks from 0 in which equal times share a rank.
    """

    table: Table
    y: np.ndarray
    task: Task
    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    weight: np.ndarray | None = None
    target_name: str | None = None

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def labels(self) -> np.ndarray:
        """The target as the user wrote it."""
        return self.y if self.classes is None else self.classes[self.y]

    def rows(self, index: np.ndarray) -> "Dataset":
        """Some of the rows. The task and the list of classes stay those of the whole."""
        return replace(
            self,
            table=self.table.rows(index),
            y=self.y[index],
            groups=None if self.groups is None else _ranks(self.groups[index]),
            time=None if self.time is None else _ranks(self.time[index]),
            weight=None if self.weight is None else self.weight[index],
        )


def prepare(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    cv: Any = None,
    task: str = "auto",
    estimator: Any = None,
    positive: Any = None,
) -> Dataset:
    """Check and encode a user's input. `estimator` may settle the task, and `cv` (or several) a time order."""
    if y is None:
        raise ValueError("Selection requires y to be passed, but the target y is None.")
    table = Table.of(X)
    n_rows = len(table.values)
    target, found_task, classes = _target(_vector(y, "y", n_rows), _stated_task(task, estimator), positive)
    if time is None and any(isinstance(each, TimeSeriesSplit) for each in (cv if isinstance(cv, list) else [cv])):
        time = np.arange(n_rows)
    return Dataset(
        table,
        target,
        found_task,
        classes,
        groups=None if groups is None else pd.factorize(_vector(groups, "groups", n_rows))[0],
        time=None if time is None else _time_ranks(_vector(time, "time", n_rows)),
        weight=None if sample_weight is None else _weights(_vector(sample_weight, "sample_weight", n_rows)),
        target_name=None if getattr(y, "name", None) is None else str(y.name),
    )


def _vector(values: Any, name: str, n_rows: int) -> pd.Series:
    if isinstance(values, str):
        raise ValueError(f"{name} must hold one value per row, not a column's name: pass frame[{values!r}].")
    if is_polars(values):
        values = values.to_pandas()
    if not isinstance(values, pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray | list):
        values = np.asarray(values)
    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.ndim(values) != 1:
        raise ValueError(f"{name} must be one column, but its shape is {np.shape(values)}.")
    vector = pd.Series(values)
    if len(vector) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but {name} has {len(vector):,}: their lengths must be equal.")
    if (missing := np.flatnonzero(vector.isna())).size:
        raise ValueError(
            f"{name} has {missing.size:,} missing value(s) (NaN), the first at row {missing[0]}. Drop those rows."
        )
    return vector


def _stated_task(task: str, estimator: Any) -> str:
    if task not in ("auto", "classification", "regression"):
        raise ValueError(f"task must be 'auto', 'classification' or 'regression', not {task!r}.")
    if task == "auto" and hasattr(estimator, "__sklearn_tags__"):
        return "classification" if is_classifier(estimator) else "regression" if is_regressor(estimator) else task
    return task


def _target(y: pd.Series, task: str, positive: Any) -> tuple[np.ndarray, Task, np.ndarray | None]:
    kind = kind_of(y)
    if kind == "numeric" and not np.isfinite(as_numbers(y, kind)).all():
        raise ValueError("y contains infinity. Drop those rows.")
    if y.nunique() < 2:
        raise ValueError(f"y has only one class or value ({y.iloc[0]}), so there is nothing to predict.")
    if task == "regression" or (task == "auto" and (kind == "date" or (kind == "numeric" and _is_quantity(y)))):
        if kind in ("categorical", "ordinal"):
            raise ValueError(f"Regression needs a numeric y, but it holds labels such as {y.iloc[0]!r}.")
        if positive is not None:
            raise ValueError("A positive class was named, but y is a regression target.")
        return as_numbers(y, kind), "regression", None
    codes, labels = pd.factorize(y)
    check_limit(
        len(labels), MAX_CLASSES, "classes in y", "If y is a quantity, make it numeric; else merge rare classes."
    )
    if len({type(label) for label in labels}) > 1 and kind == "categorical":
        raise ValueError("y mixes text and numbers as class labels. Use one type.")
    classes = pd.Series(list(labels)).to_numpy()
    order = np.argsort(classes)
    if not all(isinstance(label, str | np.bool_) or (isinstance(label, Real) and not label % 1) for label in classes):
        classes = np.array(list(map(str, labels)), dtype=object)  # Classifiers refuse intervals, dates and fractions.
    if positive is not None:
        order = _positive_last(classes, positive)
    return np.argsort(order)[codes], "binary" if len(classes) == 2 else "multiclass", classes[order]


def _is_quantity(y: pd.Series) -> bool:
    distinct = np.unique(as_numbers(y, "numeric"))
    return len(distinct) > max(2, min(MOST_NUMBERED_CLASSES, len(y) // 2)) or bool((distinct % 1).any())


def _positive_last(classes: np.ndarray, positive: Any) -> np.ndarray:
    matches = np.array([label == positive or str(label) == str(positive) for label in classes])
    if len(classes) != 2 or not matches.any():
        raise ValueError(f"The positive class {positive!r} must be one of two classes, but y has {classes.tolist()}.")
    return np.argsort(matches)


def _time_ranks(time: pd.Series) -> np.ndarray:
    kind = kind_of(time)
    if kind == "ordinal":
        return _ranks(time.cat.codes.to_numpy())
    if kind == "categorical":
        parsed = pd.to_datetime(time.astype(str), format="ISO8601", utc=True, errors="coerce")
        if parsed.isna().any():
            raise ValueError(
                f"time holds text such as {time[parsed.isna()].iloc[0]!r}, whose order is unclear. "
                "Pass numbers, datetimes or dates written as 2024-12-31."
            )
        time, kind = parsed, "date"
    return _ranks(as_numbers(time, kind))


def _weights(weight: pd.Series) -> np.ndarray:
    values = as_numbers(weight, "numeric")
    if not np.isfinite(values).all() or (values < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not values.any():
        raise ValueError("sample_weight must hold at least one weight that is not zero.")
    return values


def _ranks(values: np.ndarray) -> np.ndarray:
    return cast(np.ndarray, np.unique(values, return_inverse=True)[1])
