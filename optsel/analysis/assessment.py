"""How well a selection holds on new rows, and how much it changes between resamples."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from optsel.analysis.stability import adjusted_stability, jaccard, nogueira
from optsel.data.names import counted
from optsel.store.records import ASSESSMENT, BUDGET, Records
from optsel.store.schema import HeldOut, Outcome, Resamples
from optsel.store.storage import open_store
from optsel.store.studies import assessments_of, find_assessment, load_study
from optsel.targets import kind_stored_as
from optsel.targets.classes import pooled_confusion

_MODELS = ("selected", "all", "none")
LEVEL = 0.95
_PARTS_PER_FOLD, _SHARED_TRAINING = 19, 1.25  # Degrees of freedom; how much folds that share rows err together.


class Assessment:
    """The result of `assess`. Scores are means over the outer folds, in `metric`.

    Attributes:
        score, score_interval: The held-out score of the whole procedure, and its 95% interval.
        score_all, score_none: The same model on all columns, and a model with no columns.
        score_optimistic: What the searches claimed for their own choices.
        gain, gain_interval: What the selection adds to the `always` columns alone, and its 95% interval; or None.
        stability, jaccard, adjusted_stability: Agreement between the outer folds' selections. The last one
            credits swapping a column for one correlated with it at 0.9 or more.
        mechanisms, mechanism_stability: Sets of columns that stand in for each other; `stability` with each as one.
        overlap: The share of rows that two outer training sets have in common, which flatters their agreement.
        half_stability, permuted_stability: Nogueira's measure on disjoint halves and under a permuted target;
            None unless asked for.
    """

    def __init__(self, study_name: str, record: Resamples) -> None:
        self.study_name, self.record = study_name, record
        self.metric, self.overlap = record.settings.metric, record.overlap
        self._kind = kind_stored_as(record.settings.task)
        self._columns, self._outcomes = pd.Index(record.columns, name="column"), record.outer
        self._scores = {model: np.array([fold.score for fold in self._held_out(model)]) for model in _MODELS}
        self.score, self.score_all, self.score_none = (float(self._scores[model].mean()) for model in _MODELS)
        self.score_optimistic = float(np.mean([fold.optimistic for fold in self._outcomes]))
        self.score_interval = self._interval(self._scores["selected"])

        self.always = record.always or []
        self.score_always = self.gain = self.gain_interval = None
        if self.always:
            base = np.array([fold.score for fold in self._held_out("base")])
            self.score_always, self.gain = float(base.mean()), float(self.score - base.mean())
            self.gain_interval = self._gain_interval(self._scores["selected"] - base)

        chosen = self._chosen(self._outcomes)
        self.mechanisms = [tuple(mechanism) for mechanism in record.mechanisms or []]
        leaders = self._columns.map({name: names[0] for names in self.mechanisms for name in names})
        by_mechanism = pd.DataFrame(chosen.T).groupby(np.where(leaders.isna(), self._columns, leaders)).any()
        self.mechanism_stability = nogueira(by_mechanism.to_numpy().T)
        if (
            np.isnan(self.mechanism_stability)
            and by_mechanism.to_numpy().all()
            and len(chosen) > 1
            and not chosen.all()
        ):
            self.mechanism_stability = 1.0  # Every column belongs to a mechanism, and each was always chosen.
        self.frequencies = pd.Series(chosen.mean(axis=0), self._columns, name="frequency")
        self.stability, self.jaccard = nogueira(chosen), jaccard(chosen)
        self.adjusted_stability = adjusted_stability(chosen, {(i, j): close for i, j, close in record.similar})
        pairs = [nogueira(self._chosen(record.halves[i : i + 2])) for i in range(0, len(record.halves), 2)]
        self.half_stability = float(pd.Series(pairs).mean()) if pairs else None
        self.permuted_stability = nogueira(self._chosen(record.permuted)) if len(record.permuted) > 1 else None

    @classmethod
    def load(cls, storage: Any, study_name: str | None = None) -> "Assessment":
        """`study_name` is the name that you gave, the search's `study_name_`, or the assessment's own."""
        store = open_store(storage, create=False)
        with store.guarded():
            study = find_assessment(store, study_name)
            return cls(study.study_name, Records(study)[ASSESSMENT])

    @classmethod
    def of_search(cls, storage: Any, search_name: str) -> "Assessment | None":
        """The latest assessment of this search on its own model and metric, and the budget that it last ran on."""
        store = open_store(storage, create=False)
        with store.guarded():
            budget = Records(load_study(store, search_name)).get(BUDGET)
            for name in reversed(assessments_of(store, search_name)):
                record = Records(load_study(store, name)).get(ASSESSMENT)
                if record is not None and record.settings.budget == budget and record.settings.own_model:
                    return cls(name, record)
        return None

    def _chosen(self, outcomes: list[Outcome]) -> np.ndarray:
        return np.array([self._columns.isin(outcome.columns) for outcome in outcomes])

    def _held_out(self, model: str) -> list[HeldOut]:
        return [getattr(outcome, model) for outcome in self._outcomes]

    def _interval(self, scores: np.ndarray, is_difference: bool = False) -> tuple[float, float]:
        """Nadeau and Bengio's correction for folds that share training rows."""
        if len(scores) < 2:
            return np.nan, np.nan
        n_train, n_test = np.array([(fold.n_train, fold.n_test) for fold in self._outcomes]).T
        error = scores.std(ddof=1) * np.sqrt(1 / len(scores) + n_test.mean() / n_train.mean())
        reach, top = stdtrit(len(scores) - 1, (1 + LEVEL) / 2) * error, self.record.settings.top_score
        if top and self._kind.HAS_CLASSES:
            reach = max(reach, 3 / n_test.sum())  # The rule of three: perfect folds do not prove a perfect model.
        high = scores.mean() + reach
        return float(scores.mean() - reach), float(high if top is None or is_difference else min(high, top))

    def _gain_interval(self, gains: np.ndarray) -> tuple[float, float]:
        """The rows' own noise is known far better than the spread of a few folds, which may only widen it."""
        errors = np.array([fold.gain_error for fold in self._outcomes], float)
        if np.isnan(errors).any():
            return self._interval(gains, is_difference=True)
        variance = max(np.square(errors).mean(), gains.var(ddof=1) if len(gains) > 1 else 0)
        reach = stdtrit(_PARTS_PER_FOLD, (1 + LEVEL) / 2) * np.sqrt(variance * _SHARED_TRAINING / len(gains))
        return float(gains.mean() - reach), float(gains.mean() + reach)

    @property
    def found_signal(self) -> bool:
        """Whether the held-out score clearly beats a model with no columns."""
        return self._interval(self._scores["selected"] - self._scores["none"], is_difference=True)[0] > 0

    @property
    def selections(self) -> list[frozenset[str]]:
        return [frozenset(fold.columns) for fold in self._outcomes]

    @property
    def folds(self) -> pd.DataFrame:
        """One row for each outer fold."""
        kept = pd.DataFrame([fold.stored() for fold in self._outcomes])[["columns", "optimistic", "n_train", "n_test"]]
        return kept.assign(
            score=self._scores["selected"], score_all=self._scores["all"], score_none=self._scores["none"]
        )

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Held-out metrics that fit the task, for a model on the selected columns, on all and on none."""
        sheets = {model: [fold.sheet for fold in self._held_out(model)] for model in _MODELS}
        frame = pd.DataFrame({model: self._kind.pooled_sheet(sheets[model]) for model in _MODELS})
        for loss, share in (("log_loss", "log_loss_reduction"), ("poisson_deviance", "deviance_explained")):
            if loss in frame.index:
                frame.loc[share] = 1 - frame.loc[loss] / frame.loc[loss, "none"]
        return frame

    @property
    def metrics(self) -> pd.Series:
        return self.comparison["selected"]

    @property
    def confusion(self) -> pd.DataFrame | None:
        """Held-out rows by true and predicted class; None for regression."""
        counts = pooled_confusion([fold.sheet for fold in self._held_out("selected")])
        if counts is None:
            return None
        classes = self.record.settings.classes
        return pd.DataFrame(counts, pd.Index(classes, name="true"), pd.Index(classes, name="predicted"))

    @property
    def survival_curves(self) -> pd.DataFrame | None:
        """Kaplan-Meier curves of the held-out rows, by third of the predicted risk; None for other targets."""
        return self._kind.pooled_curves([fold.sheet for fold in self._held_out("selected")])

    def summary(self) -> str:
        """The result in plain sentences."""
        low, high = self.score_interval
        interval = "" if np.isnan(low) else f" (95% interval {low:.3g} to {high:.3g})"
        score = f"On rows that selection never saw, {self.metric} is {self.score:.3g}{interval}"
        others = [
            f"{value:.3g} with {name}"
            for value, name in ((self.score_all, "all columns"), (self.score_none, "none"))
            if not np.isnan(value)
        ]
        sentences = [
            self._verdict(),
            self.added_value(),
            score + (f", against {' and '.join(others)}." if others else "."),
        ]
        if not np.isnan(self.score_optimistic):
            sentences.append(
                f"In those folds the search itself claimed {self.score_optimistic:.3g}: do not quote that."
            )
        if not np.isnan(self.stability):
            sentences.append(
                f"Stability is {self.stability:.2f} (1 is the same columns every time, 0 is chance) over "
                f"{len(self._outcomes)} resamples that share {self.overlap:.0%} of their rows."
            )
            if self.mechanisms:
                sentences.append(
                    f"With a column and its stand-ins counted as one, it is {self.mechanism_stability:.2f}."
                )
        return " ".join(filter(None, sentences))

    def added_value(self) -> str:
        """The gain over the `always` columns in a sentence; empty without them."""
        if self.gain is None or self.gain_interval is None or np.isnan(self.gain):
            return ""
        low, high = self.gain_interval
        interval = "" if np.isnan(low) else f" (95% interval {low:.2g} to {high:.2g})"
        verdict = "add to" if low > 0 else "were not shown to add to"
        return (
            f"The other columns {verdict} the {counted(len(self.always), 'required column')}: {self.metric} changes by "
            f"{self.gain:+.2g}{interval} from {self.score_always:.3g}."
        )

    def _verdict(self) -> str:
        if self.found_signal or np.isnan(self.score_none) or np.isnan(self.score_interval[0]):
            return ""
        # With no filter's word to go by, the gain must at least pass its spread between folds.
        gains = self._scores["selected"] - self._scores["none"]
        votes = [fold.found_signal for fold in self._outcomes]
        is_hinted = gains.mean() > gains.std(ddof=1) if None in votes else 2 * votes.count(True) > len(votes)
        if is_hinted and gains.mean() > 0:
            return "The gain over a model with no columns is too uncertain to rely on."
        return "Nothing was found: on new rows, the selected columns do no better than a model with no columns."

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Assessment: {self.summary()}>"
