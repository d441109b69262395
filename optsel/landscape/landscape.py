"""Every subset that a study explored, and what follows from them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np
import pandas as pd
from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from optsel.data.names import counted, listed
from optsel.data.structure import Structure
from optsel.landscape.leaderboard import Leaderboard
from optsel.landscape.objectives import score_objective
from optsel.landscape.roles import Examined, column_roles
from optsel.models.families.blend import Stack
from optsel.models.scoring import top_score
from optsel.notebook import summary
from optsel.plugin.equivalence import Anchor, Rule
from optsel.plugin.history import History
from optsel.relevance.verdicts import Verdicts
from optsel.store import records
from optsel.store.records import Records, Snapshot
from optsel.store.schema import Description, Resamples
from optsel.store.storage import open_store
from optsel.store.studies import find_search
from optsel.store.trial_attrs import error_of

OUT_OF_TIME = (
    "The time ran out before the filter could tell whether any column matters. Run again with a longer timeout."
)
_CONFOUNDED = 0.8  # The share of the outcome past which a study needs five times the rows for the same power.
WIDENED = "Some chosen columns did not pass the filter. They are kept because together they raise the held-out score."
_TOO_FEW_TO_FLATTER = 3  # Switches.
_CHANCE, _NEARLY_ALL = {"roc_auc": 0.5, "roc_auc_ovr": 0.5, "concordance": 0.5, "r2": 0.0}, 0.9


class Landscape:
    """A snapshot of a `SubsetSearch` study, or of your own study on a `FeatureSpace`. It needs neither X nor y.

    Scores here come from the rows that guided the search, so they are optimistic; `assess` gives one to quote.

    Attributes:
        objective: Which of the study's objectives is the score. By default, the first that is no column count.
        search: The task, metric, folds and so on of a `SubsetSearch`; None for your own study.
        structure: What was found in the rows, or None.
        verdicts: The filter's result, or None.
        found_signal: Whether anything was found to predict the target. None for your own study, or if the time
            ran out before the filter could tell.
        leaks: Columns that alone predict the target almost perfectly, with their scores.
    """

    def __init__(
        self, study: Study | Snapshot, tolerance: float | str | None = None, *, objective: int | str | None = None
    ) -> None:
        self._snapshot, self._own_tolerance = Snapshot.of(study), tolerance
        stored = Records(self._snapshot)
        self._history = History(self._snapshot).sync(self._snapshot)
        if self._history.space is None:
            raise ValueError(f"Study {study.study_name!r} has no FeatureSpace in it.")
        self.objective = score_objective(self._history, self._snapshot.metric_names, objective)
        if self.objective:
            self._history = History(self._snapshot, first=self.objective).sync(self._snapshot)
        assert self._history.space is not None
        self._space, self._sign = self._history.space, self._history.signs[0]
        self.study_name = study.study_name
        self.search = search = stored.get(records.SETTINGS)
        self.metric: str = (
            search.metric
            if search
            else (self._snapshot.metric_names or ["value"] * (self.objective + 1))[self.objective]
        )
        self.verdicts = Verdicts.of(stored[records.RELEVANCE]) if records.RELEVANCE in stored else None
        found = stored.get(records.STRUCTURE)
        self.structure = None if found is None else Structure(**found.stored())
        self.found_signal = stored.get(records.FOUND_SIGNAL)
        self.leaks = stored.get(records.LEAKS) or {}
        self.select = stored[records.BUDGET].select if records.BUDGET in stored else "smallest"
        self.curve = stored.get(records.CURVE)
        rule = Rule()
        if search is not None:
            top = None if search.scale is None else top_score(search.metric)
            rule = Rule(search.tolerance, search.scale, top).anchored(self.curve, self._space)
        self._rule = rule if tolerance is None else replace(rule, tolerance=tolerance)
        self.known_subjects = stored.get(records.KNOWN_SUBJECTS)
        self._rescored, self._n_searched, self._chosen = {}, None, None
        # Format 1 does not say whether later trials came of a longer search, which its finalists would shut out.
        finalists = stored.get(records.FINALISTS)
        if finalists and (finalists.searched is not None or finalists.of_trials == len(self._history.trials)):
            self._chosen = finalists.chosen if tolerance is None else None
            self._n_searched = finalists.of_trials
            self._rescored = {number: stored[records.rescored(number)] for number in finalists.trials}

    def __reduce__(self) -> tuple[Any, tuple[Snapshot, float | str | None]]:
        rebuild = partial(type(self), objective=self.objective) if self.objective else type(self)
        return rebuild, (self._snapshot, self._own_tolerance)

    @classmethod
    def load(
        cls,
        storage: Any,
        study_name: str | None = None,
        *,
        tolerance: float | str | None = None,
        objective: int | str | None = None,
    ) -> Landscape:
        """`study_name` is the name that you gave, or `study_name_`; leave it out if the storage holds one search."""
        store = open_store(storage, create=False)
        with store.guarded():
            return cls(find_search(store, study_name), tolerance, objective=objective)

    def __repr__(self) -> str:
        return f"<Landscape of {self.study_name!r}: {len(self._history.trials)} trials>"

    def _repr_html_(self) -> str:
        if not self.has_result:
            return summary("Landscape", "No trial has finished yet.", pd.Series())
        front = self.front()
        bars = front["score"].set_axis([counted(size, "column") for size in front["size"]])
        sentence = f"{counted(len(self._history.trials), 'trial')}. {self.headline()}"
        return summary("Landscape", sentence, bars.rename(f"Best {self.metric} in the search (optimistic)"))

    @cached_property
    def _leaderboard(self) -> Leaderboard:
        if not self.has_result:
            which = "trial" if self._history.feasible.all() else "feasible trial"
            raise ValueError(f"No {which} of study {self.study_name!r} has finished yet.")
        return Leaderboard(self._history, self._rule, self._rescored, self._n_searched, self._chosen)

    @property
    def settings(self) -> dict[str, Any]:
        """`search` as a dictionary; empty for your own study."""
        return self.search.stored() if self.search else {}

    @property
    def fdr(self) -> float | None:
        return self.search.fdr if self.search else None

    @property
    def has_result(self) -> bool:
        return bool(self._history.complete.any())

    @property
    def columns(self) -> list[str]:
        return self._space.columns

    @property
    def higher_is_better(self) -> bool:
        return bool(self._sign > 0)

    @property
    def relevance(self) -> pd.DataFrame | None:
        """The filter's report, if there was a filter."""
        return None if self.verdicts is None else self.verdicts.report

    @property
    def tolerance(self) -> float:
        """How much worse than the best still counts as good, in the metric's units."""
        return self._leaderboard.comparison.tolerance

    @property
    def families(self) -> list[str]:
        """Those of the final model or, until that is fitted, of the trials; empty for the user's own estimator."""
        return (self.description and self.description.families) or (self.curve.families if self.curve else [])

    @property
    def model(self) -> str | None:
        """The `families`, or the name of the user's estimator."""
        if self.families:
            return " + ".join(self.families)
        if self.search is None:
            return None
        return "trees" if self.search.estimator == Stack.name else self.search.estimator

    @property
    def is_pick(self) -> bool:
        """Whether the chosen subset is the one that the curve picked, and no trial replaced it."""
        if self.curve is None or not self.curve.sets_size:
            return False
        return self.chosen("smallest")["columns"] == tuple(self.columns[j] for j in self.curve.seeds[0])

    @property
    def order(self) -> list[str]:
        """Every column, the most useful first; empty for your own study."""
        prior = Records(self._snapshot).get(records.PRIOR)
        if prior is None or prior.order is not None:
            return [] if prior is None else [self.columns[j] for j in prior.order or ()]
        always = [self.columns[j] for j in self._space.always]
        return list(
            dict.fromkeys([*always, *sorted(prior.weights, key=lambda name: -prior.weights[name]), *self.columns])
        )

    @cached_property
    def held_out(self) -> Resamples | None:
        """The assessment from the search's own folds, if it is of what the search was last asked to select."""
        found = Records(self._snapshot).get(records.ASSESSMENT)
        return found if found and found.settings.budget and found.settings.budget.select == self.select else None

    def expected_score(self, select: str | int | None = None) -> float:
        """What to expect of `chosen(select)` on new rows; NaN if the selection was not cross-validated.

        It is the held-out score. For another subset, that is lowered by as much as it scores below the chosen one.
        """
        history, leaderboard, row = self._history, self._leaderboard, int(self.chosen(select).name)
        if self.held_out is not None:
            held_out = float(np.mean([fold.selected.score for fold in self.held_out.outer if fold.selected]))
            return held_out + min(
                0.0, float(leaderboard.estimates[row] - leaderboard.estimates[int(self.chosen().name)])
            )
        if self.curve is None:
            is_tiny = self.search is not None and len(self._space) <= _TOO_FEW_TO_FLATTER and bool(self.found_signal)
            return float(leaderboard.values[row]) if is_tiny else np.nan
        anchor = Anchor.of(self.curve, self._space)
        if (luck := history.luck(anchor, leaderboard.values, leaderboard.scores)) is None:
            return np.nan
        picks = history.complete & (history.distances(anchor.mask) == 0)
        lead = leaderboard.estimates[row] - leaderboard.estimates[picks].max()
        return float(self.curve.expected + min(lead, 0) + max(lead - luck[row], 0))

    @property
    def ran_out_of_time(self) -> bool:
        """Before the filter could tell whether any column matters."""
        return self.found_signal is None and self.verdicts is not None and not self.verdicts.complete

    def confounding(self, show: Callable[[str], str] = str) -> str:
        """A sentence, if what was adjusted for leaves little of the outcome."""
        if self.search is None or (share := self.search.confounded) is None or share < _CONFOUNDED:
            return ""
        return (
            f"The outcome cannot be told apart from {listed(list(map(show, self.search.adjusted_for or ())))}, which "
            f"alone explains {share:.0%} of it. A true marker would be adjusted away too, so this table cannot show "
            "one: it takes rows of differing outcomes within each batch."
        )

    def remarks(self, show: Callable[[str], str] = str) -> list[str]:
        """What a reader must know about the chosen columns before using them. `show` formats a column's name."""
        chosen, report = list(self.chosen()["columns"]), self.relevance
        found = list(filter(None, [OUT_OF_TIME * self.ran_out_of_time, self.confounding(show)]))
        is_fixed = len(chosen) <= len(self._space.always)
        if report is not None and self.found_signal and not is_fixed and "confirmed" not in set(report.status[chosen]):
            found.append("The filter confirmed none of the chosen columns: they are tentative at most.")
        if self.known_subjects is not None:
            found.append(self.known_subjects.describe(show if show is not str else repr))
        if carrier := self._carrier():
            column, alone, whole = carrier
            found.append(
                f"{show(column)} carries nearly all of the score: alone it scores {alone:.3g}, against "
                f"{whole:.3g} with more columns. Make sure that it is known at the time of a prediction."
            )
        return found

    @cached_property
    def description(self) -> Description | None:
        """Effects and coefficients of the final model, if it was fitted on the subset that is chosen now."""
        found = Records(self._snapshot).get(records.DESCRIPTION)
        return found if found and self.has_result and found.trial == self.chosen()["trial"] else None

    def headline(self) -> str:
        """The choice in one line, for whoever meets the study without a report."""
        chosen = self.chosen()
        choice = f"trial {chosen['trial']}, with {counted(chosen['size'], 'column')}: {listed(chosen['columns'], 20)}"
        if self.found_signal is False:
            return f"NO SIGNAL WAS FOUND, so the scores may all be chance. The search still returned {choice}."
        return f"Chose {choice}. A trial with a better value can owe it to luck, or need more columns."

    def _carrier(self) -> tuple[str, float, float] | None:
        """The first-ranked column, if the others add little to what it gains over chance; and both scores."""
        scores = {} if self.curve is None else {int(size): score for size, score in self.curve.scores}
        chance, ranked = _CHANCE.get(self.metric), Records(self._snapshot).get(records.PRIOR)
        if chance is None or ranked is None or 1 not in scores or self._space.always or not self.found_signal:
            return None
        column, whole = max(ranked.weights, key=ranked.weights.__getitem__), max(scores.values())
        is_carrier = scores[1] - chance > _NEARLY_ALL * (whole - chance) > 0 and column not in self.leaks
        return (column, scores[1], whole) if is_carrier else None

    def subsets(self) -> pd.DataFrame:
        """One row for each evaluation, by trial number, with its fold scores and its verdict against the best.

        `score` is the trial's value, and `rescored` a finalist's mean with the new splits included. `gap` is how
        far it falls behind the best on the folds that both ran.
        """
        subsets = self._subsets.copy()
        if self.has_result and self._chosen is not None and self._examined is not None:
            subsets["verdict"] = self._examined.verdicts(
                subsets["verdict"], self._history.masks, self._alternatives(True)
            )
        return subsets

    @cached_property
    def _subsets(self) -> pd.DataFrame:
        history, sign = self._history, self._sign
        table = pd.DataFrame(
            {
                "trial": [trial.number for trial in history.trials],
                "columns": pd.Series([tuple(self._space.names(mask)) for mask in history.masks], dtype=object),
                "size": history.sizes.astype(int),
                **({} if self._space.costs is None else {"cost": history.costs}),
                "state": list(map(_state, history.trials, history.feasible)),
                "score": sign * history.measured[:, 0],
            }
        )
        if self.has_result:
            leaderboard, comparison = self._leaderboard, self._leaderboard.comparison
            has_spread = np.isfinite(leaderboard.scores).sum(axis=1) > 1
            table["score_se"] = np.where(has_spread & history.complete, leaderboard.errors, np.nan)
            table["rescored"] = np.where(leaderboard.is_finalist, sign * leaderboard.values, np.nan)
            table["gap"], table["gap_se"] = comparison.gap, np.where(has_spread, comparison.error, np.nan)
            cases = [np.isnan(comparison.gap), leaderboard.as_good, comparison.worse]
            table["verdict"] = np.select(cases, ["no score", "as good", "worse"], "undecided")
        if history.has_other_params:
            table["params"] = [self._space.hyperparameters(trial.params) for trial in history.trials]
        folds = pd.DataFrame(
            {f"fold_{step}": sign * history.scores[:, at] for step, at in sorted(history.steps.items())}
        )
        return pd.concat([table, folds], axis=1).sort_values("trial")

    def front(self) -> pd.DataFrame:
        """The best subset at each size or cost, and the chosen one. `pareto` marks those that beat all smaller ones."""
        by = "size" if self._space.costs is None else "cost"
        done = self.subsets().query("state == 'complete'")
        merit = self._sign * done["score"]
        best, chosen = merit.groupby(done[by]).idxmax().tolist(), self.chosen().name if self.has_result else None
        front = done.loc[best if chosen in (*best, None) else [*best, chosen]].sort_values(by, kind="stable")
        merit = merit[front.index]
        return front.assign(pareto=merit > merit.cummax().shift(fill_value=-np.inf)).reset_index(drop=True)

    def chosen(self, select: str | int | None = None) -> pd.Series:
        """A row of `subsets()`: the "smallest" as good as the best, the "best", or the best within a size.

        By default, what the search itself was last asked to select.
        """
        select = self.select if select is None else select
        leaderboard = self._leaderboard
        if select in ("smallest", "best"):
            return self._subsets.loc[leaderboard.choice if select == "smallest" else leaderboard.best]
        if isinstance(select, str) or not (fits := self._history.complete & (self._history.sizes <= select)).any():
            sizes = np.unique(self._history.sizes[self._history.complete]).astype(int).tolist()
            raise ValueError(f"select must be 'smallest', 'best' or a size, not {select!r}. Explored sizes: {sizes}.")
        fits = earlier if (earlier := fits & leaderboard.is_searched).any() else fits
        return self._subsets.loc[int(np.argmax(np.where(fits, leaderboard.estimates, -np.inf)))]

    def alternatives(self, *, checked: bool = True) -> list[frozenset[str]]:
        """The chosen subset, the same with each stand-in, and other minimal subsets that are as good as the best.

        With `checked=False`, also those that might still shrink, because some single drop was never tried.
        """
        return [frozenset(self._space.names(mask)) for mask in self._alternatives(checked)]

    def _alternatives(self, checked: bool) -> list[int]:
        masks = [self._history.masks[row] for row in self._leaderboard.alternatives(checked)]
        return self._examined.alternatives(masks) if self._examined else masks

    @property
    def is_examined(self) -> bool:
        """Whether the columns of `chosen()` were examined one by one."""
        return self._examined is not None

    @cached_property
    def _examined(self) -> Examined | None:
        record, chosen = Records(self._snapshot).get(records.EXAMINATION), self.chosen()
        if record is None or (record.of_trials, record.trial) != (self._n_searched, chosen["trial"]):
            return None
        return Examined(self._history.masks[int(chosen.name)], {found.switch: found for found in record.findings})

    def failures(self, message: str = "") -> str:
        """What went wrong in failed trials, and which columns go with it; empty if none failed.

        A study keeps only an error's type, so the run that met it passes its `message`.
        """
        rows = list(zip(self._history.masks, self._history.trials))
        if not (failed := [(mask, trial) for mask, trial in rows if trial.state == TrialState.FAIL]):
            return ""
        worked = [mask for mask, trial in rows if trial.state != TrialState.FAIL]
        sentences = [f"{len(failed)} of {len(rows)} trials failed, so the choice may be a poor one."]
        never = reduce(or_, (mask for mask, _ in failed)) & ~reduce(or_, worked, 0)
        needed = reduce(and_, worked, -1) & ~reduce(and_, (mask for mask, _ in failed)) if worked else 0
        for mask, words in ((never, "No fit worked with"), (0 if never else needed, "No fit worked without")):
            if mask:
                sentences.append(f"{words} {listed(self._space.switched_names(mask))}.")
        cause = message or error_of(failed[0][1])
        return " ".join(sentences + ([f"The first failed with {cause}"] if cause else []))

    def features(self) -> pd.DataFrame:
        """By column: its role, its effect on the score, its stand-ins, and how much each recovers."""
        return self._features.copy()

    @cached_property
    def _features(self) -> pd.DataFrame:
        return column_roles(self._leaderboard, self.chosen()["columns"], self.relevance, self._examined)


def _state(trial: FrozenTrial, is_feasible: bool) -> str:
    return "infeasible" if trial.state == TrialState.COMPLETE and not is_feasible else trial.state.name.lower()
