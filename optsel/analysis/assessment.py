"""How well a selection holds on new rows, and how much it changes between resamples."""

from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from optsel.analysis.intervals import LEVEL, around, folds_disagree, reach_of_folds, reach_of_rows
from optsel.analysis.out_of_fold import OutOfFold
from optsel.analysis.reviewed import Reviewed
from optsel.analysis.stability import adjusted_stability, jaccard, nogueira
from optsel.data.names import counted, in_words, number, signed
from optsel.notebook import summary
from optsel.store.records import ASSESSMENT, BUDGET, Records
from optsel.store.schema import HeldOut, Resamples
from optsel.store.storage import open_store
from optsel.store.studies import assessments_of, find_assessment, load_study
from optsel.targets import kind_stored_as
from optsel.targets.classes import pooled_confusion

_MODELS = ("selected", "all", "none")
IGNORED_START = "The assessment ignores start_from, since those columns may have been chosen on the same rows."
_OF_THE_PICK = (
    "This is the score of the columns that the ranking picked, but trials had a say in the answer: "
    "assess, or --nested, repeats those too."
)
_PARTS_PER_FOLD, _SHARED_TRAINING = 19, 1.25  # Degrees of freedom; how much folds that share rows err together.


class Assessment(Reviewed):
    """The result of `assess`, and a search's `assessment_`. Scores are means over the outer folds, in `metric`.

    Attributes:
        score, score_interval: The held-out score of the whole procedure, and its 95% interval.
        score_all, score_none: The same model on all columns, and a model with no columns.
        score_lasso, lasso_size: A cross-validated lasso on the same folds, and the mean number of its columns.
        score_optimistic: What the searches claimed for their own choices.
        gain, gain_interval: What the selection adds to the `always` columns alone, and its 95% interval; or None.
        stability, jaccard, adjusted_stability: Agreement between the outer folds' selections. The last one
            credits swapping a column for one correlated with it at 0.9 or more.
        mechanisms, mechanism_stability: Sets of columns that stand in for each other; `stability` with each as one.
        overlap: The share of rows that two outer training sets have in common, which flatters their agreement.
        half_stability, permuted_stability: Nogueira's measure on disjoint halves and under a permuted target;
            None unless asked for.
        p_value, subgroups, learning_curve: From `permutations`, `by` and `learning_curve`; None unless asked for.
    """

    def __init__(self, study_name: str, record: Resamples, out_of_fold: OutOfFold | None = None) -> None:
        self.study_name, self.record, self._out_of_fold = study_name, record, out_of_fold
        self.metric, self.overlap = record.settings.metric, record.overlap
        self._kind = kind_stored_as(record.settings.task)
        self._columns, self._outcomes = pd.Index(record.columns, name="column"), record.outer
        self._scores = {model: np.array([fold.score for fold in self._held_out(model)]) for model in _MODELS}
        self.score, self.score_all, self.score_none = (float(self._scores[model].mean()) for model in _MODELS)
        self._models = (*_MODELS, "lasso") if record.outer[0].lasso else _MODELS
        self.score_lasso = float(np.mean([fold.lasso.score if fold.lasso else np.nan for fold in record.outer]))
        self.lasso_size = float(np.array([fold.lasso_size for fold in record.outer], float).mean())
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
        pairs = [nogueira(self._chosen(list(pair))) for pair in batched(record.halves, 2)]
        self.half_stability = float(pd.Series(pairs).mean()) if pairs else None
        self.permuted_stability = nogueira(self._chosen(record.permuted)) if len(record.permuted) > 1 else None

    @classmethod
    def load(cls, storage: Any, study_name: str | None = None) -> Assessment:
        """`study_name` is the name that you gave, the search's `study_name_`, or the assessment's own."""
        store = open_store(storage, create=False)
        with store.guarded():
            study = find_assessment(store, study_name)
            return cls(study.study_name, Records(study)[ASSESSMENT])

    @classmethod
    def of_search(cls, storage: Any, search_name: str) -> Assessment | None:
        """The latest assessment of this search on its own model and metric, and the budget that it last ran on."""
        store = open_store(storage, create=False)
        with store.guarded():
            budget = Records(load_study(store, search_name)).get(BUDGET)
            for name in [*reversed(assessments_of(store, search_name)), search_name]:
                record = Records(load_study(store, name)).get(ASSESSMENT)
                if record is not None and record.settings.budget == budget and record.settings.own_model:
                    return cls(name, record)
        return None

    def _held_out(self, model: str) -> list[HeldOut]:
        return [getattr(outcome, model) for outcome in self._outcomes]

    def _interval(self, scores: np.ndarray, is_difference: bool = False) -> tuple[float, float]:
        settings, n_folds = self.record.settings, len(scores) // self.record.settings.repeats
        facts = [(fold.n_train, fold.n_test, fold.error, fold.n_parts) for fold in self._outcomes]
        n_train, n_test, errors, n_parts = np.array(facts, float).T
        reach = reach_of_folds(scores, n_folds, n_test.mean() / n_train.mean())
        has_errors, top = not np.isnan(errors).any(), None if is_difference else settings.top_score
        if has_errors and (not is_difference or not np.ptp(self._scores["none"]) > np.sqrt(np.square(errors).mean())):
            by_rows = reach_of_rows(errors, n_parts, n_folds, self.record.n_units)
            # Periods differ in ways that no row of one of them shows.
            reach = np.fmax(reach, by_rows) if settings.in_time or folds_disagree(scores, errors, n_parts) else by_rows
        if settings.top_score and self._kind.HAS_CLASSES and not np.isnan(reach):
            # The rule of three: perfect folds do not prove a perfect model.
            reach = max(reach, 3 * settings.repeats / n_test.sum())
        mean = float(scores.mean())
        low, high = around(mean, float(reach), top if has_errors else None)
        return low, high if top is None else min(high, top)

    def _gain_interval(self, gains: np.ndarray) -> tuple[float, float]:
        """The rows' own noise is known far better than the spread of a few folds, which may only widen it."""
        errors = np.array([fold.gain_error for fold in self._outcomes], float)
        if np.isnan(errors).any():
            return self._interval(gains, is_difference=True)
        n_folds = len(gains) // self.record.settings.repeats
        variance = max(np.square(errors).mean(), gains.var(ddof=1) if len(gains) > 1 else 0)
        reach = stdtrit(_PARTS_PER_FOLD, (1 + LEVEL) / 2) * np.sqrt(variance * _SHARED_TRAINING / n_folds)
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
        """Held-out metrics that fit the task, for a model on the selected columns, on all and on none, and a lasso."""
        sheets = {model: [fold.sheet for fold in self._held_out(model)] for model in self._models}
        frame = pd.DataFrame({model: self._kind.pooled_sheet(sheets[model]) for model in self._models})
        for loss, share in (("log_loss", "log_loss_reduction"), ("poisson_deviance", "deviance_explained")):
            if loss in frame.index:
                frame.loc[share] = 1 - frame.loc[loss] / frame.loc[loss, "none"]
        if (checks := self.record.checks) is not None:
            for name, figure in (("calibration_slope", checks.slope), ("calibration_intercept", checks.intercept)):
                if np.isfinite(figure):
                    frame.loc[name, "selected"] = figure
        return frame

    @cached_property
    def predictions(self) -> pd.Series | pd.DataFrame | None:
        """Out of fold, by row: a number, or the positive class's probability, or one for each of several classes.

        None if the assessment was loaded, since a study holds no rows.
        """
        return self._out_of_fold and self._out_of_fold.by_row()

    @property
    def cuts(self) -> pd.DataFrame | None:
        """For two classes, what a cut on the probability gives on held-out rows; None for other targets."""
        if (checks := self.record.checks) is None or checks.cuts is None:
            return None
        return pd.DataFrame(checks.cuts, columns=["cut", "precision", "recall", "flagged"])

    @property
    def calibration(self) -> pd.DataFrame | None:
        """Held-out rows in up to ten bins, by their prediction: the mean `predicted` and `observed`."""
        checks = self.record.checks
        return checks and pd.DataFrame(checks.calibration, columns=["predicted", "observed"])

    def __getstate__(self) -> dict[str, Any]:
        """Without the table."""
        return vars(self) | {"_out_of_fold": None, "predictions": self.predictions}

    @property
    def metrics(self) -> pd.Series:
        return self.comparison["selected"]

    @property
    def confusion(self) -> pd.DataFrame | None:
        """Held-out rows by true and predicted class, as a mean over repeats; None for regression."""
        counts = pooled_confusion([fold.sheet for fold in self._held_out("selected")])
        if counts is None:
            return None
        classes, repeats = self.record.settings.classes, self.record.settings.repeats
        counts = counts if repeats == 1 else counts / repeats
        return pd.DataFrame(counts, pd.Index(classes, name="true"), pd.Index(classes, name="predicted"))

    @property
    def life_table(self) -> pd.DataFrame | None:
        """Of the held-out rows, by `group` of the predicted risk and `time`; None for targets other than survival.

        It gives the rows `at_risk`, the share that is `event_free`, and the `incidence` from `low` to `high`.
        """
        sheets = [fold.sheet for fold in self._held_out("selected")]
        return self._kind.pooled_curves(sheets, self.record.settings.repeats)

    @property
    def has_competing_events(self) -> bool:
        return len(self._held_out("selected")[0].sheet.get("life_table", [()])[0]) > 2

    @property
    def survival_curves(self) -> pd.DataFrame | None:
        """Kaplan-Meier curves of the held-out rows, by third of the predicted risk; None for other targets."""
        if (table := self.life_table) is None:
            return None
        curves = table.pivot(index="time", columns="group", values="event_free")
        return curves[table["group"].unique()].rename_axis(columns=None)

    def summary(self) -> str:
        """The result in plain sentences."""
        score = f"On rows that selection never saw, {self.metric} is {number(self.score)}{self.interval_in_words()}"
        others = [f"{number(value)} with {name}" for value, name in self.yardsticks() if not np.isnan(value)]
        sentences = [
            self._verdict(),
            self.added_value(),
            score + (f", against {in_words(others)}." if others else "."),
        ]
        sentences += [self.calibration_in_words(), self.caveat(), self.chance_in_words()]
        sentences += [self.subgroups_in_words(), self.learning_in_words()]
        if not np.isnan(self.score_optimistic):
            sentences.append(
                f"In those folds the search itself claimed {number(self.score_optimistic)}: do not quote that."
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

    def caveat(self) -> str:
        """Where the score is not quite that of the search's answer."""
        settings = self.record.settings
        return IGNORED_START * settings.ignored_start + _OF_THE_PICK * settings.trials_decided

    def interval_in_words(self) -> str:
        low, high = self.score_interval
        return "" if np.isnan(low) else f" (95% interval {number(low)} to {number(high)})"

    def yardsticks(self) -> list[tuple[float, str]]:
        """The scores to read `score` against, each with its model in words."""
        lasso = f"a lasso, which keeps about {self.lasso_size:,.0f}"
        return [(self.score_all, "all columns"), (self.score_none, "none"), (self.score_lasso, lasso)]

    def calibration_in_words(self) -> str:
        if (checks := self.record.checks) is None or np.isnan(checks.slope):
            return ""
        intercept = (
            "" if np.isnan(checks.intercept) else f", and the intercept {number(checks.intercept, 2)} (0 is ideal)"
        )
        when = "" if checks.at_time is None else f" at time {checks.at_time:g}"
        return f"The calibration slope{when} is {checks.slope:.2f} (1 is ideal){intercept}."

    def added_value(self) -> str:
        """The gain over the `always` columns in a sentence; empty without them."""
        if self.gain is None or self.gain_interval is None or np.isnan(self.gain):
            return ""
        low, high = self.gain_interval
        interval = "" if np.isnan(low) else f" (95% interval {number(low, 2)} to {number(high, 2)})"
        verdict = "add to" if low > 0 else "were not shown to add to"
        return (
            f"The other columns {verdict} the {counted(len(self.always), 'required column')}: {self.metric} changes by "
            f"{signed(self.gain)}{interval} from {number(self.score - self.gain)}."
        )

    def _verdict(self) -> str:
        if self.found_signal or np.isnan(self.score_none) or np.isnan(self.score_interval[0]):
            return ""
        if any(fold.ran_out_of_time for fold in self._outcomes):
            return "No gain over a model with no columns showed before the time ran out."
        # With no filter's word to go by, the gain must at least pass its spread between folds.
        gains = self._scores["selected"] - self._scores["none"]
        votes = [fold.found_signal for fold in self._outcomes]
        is_hinted = gains.mean() > gains.std(ddof=1) if None in votes else 2 * votes.count(True) > len(votes)
        if is_hinted and gains.mean() > 0:
            return "The gain over a model with no columns is too uncertain to rely on."
        return "Nothing was found: on new rows, the selected columns do no better than a model with no columns."

    def _repr_html_(self) -> str:
        scores = {"selected columns": self.score, "all columns": self.score_all, "lasso": self.score_lasso}
        bars = pd.Series(scores | {"no columns": self.score_none}, name=f"Held-out {self.metric}")
        taken = self.frequencies[self.frequencies > 0].sort_values(ascending=False, kind="stable")
        return summary("Assessment", self.summary(), bars, taken.to_frame("share of folds that chose it"))

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Assessment: {self.summary()}>"
