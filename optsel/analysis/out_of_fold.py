"""The held-out predictions by row, which no study keeps. Those of a fold that an earlier run did are made again."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from optsel.analysis.held_out import Answers
from optsel.data.dataset import Dataset
from optsel.store.schema import Checks


@dataclass
class OutOfFold:
    """`tested` holds each fold's rows, and `remake` gives the answers of a fold that are not `known`."""

    data: Dataset
    tested: list[np.ndarray]
    remake: Callable[[int], Answers] | None = None
    known: dict[int, Answers] = field(default_factory=dict)

    def _all(self) -> list[Answers]:
        for number in set(range(len(self.tested))) - self.known.keys():
            assert self.remake is not None
            self.known[number] = self.remake(number)
        return [self.known[number] for number in range(len(self.tested))]

    def checks(self) -> Checks | None:
        forecasts, rows = [answers.forecasts for answers in self._all()], np.concatenate(self.tested)
        if any(each is None or not np.isfinite(each).all() for each in forecasts):
            return None
        return Checks(**self.data.target.rows(rows).checks(np.concatenate(forecasts), self.data.weight_of(rows)))  # type: ignore[arg-type]

    def first(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The rows, with what was first shown and forecast for each. A mean over repeats would flatter the model."""
        rows, first = np.unique(np.concatenate(self.tested), return_index=True)
        shown, forecasts = zip(*((answers.shown, answers.forecasts) for answers in self._all()))
        is_forecast = all(each is not None for each in forecasts)
        return rows, np.concatenate(shown)[first], np.concatenate(forecasts)[first] if is_forecast else None

    def by_row(self) -> pd.Series | pd.DataFrame:
        (rows, shown, _), target = self.first(), self.data.target
        found: pd.Series | pd.DataFrame
        if shown.ndim == 1:
            found = pd.Series(
                replace(target, values=shown).labels if target.HAS_CLASSES else shown, rows, name="prediction"
            )
        else:
            found = pd.DataFrame(shown, rows, target.classes)
            found = found.iloc[:, 1].rename("prediction") if shown.shape[1] == 2 else found
        found, source = found.reindex(range(self.data.n_rows)), self.data.table.source
        return found.set_axis(source.index) if isinstance(source, pd.DataFrame) else found
