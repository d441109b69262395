"""The scikit-learn selector that joins the filter, the search and the landscape."""

import copy
import os
import time as clock
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.validation import check_is_fitted

from optsel.analysis.assessment import Assessment
from optsel.data.large.scanned import opened
from optsel.data.names import number, positions
from optsel.data.structure import Structure
from optsel.landscape.landscape import WIDENED
from optsel.models import is_estimator
from optsel.models.fitting import fresh
from optsel.parallel.pools import address_of, open_pool, resolve_jobs
from optsel.parallel.progress import stages_bar
from optsel.parallel.threads import TimeLimit
from optsel.plugin.internals import Pickleable
from optsel.saved.frozen_model import Model
from optsel.search.concluding.final import conclude, final_model, training_facts, with_description
from optsel.search.job import run_search
from optsel.search.options import Options
from optsel.search.plan import Workplace, usual_times
from optsel.search.predictor import Predictor
from optsel.search.problem import Problem
from optsel.search.staleness import current_name
from optsel.search.trials.callbacks import Callback
from optsel.store import studies
from optsel.store.secrets import Address
from optsel.store.storage import open_store
from optsel.structure.finding import announce

# Clones share handles to the outside, and the plugins, which every fit copies for itself.
_SHARED = ("storage", "client", "sampler", "pruner", "callbacks", "start_from")


class SubsetSearch(Predictor):
    """Finds the smallest subset of columns that scores as well as the best one.

    Args:
        estimator: "linear", "trees", or any scikit-learn estimator or pipeline. By default it is chosen from the data.
        scoring: A metric's name, a scorer, or several to add up, as in "accuracy+roc_auc". ROC AUC or R² by default.
        cv: A number of folds, a splitter, or a list of (train, test) row positions.
        relevance: "auto", a false discovery rate, a `RelevanceFilter`, or None to search all columns.
        tolerance: How much worse than the best still counts as good: in score units, or of the loss, as in "1%".
        n_trials: The study's total, so that a rerun finishes the job. It includes those that examine the choice.
        timeout: Seconds for this call of `fit`, the filter and the final fit included.
        min_features, max_features, always, feature_groups, costs, max_cost: See `FeatureSpace`.
        param_distributions: Optuna distributions by parameter name, tuned in the same trials.
        sampler: Any Optuna sampler, or "exhaustive". `SubsetSampler` by default.
        pruner: Any Optuna pruner. `FoldPruner` by default.
        storage: A URL, a file path or an Optuna storage. In memory by default.
        study_name: The start of the study's name; a fingerprint of the data and settings completes it.
        n_jobs: Fits to run at once on this machine.
        random_state: The seed. With None, one is drawn and stored in the study.
        task: "classification", "regression", "count" or "survival", where the rest leaves it open.
        positive_class: The class that metrics such as F1 take as positive; the last in sorted order by default.
            For a survival target, the value that marks an event.
        balance: Train on balanced classes, and correct the probabilities back.
        max_rows: Rows for each fit of the search. "auto" samples tall tables for the built-in models only.
        select: "smallest", "best", or a number of columns. Changing it repeats no stored trial.
        client: A Dask client, or its scheduler's address, to run the fits on.
        verbose: Show the stage and the time left.
        start_from: Earlier columns, kept unless clearly beaten: names, a fitted search, or a saved model or its path.
        callbacks: Optuna callbacks, called after each trial. `study.stop()` ends the trials.
        adjust_for: Columns such as the batch. They are taken out of all others, and are never selected.

    Attributes:
        relevance_: The fitted filter, or None.
        structure_: Copies, subjects, drift in time or wild targets that were found in the rows; or None.
        found_signal_: False if nothing was found to predict y; the chosen columns are then no better than chance.
            None if the time ran out before the filter could tell.
        best_estimator_: The model, refitted on the chosen columns and all rows. It takes `transform(X)`.
        model_: That model with the names of its columns, as `optsel.load` would return it.
        assessment_: The held-out score from the search's own folds, with its interval, calibration and stability.
            None with `start_from`, or if the time ran out before the ranking.
        expected_score_: Its score.
        feature_order_: Every column's name: the chosen ones, then the others, each the most useful first.
        widened_: Whether a chosen column is one that the filter rejected.
        best_params_: The chosen trial's hyperparameters.
        tolerance_: The tolerance that was used.
        study_, study_name_, landscape_: The Optuna study, its full name, and its `Landscape`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        scoring: Any = None,
        cv: Any = 5,
        relevance: Any = "auto",
        tolerance: float | str = "auto",
        n_trials: int | str = "auto",
        timeout: float | None = None,
        min_features: int = 1,
        max_features: int | None = None,
        always: Sequence[Any] = (),
        feature_groups: Any = None,
        costs: Any = None,
        max_cost: float | None = None,
        param_distributions: Mapping[str, BaseDistribution] | None = None,
        sampler: Any = None,
        pruner: Any = None,
        storage: Any = None,
        study_name: str | None = None,
        n_jobs: int | None = 1,
        random_state: Any = 0,
        task: str = "auto",
        positive_class: Any = None,
        balance: bool = False,
        max_rows: int | str | None = "auto",
        select: int | str = "smallest",
        client: Any = None,
        verbose: bool = False,
        start_from: Any = None,
        callbacks: Sequence[Callback] | None = None,
        adjust_for: Sequence[Any] = (),
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.relevance = relevance
        self.tolerance = tolerance
        self.n_trials = n_trials
        self.timeout = timeout
        self.min_features = min_features
        self.max_features = max_features
        self.always = always
        self.feature_groups = feature_groups
        self.costs = costs
        self.max_cost = max_cost
        self.param_distributions = param_distributions
        self.sampler = sampler
        self.pruner = pruner
        self.storage = storage
        self.study_name = study_name
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.task = task
        self.positive_class = positive_class
        self.balance = balance
        self.max_rows = max_rows
        self.select = select
        self.client = client
        self.verbose = verbose
        self.start_from = start_from
        self.callbacks = callbacks
        self.adjust_for = adjust_for

    def fit(
        self, X: Any, y: Any, groups: Any = None, time: Any = None, sample_weight: Any = None, exposure: Any = None
    ) -> Self:
        """Run the search, or go on with its stored study. Folds keep `groups` whole and follow `time`.

        Where these are not given, they are looked for in the table. False says that the rows are independent.
        """
        by_row = {"groups": groups, "time": time, "sample_weight": sample_weight, "exposure": exposure}
        return self._fit(X, y, by_row, yardsticks=False)

    def fit_with_yardsticks(self, X: Any, y: Any, **by_row: Any) -> Self:
        """As `fit`, and `assessment_` also scores a model on all columns and a lasso, on the same folds."""
        return self._fit(X, y, by_row, yardsticks=True)

    def _fit(self, X: Any, y: Any, by_row: dict[str, Any], yardsticks: bool) -> Self:
        options, n_jobs = self.options(), resolve_jobs(self.n_jobs)
        limit = TimeLimit(clock.monotonic(), options.timeout)
        X, y, by_row = opened(X, y, by_row)
        data = options.prepare(X, y, **by_row)
        if options.incumbents is not None:
            options.incumbents.positions(data.table.names, warn=True)
        problem = Problem.of(options, data)
        name = studies.study_name(self.study_name, problem.fingerprint())
        store = open_store(self.storage)
        with stages_bar(usual_times(problem), self.verbose) as stages:
            with open_pool(data, n_jobs, self.client, is_built_in=problem.learner.IS_BUILT_IN) as pool:
                name = current_name(problem, name, store, pool)
                place = Workplace(store, pool, limit.rest(), stages, yardsticks and data.table.sparse_cells is None)
                problem, study, landscape, failure = run_search(problem, name, place)
                stages.begin("Held-out score")
                learner, self._assessment = conclude(problem, study, landscape, place)
            chosen = landscape.chosen(self.select)
            columns = positions(chosen["columns"], data.table.names, "The study")
            self.best_params_ = options.tuning.values(dict(chosen.get("params", {})))
            stages.begin("Final model")
            self.best_estimator_, fitted = final_model(problem, learner, columns, self.best_params_, limit)
        self._check_columns(X, reset=True)
        self.support_ = np.isin(np.arange(len(data.table.names)), columns)
        relevance, verdicts = options.filter(problem.seed, 1, problem.space.names(0)), landscape.verdicts
        self.relevance_ = relevance.adopt(X, verdicts, data.structure) if relevance and verdicts else None
        self.found_signal_ = landscape.found_signal
        self.tolerance_ = landscape.tolerance
        self.landscape_, self.study_name_ = landscape, study.study_name
        self._training = training_facts(problem, fitted, landscape, self.best_estimator_)
        self.landscape_ = with_description(self.model_, fitted, landscape, study, store)
        self._study: Study | None = study
        self._memory = store.storage if self.storage is None else None
        known = self.landscape_.known_subjects
        announce(
            data if known is None else replace(data, possible_subjects=None),
            "" if known is None else known.describe(),
            *problem.left_out,
            self.landscape_.confounding(repr),
            depth=2,
        )
        if failures := landscape.failures(failure):
            warnings.warn(failures, FitFailedWarning, stacklevel=3)
        return self

    @property
    def model_(self) -> Model:
        check_is_fitted(self, "support_")
        settings, landscape = self.landscape_.search, self.landscape_
        assert settings is not None
        positions = np.flatnonzero(self.support_).tolist()
        return Model(
            self.best_estimator_,
            [landscape.columns[position] for position in positions],
            positions,
            n_columns=len(self.support_),
            has_names=hasattr(self, "feature_names_in_"),
            task=settings.task,
            metric=settings.metric,
            family=str(landscape.model),
            is_built_in=not is_estimator(self.estimator),
            target=settings.target,
            study_name=self.study_name_,
            **getattr(self, "_training", {}),  # A selector that 0.1 pickled has none.
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as a file for `optsel.load`. It holds no training row, and runs no code when opened."""
        return self.model_.save(path)

    @property
    def expected_score_(self) -> float:
        check_is_fitted(self, "support_")
        return self.landscape_.expected_score()

    @property
    def assessment_(self) -> Assessment | None:
        check_is_fitted(self, "support_")
        return getattr(self, "_assessment", None)  # An earlier release's pickle has none.

    @property
    def feature_order_(self) -> list[str]:
        check_is_fitted(self, "support_")
        chosen = set(self.get_feature_names_out())  # A trial may have replaced the ranking's pick.
        return sorted(self.landscape_.order, key=lambda name: name not in chosen)

    @property
    def structure_(self) -> Structure | None:
        check_is_fitted(self, "support_")
        return self.landscape_.structure

    @property
    def widened_(self) -> bool:
        check_is_fitted(self, "support_")
        return self.landscape_.curve is not None and self.landscape_.curve.widened

    def options(self) -> Options:
        """The parameters that bear on the result, checked."""
        self._check_params_are_whole()
        return Options.of(self.get_params(deep=False))

    @property
    def study_(self) -> Study:
        check_is_fitted(self, "support_")
        if self._study is None:
            store = open_store(self._memory or self.storage, create=False)
            with store.guarded():
                self._study = studies.find_search(store, self.study_name_)
        return self._study

    def _findings(self) -> tuple[str, pd.Series, pd.DataFrame]:
        landscape, chosen = self.landscape_, self.landscape_.chosen()
        sentences = [
            str(self.structure_ or ""),
            "No signal was found, so these columns may be chance." if self.found_signal_ is False else "",
            f"{chosen['size']} of {len(self.support_):,} columns selected. Their {landscape.metric} of "
            f"{number(chosen['score'])} in the search is optimistic.",
            "" if np.isnan(self.expected_score_) else f"Expect about {number(self.expected_score_)} on new rows.",
            WIDENED if self.widened_ else "",
            *landscape.remarks(),
            *(f"Possible leak: {name} alone gives {score}." for name, score in landscape.leaks.items()),
        ]
        table = landscape.features().loc[self.support_, ["role", "effect", "effect_low", "effect_high", "stand_ins"]]
        table = table.assign(stand_ins=table["stand_ins"].map(", ".join)).sort_values("effect", ascending=False)
        return (
            " ".join(filter(None, sentences)),
            table["effect"].rename(f"Loss of {landscape.metric} without the column"),
            table,
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # Pipelines and notebooks print parameters by their own means, so the value itself has to hide the password.
        super().__setattr__(name, Address.guarding(value) if name == "storage" else value)

    def __sklearn_clone__(self) -> Self:
        self._check_params_are_whole()
        params = self.get_params(deep=False)
        twin = type(self)(
            **{name: value if name in _SHARED else fresh(value, safe=False) for name, value in params.items()}
        )
        for config in ("_metadata_request", "_sklearn_output_config"):
            if hasattr(self, config):
                setattr(twin, config, copy.deepcopy(getattr(self, config)))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = object.__new__(type(self))
        shared = (*_SHARED, "_study", "_memory")
        twin.__dict__.update(
            {name: value if name in shared else copy.deepcopy(value, memo) for name, value in vars(self).items()}
        )
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            {"callbacks": None, "start_from": None, "adjust_for": ()} | state
        )  # An earlier release's pickle lacks the later parameters.

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no password and no connection, so it loads where the storage is out of reach."""
        state = dict(super().__getstate__())
        if "_study" in state:
            state["_study"] = None
        if type(self.sampler).__module__.startswith("optuna"):
            state["sampler"] = Pickleable(self.sampler)
        if isinstance(self.storage, BaseStorage):
            state["storage"] = open_store(self.storage).portable_address
        if not isinstance(self.client, str | None):
            state["client"] = address_of(self.client)
        return state
