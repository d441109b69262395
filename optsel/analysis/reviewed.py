"""What a reviewer asks of an assessment: chance, subgroups and the learning curve, as tables and in words."""

from collections.abc import Callable
from functools import cached_property
from itertools import batched

import numpy as np
import pandas as pd
from scipy.special import ndtri

from optsel.analysis.intervals import LEVEL
from optsel.analysis.stability import nogueira
from optsel.data.names import counted, listed, number
from optsel.store.schema import Outcome, Resamples

_PROBABLY = 2  # Standard errors.


class Reviewed:
    """Part of `Assessment`. Each is None unless it was asked for."""

    record: Resamples
    metric: str
    score: float

    def _chosen(self, outcomes: list[Outcome]) -> np.ndarray:
        columns = pd.Index(self.record.columns)
        return np.array([columns.isin(outcome.columns) for outcome in outcomes])

    @property
    def p_value(self) -> float | None:
        """The chance that a selection does as well when the target has nothing to do with the columns."""
        return self.record.p_value

    @cached_property
    def subgroups(self) -> pd.DataFrame | None:
        """For each value of `by`: `n_rows`, the `score` from `low` to `high`, and the calibration."""
        if (found := self.record.subgroups) is None:
            return None
        names = {"slope": "calibration_slope", "intercept": "calibration_intercept"}
        table = pd.DataFrame(found.rows).rename(columns=names).set_index("value").rename_axis(found.name or "subgroup")
        return table.astype(dict.fromkeys(table.columns[1:], float))

    @property
    def weak_subgroups(self) -> list[object]:
        """Those clearly below the subgroups' mean. The more there are, the clearer one must be."""
        if self.subgroups is None or (table := self.subgroups.dropna(subset=["score", "high"])).empty:
            return []
        widening = ndtri((1 - LEVEL) / 2 / len(table)) / ndtri((1 - LEVEL) / 2)
        highest = table["score"] + widening * (table["high"] - table["score"])
        return table.index[highest < np.average(table["score"], weights=table["n_rows"])].tolist()

    @cached_property
    def learning_curve(self) -> pd.DataFrame | None:
        """By `n_rows` of training: the held-out `score` and its `error`, the `stability` and the mean `n_columns`."""
        if not self.record.learning:
            return None
        rows = []
        for outcomes in self._learning:
            scores, n_rows = self._scores_of(outcomes), round(np.array([fold.n_train for fold in outcomes]).mean())
            error = scores.std(ddof=1) / np.sqrt(len(scores)) if len(scores) > 1 else np.nan
            chosen = self._chosen(outcomes)
            rows.append((n_rows, scores.mean(), error, nogueira(chosen), chosen.sum(axis=1).mean()))
        return pd.DataFrame(rows, columns=["n_rows", "score", "error", "stability", "n_columns"])

    @property
    def _learning(self) -> list[list[Outcome]]:
        """The last is the assessment's own first pass."""
        n_folds = len(self.record.outer) // self.record.settings.repeats
        return [*map(list, batched(self.record.learning or (), n_folds)), self.record.outer[:n_folds]]

    @staticmethod
    def _scores_of(outcomes: list[Outcome]) -> np.ndarray:
        return np.array([fold.selected.score for fold in outcomes if fold.selected])

    def chance_in_words(self) -> str:
        if self.p_value is None or (count := self.record.n_permutations) is None:
            return ""
        least = ", the least that so many can give" if self.p_value * (count + 1) < 1.5 else ""
        return f"Against {counted(count, 'shuffle')} of the target, the p-value is {number(self.p_value, 2)}{least}."

    def subgroups_in_words(self, show: Callable[[str], str] = str, call: Callable[[str], str] = str) -> str:
        """`show` marks the user's text, and `call` gives a metric's name."""
        if self.subgroups is None or self.record.subgroups is None:
            return ""
        scores, where = self.subgroups["score"].dropna(), show(str(self.subgroups.index.name))
        if scores.empty:
            return f"No value of {where} has enough rows of differing outcomes for a score."
        low, high = (f"{number(scores[end])} for {show(str(end))}" for end in (scores.idxmin(), scores.idxmax()))
        weak = listed([show(str(value)) for value in self.weak_subgroups], 6)
        unscored = len(self.subgroups) - len(scores)
        return (
            f"By {where}, {show(call(self.record.subgroups.metric))} runs from {low} to {high}."
            + (f" Clearly below the others: {weak}." if weak else "")
            + (f" Too few rows or outcomes for a score: {counted(unscored, 'value')}." if unscored else "")
        )

    def learning_in_words(self) -> str:
        if (curve := self.learning_curve) is None:
            return ""
        half = max(len(curve) - 3, 0)
        gains = self._scores_of(self._learning[-1]) - self._scores_of(self._learning[half])
        is_rising = len(gains) > 1 and gains.mean() > _PROBABLY * gains.std(ddof=1) / np.sqrt(len(gains))
        before, after = (f"{number(row.score)} on {row.n_rows:,}" for row in curve.iloc[[half, -1]].itertuples())
        verdict = "More rows would probably help" if is_rising else "More rows were not shown to help"
        return f"{verdict}: the score is {before} training rows, and {after}."
