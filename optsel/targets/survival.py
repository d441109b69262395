"""Time to an event, with censoring. `values` holds the durations, and a prediction is a risk: higher is sooner."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from optsel.targets.aims import RATE, Aim
from optsel.targets.base import Target, TargetColumn
from optsel.targets.checks import checks_of_chances
from optsel.targets.counts import Counts
from optsel.targets.follow_up import aalen_johansen, cumulative_hazard, kaplan_meier, ordered_pairs, risk_sets
from optsel.targets.metrics import Weight, area
from optsel.targets.predictions import ModelPredictions, Predictions

_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "event", "dead", "died", "death", "deceased"), True),
    **dict.fromkeys(
        ("0", "0.0", "false", "no", "n", "censored", "censor", "c", "alive", "living", "lost", "none", "no event"),
        False,
    ),
}
_LEAST_EXPOSURE = 1e-9  # Of a row that is censored before the first event.
_JUDGED_QUANTILES = np.linspace(0.1, 0.8, 8)  # Of the event times. Later, too few rows are left.
_CURVE_STEPS, _CURVE_QUANTILE, _RISK_GROUPS = 40, 0.97, ("low risk", "medium risk", "high risk")


@dataclass(frozen=True, eq=False)
class Survival(Target):
    """`horizon` is where its curves end, and by `midway` half of the events have come. Both are round numbers.

    `competing` marks the rows that ended in another kind of event. For the hazard, those count as censored.
    """

    aim: Aim = RATE
    events: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    horizon: float = 0.0
    midway: float = 0.0
    is_in_days: bool = False  # Whether the durations were timedeltas.
    competing: np.ndarray | None = None
    unclear_codes: tuple[str, ...] = ()  # Those taken for censoring, of which some may be other events.

    TASK = task = "survival"
    STORED_TASKS = (TASK,)
    ESTIMATOR_TYPE = "survival"
    LOSS_HELPS_SIZE = False  # Hazards are not calibrated, so the likelihood punishes columns that improve their order.
    COLUMN_PRICE = 0.25  # Chance sets most of the order of events, so no model gets far toward a perfect score.
    IS_CONTINUOUS, SCARCE_ROWS_KEPT = False, 1000

    @classmethod
    def is_required_by(cls, column: TargetColumn) -> bool:
        return column.events is not None

    @classmethod
    def read(cls, column: TargetColumn, positive: Any, aim: Aim) -> Self:
        if column.events is None:
            raise ValueError("A survival target is a record array or frame of (event, duration), or needs --event.")
        if column.numbers is None or (column.is_date and column.labels.dtype.kind != "m"):
            raise ValueError("The duration must be a number, such as days from the start to the event or censoring.")
        if (negative := np.flatnonzero(column.numbers < 0)).size:
            raise ValueError(f"The duration is negative in {negative.size:,} row(s), the first at row {negative[0]}.")
        events, competing, unclear = _read_events(column.events, positive)
        if events.sum() < 2:
            raise ValueError(f"The table has {events.sum()} event(s), so there is nothing to predict.")
        horizon = float(f"{np.quantile(column.numbers, _CURVE_QUANTILE) or column.numbers.max():.2g}")
        midway = float(f"{np.median(column.numbers[events]):.2g}")
        found = cls(
            column.numbers, column.name, events=events, horizon=horizon, midway=midway, is_in_days=column.is_date
        )
        return replace(found, competing=competing if competing.any() else None, unclear_codes=unclear)

    def rows(self, index: np.ndarray) -> Self:
        competing = None if self.competing is None else self.competing[index]
        return replace(self, values=self.values[index], events=self.events[index], competing=competing)

    def of_competing_events(self) -> Target | None:
        return None if self.competing is None else replace(self, events=self.competing, competing=None)

    def facts(self) -> dict[str, Any]:
        return {"is_in_days": self.is_in_days}

    @property
    def split_labels(self) -> np.ndarray:
        return self.strata

    def reading(self) -> str:
        pair = self.is_guessed * (
            "The two columns of y were read as an event and the time until it. If they are two targets, select for one "
            'at a time. Pass task="survival" to confirm.'
        )
        codes = bool(self.unclear_codes) * (
            f"The event codes {list(self.unclear_codes[:6])} all count as censored. If some are competing events, "
            'every risk is too high: write censoring as 0 or "censored".'
        )
        return " ".join(filter(None, [pair, codes]))

    def identity(self) -> list[Any]:
        return [self.events] if self.competing is None else [self.events, self.competing]

    @property
    def labels(self) -> np.ndarray:
        return np.asarray(np.rec.fromarrays([self.events, self.values], dtype=[("event", bool), ("duration", float)]))

    @property
    def n_events(self) -> int:
        return int(self.events.sum())

    @property
    def strata(self) -> np.ndarray:
        return self.events.astype(int)

    def n_scarce(self) -> int:
        return max(self.n_events, 1)

    def most_folds(self) -> int:
        return self.n_events

    @cached_property
    def _codes(self) -> np.ndarray:
        return np.asarray(np.unique(self.values, return_inverse=True)[1])

    def _or_ones(self, weight: Weight) -> np.ndarray:
        return np.ones(len(self.values)) if weight is None else weight

    @cached_property
    def exposure(self) -> np.ndarray:  # type: ignore[override]
        """The events that a row of average risk would expect in its time. Against that, its event is a count."""
        expected = cumulative_hazard(self._codes, self.events, self._or_ones(None))[self._codes]
        return np.asarray(np.maximum(expected, _LEAST_EXPOSURE))

    @property
    def response(self) -> np.ndarray:
        return np.asarray(self.events / self.exposure)

    def scanned(self) -> Target:
        return Counts(self.response, self.name, has_exposure=True)

    def slopes(self, linear: np.ndarray, weight: Weight) -> tuple[np.ndarray, np.ndarray]:
        """Of Cox's partial likelihood, with Breslow's handling of tied times."""
        hazards, weight = self._or_ones(weight) * np.exp(linear), self._or_ones(weight)
        expected = hazards * cumulative_hazard(self._codes, weight * self.events, hazards)[self._codes]
        return weight * self.events - expected, expected

    def default_metric(self, varies_in_each_fold: bool, has_probabilities: bool, has_margins: bool) -> str:
        return "concordance"

    def takes_metric(self, metric: str) -> bool:
        return False

    def own_metrics(self) -> tuple[str, ...]:
        return ("concordance",)

    def own_score(self, predictions: Predictions, weight: Weight) -> float:
        """Harrell's concordance."""
        if not np.isfinite(predictions.point).all():
            return np.nan
        weight = self._or_ones(weight)
        right, pairs = (
            weight[self.events] @ each for each in ordered_pairs(self._codes, self.events, predictions.point, weight)
        )
        return float(right / pairs) if pairs else 0.5

    def row_losses(self, predictions: Predictions) -> np.ndarray:
        """For an event, 1 by chance. The user's model may give risks on any scale, so there only their order counts."""
        losses, risks = np.zeros(len(self.values)), predictions.point
        if isinstance(predictions, ModelPredictions):
            right, pairs = ordered_pairs(self._codes, self.events, risks, self._or_ones(None))
            losses[self.events] = 2 - 2 * np.divide(right, pairs, out=np.full(len(pairs), 0.5), where=pairs > 0)
        else:
            usual = risk_sets(self._codes, risks) / risk_sets(self._codes, self._or_ones(None))
            losses[self.events] = 1 + np.log(usual[self._codes] / risks)[self.events]
        return losses

    def constant_prediction(self, weight: Weight) -> np.ndarray:
        return np.asarray(1.0)

    def encoded(self) -> np.ndarray:
        return self.response[:, None]

    from_least_squares = staticmethod(Counts.from_least_squares)

    def simplified(self, rows: np.ndarray) -> tuple[Self, float]:
        return self.rows(rows), 1.0

    def outcome(self) -> np.ndarray:
        """Martingale residuals."""
        return np.asarray((self.events - self.exposure)[:, None])

    def metric_sheet(self, predictions: Predictions, weight: Weight) -> dict[str, Any]:
        sheet: dict[str, Any] = {"concordance": self.own_score(predictions, weight)}
        weight, risks = self._or_ones(weight), predictions.point
        group = np.searchsorted(np.quantile(risks, [1 / 3, 2 / 3]), risks)
        step = np.minimum(np.ceil(self.values / self.horizon * _CURVE_STEPS), _CURVE_STEPS + 1).clip(1).astype(int) - 1
        ending = self.strata if self.competing is None else self.strata + 2 * self.competing
        table = np.zeros((len(_RISK_GROUPS), 2 if self.competing is None else 3, _CURVE_STEPS + 1))
        np.add.at(table, (group, ending, step), weight)
        sheet |= {"life_table": table.round(4).tolist(), "horizon": self.horizon}
        times = self.judged_times()
        if len(times) < 2:
            return sheet
        followed = kaplan_meier(self.values, self.events, weight, np.append(times, self.values), of_censoring=True)
        until, of_case = followed[: len(times)], weight * self.events / np.maximum(followed[len(times) :], 1e-12)
        areas, briers, curves = [], [], predictions.survival(times)
        for at, time in enumerate(times):
            is_case = self.values <= time
            counted = np.where(is_case, of_case, weight / until[at])
            areas.append(area(is_case, risks, counted))
            briers.append(np.nan if curves is None else counted @ np.square(~is_case - curves[:, at]) / weight.sum())
        dying = -np.diff(kaplan_meier(self.values, self.events, weight, times), prepend=1)
        sheet["time_dependent_auc"] = float(np.average(areas, weights=dying))
        return sheet | {"integrated_brier": float(np.trapezoid(briers, times) / np.ptp(times))}

    @property
    def ratio_name(self) -> str:
        return "hazard ratio"

    def forecasts(self, predictions: Predictions) -> np.ndarray | None:
        lasting = predictions.survival(np.array([self.midway]))
        return None if lasting is None else 1 - lasting[:, 0]

    def checks(self, forecasts: np.ndarray, weight: Weight) -> dict[str, Any]:
        """As for the question whether the event came by `midway`, with rows weighted for those that were censored."""
        weight, is_over = self._or_ones(weight), self.values <= self.midway
        ended = self.events if self.competing is None else self.events | self.competing
        followed = kaplan_meier(self.values, ended, weight, np.minimum(self.values, self.midway), True)
        counted = weight * np.where(is_over, ended, 1) / np.maximum(followed, 1e-12)
        return checks_of_chances(is_over & self.events, forecasts, counted) | {"at_time": self.midway}

    def judged_times(self) -> np.ndarray:
        ended = self.values[self.events & (self.values < self.values.max())]
        return np.unique(np.quantile(ended, _JUDGED_QUANTILES, method="lower")) if ended.size else ended

    @classmethod
    def pooled_sheet(cls, sheets: Sequence[dict[str, Any]]) -> dict[str, float]:
        return dict(pd.DataFrame(sheets).drop(columns=["life_table", "horizon"], errors="ignore").mean())

    @classmethod
    def pooled_curves(cls, sheets: Sequence[dict[str, Any]], repeats: int) -> pd.DataFrame | None:
        """A row for each third of the predicted risk and each time, with times rounded up to the next step."""
        times, parts = np.linspace(0, sheets[0]["horizon"], _CURVE_STEPS + 1), []
        for group, counts in zip(_RISK_GROUPS, np.sum([sheet["life_table"] for sheet in sheets], axis=0) / repeats):
            if counts.any():
                parts.append(pd.DataFrame({"group": group, "time": times, **aalen_johansen(counts)}))
        return pd.concat(parts, ignore_index=True)

    def baseline(self, hazards: np.ndarray, weight: Weight) -> tuple[np.ndarray, np.ndarray]:
        """The distinct times, and the cumulative hazard at each for a relative hazard of 1."""
        weight = self._or_ones(weight)
        return np.unique(self.values), cumulative_hazard(self._codes, weight * self.events, weight * hazards)


def _read_events(events: pd.Series, positive: Any) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Which rows have the event, and which a competing one; and the codes of which that cannot be told."""
    codes, labels = pd.factorize(events)
    words = [str(label).strip().lower().removesuffix(".0") for label in labels]
    known = [_WORDS.get(word.partition(":")[0]) for word in words]  # As cBioPortal writes them: 1:DECEASED.
    if positive is None:
        if None in known:
            raise ValueError(
                f"The event column holds {sorted(words)[:6]}, so it is unclear which value marks an event. Code events "
                "as 1 and censoring as 0, or name the event of interest with positive_class (--positive)."
            )
        return np.array(known, bool)[codes], np.zeros(len(codes), bool), ()
    if (wanted := str(positive).strip().lower().removesuffix(".0")) not in words:
        raise ValueError(f"No row has the event {positive!r}. The event column holds {sorted(words)[:6]}.")
    others = {word: is_event for word, is_event in zip(words, known) if word != wanted}
    # Only beside a code that plainly means censoring can the rest be taken for events.
    competing = [word for word, is_event in others.items() if is_event is not False and False in others.values()]
    unclear = () if len(others) < 2 or False in others.values() else tuple(sorted(others))
    return np.array([word == wanted for word in words])[codes], np.isin(words, competing)[codes], unclear
