"""A fitted model with the names of its columns, which is all that predicting needs."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.disk import exists
from optsel.data.files.reading import Recipe
from optsel.data.files.rereading import Wanted, reread_frame
from optsel.data.large.scanned import is_dataset, named_columns
from optsel.data.names import listed
from optsel.data.table import Encoded, Encoding, as_pandas, as_tabular, column_names, take
from optsel.saved.competing import incidence
from optsel.saved.distributions import Distribution
from optsel.saved.model_file import read_file, write_file
from optsel.saved.reasons import Reasons, reasons
from optsel.targets.aims import MEAN, Aim
from optsel.targets.follow_up import are_timedeltas, in_days
from optsel.targets.predictions import ModelPredictions, predicted

MODEL_NAME = "model.json"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `optsel.load` returns, and a search's `model_`. It holds no training row.

    Attributes:
        columns: The columns that it needs.
        estimator: The scikit-learn estimator inside.
        task, target, metric, family: What it predicts, what it was chosen by, and what it is.
        versions: Those of optsel and its libraries when it was fitted.
    """

    estimator: Any
    columns: list[str]
    positions: list[int]
    n_columns: int
    has_names: bool
    task: str
    metric: str
    family: str
    is_built_in: bool
    target: str | None = None
    study_name: str | None = None
    # For `validate`: the target as it was read, a model with no columns, and the columns as they were.
    classes: np.ndarray | None = None
    positive: Any = None
    aim: Aim = MEAN
    constant: np.ndarray | None = None
    subjects: str | None = None
    has_exposure: bool = False
    is_in_days: bool = False
    encoding: Encoding | None = None
    distributions: list[Distribution] | None = None
    background: Any = None  # For `explain`: made-up rows.
    competing: Any = None  # The hazard of competing events, if the target had any.
    # For `start_from`: the columns whose evidence was weak from the start.
    weak: list[str] = field(default_factory=list)
    reading: dict[str, Any] | None = None  # How the command read its file.
    versions: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Model: {self.family} for a {self.task} target, on {listed(self.columns)}>"

    def selected(self, X: Any) -> Any:
        """Its columns of X: by name, or else by their place in the table that it was selected from.

        If it was trained from a file, a frame's cells are read as that file's were.
        """
        X = named_columns(X, self.columns) if is_dataset(X) else as_tabular(X)
        if self.reading is not None and column_names(X) is not None:
            return reread_frame(as_pandas(X), Recipe(**self.reading), self.wanted())
        return self._by_name_or_place(X)

    def wanted(self) -> dict[str, Wanted]:
        """Its columns as training had them, for reading them again."""
        if self.encoding is None or self.distributions is None:
            return dict.fromkeys(self.columns, Wanted())
        kinds, levels = self.encoding.kinds, self.encoding.levels
        return {
            name: Wanted(kinds[at], list(levels.get(at, ())), gaps=self.distributions[at].share_of_gaps)
            for at, name in enumerate(self.columns)
        }

    def _by_name_or_place(self, X: Any) -> Any:
        names = column_names(X)
        if names is not None and (self.has_names or set(self.columns) <= set(names)):
            position_of = {name: at for at, name in enumerate(names)}
            if missing := [repr(name) for name in self.columns if name not in position_of]:
                raise ValueError(f"X lacks the selected column(s) {listed(missing)}.")
            return take(X, columns=[position_of[name] for name in self.columns])
        if X.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {X.shape[1]} features, but SubsetSearch is expecting {self.n_columns} features as input. "
                f"Or pass a frame with the columns {listed(self.columns)}."
            )
        return take(X, columns=self.positions)

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.estimator.classes_)

    def predict(self, X: Any) -> np.ndarray:
        """A class or a number; for survival a risk, and for counts the rate per unit of exposure."""
        return predicted(self.estimator, self.selected(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        return np.asarray(self._method("predict_proba", "classes")(self.selected(X)))

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Rows by times: the chance of no event by then, of any kind. After timedeltas, a number counts days."""
        selected, times = self.selected(X), self._times(times)
        lasting = np.asarray(self._method("predict_survival", "a survival target")(selected, times))
        return lasting if self.competing is None else lasting * self.competing.predict_survival(selected, times)

    def predict_incidence(self, X: Any, times: Any) -> np.ndarray:
        """Rows by times: the chance of the event of interest by then, which a competing event may rule out."""
        selected = self.selected(X)
        found = incidence(
            ModelPredictions(self.estimator, selected, None), self.competing, selected, self._times(times)
        )
        if found is None:
            raise AttributeError(
                f"predict_incidence needs survival curves, but this is {self.family} for a {self.task} target."
            )
        return found

    def _times(self, times: Any) -> np.ndarray:
        if not are_timedeltas(times):
            return np.atleast_1d(np.asarray(times, float))
        if not self.is_in_days:
            raise ValueError("The model's durations were plain numbers, so give the times as numbers in their unit.")
        return in_days(times)

    def explain(self, X: Any, background: Any = None) -> Any:
        """A `shap.Explanation` over its columns. A row's values and the base value add up to the prediction.

        Of two classes, that is the positive one's probability. Several classes get a third axis.
        A column's value is what it adds against made-up rows like those of training, or against `background`.
        """
        import shap

        selected = self.selected(X)
        found = self.reasons(selected, None if background is None else self.selected(background))
        values, base = found.values, np.tile(found.base, (selected.shape[0], 1))
        shown = {"data": as_pandas(selected).to_numpy(), "feature_names": list(self.columns)}
        if values.shape[2] > 2:
            return shap.Explanation(values, base, output_names=list(map(str, self.classes_)), **shown)
        return shap.Explanation(values[:, :, self.positive_place], base[:, self.positive_place], **shown)

    def reasons(self, selected: Any, background: Any = None) -> Reasons:
        """As `explain`, for tables of its columns alone, and with an output for each of `classes_`."""
        if background is None and self.background is None:
            raise ValueError(
                "This model was fitted by an earlier release, and has no background rows. Fit it again, or pass rows "
                "like those of training as explain(X, background)."
            )
        if background is None:
            background = self.background.view(Encoded) if self.is_built_in else self.background
        return reasons(self.estimator, selected, background, self.is_built_in)

    @property
    def positive_place(self) -> int:
        """Among its outputs: that of the positive class, or the last."""
        return -1 if self.classes is None or self.classes[-1] == self.classes_[-1] else 0

    def coefficients(self) -> pd.DataFrame:
        """A linear model as a table, in the columns' own units. Of two classes, the positive one's log-odds."""
        table = self._method("coefficients", "a linear model, as from estimator='linear'")()
        if self.positive_place == 0:
            table["coefficient"] *= -1
        return table

    def _method(self, name: str, needs: str) -> Any:
        if not hasattr(self.estimator, name):
            raise AttributeError(f"{name} needs {needs}, but this is {self.family} for a {self.task} target.")
        return getattr(self.estimator, name)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as a file for `optsel.load`. In an existing folder, that is `model.json`."""
        if not self.is_built_in:
            raise ValueError(
                f"Only optsel's own models can be saved, since a {self.family} could not be opened without running "
                "code. Keep the selector with pickle or joblib.dump instead."
            )
        return write_file(_file_at(path), vars(self))


def load(path: str | os.PathLike[str]) -> Model:
    """The model in a file that `save` wrote, or in the folder of an `optsel run`. No code in the file is run."""
    file = _file_at(path)
    if not exists(file):
        advice = " A folder from optsel 0.1 has none: run the same command again." if file != Path(path) else ""
        raise FileNotFoundError(f"There is no saved model at {file}.{advice}")
    return Model(**read_file(file))


def _file_at(path: str | os.PathLike[str]) -> Path:
    path = Path(path).expanduser()
    return path / MODEL_NAME if path.is_dir() else path
