"""Running a selector on some of the rows, whether it is optsel's search or any other."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.degenerate import unusable_columns
from optsel.data.fingerprint import fingerprint
from optsel.data.names import positions
from optsel.data.splits import Fold, as_many_as_fit, is_fixed, make_folds
from optsel.data.table import take
from optsel.models import Learner
from optsel.models.fitting import fresh, parameters_of, require_weights
from optsel.models.polars_input import reading_polars
from optsel.models.tuning import Tuning
from optsel.nested.permutations import Chooser
from optsel.parallel.pools import Pool
from optsel.parallel.threads import TimeLimit
from optsel.plugin.search_space import SearchSpace
from optsel.relevance.filter import RelevanceFilter
from optsel.search.candidates import usable_columns
from optsel.search.concluding.one_pass import run_pass
from optsel.search.curve import prefix
from optsel.search.job import run_search
from optsel.search.options import Options
from optsel.search.plan import Workplace
from optsel.search.problem import Problem
from optsel.search.ranking.order import rank_fold
from optsel.search.staleness import current_name
from optsel.store.schema import Budget, Outcome
from optsel.store.storage import Store
from optsel.store.studies import DEFAULT_NAME, study_name

_SIZES = (1, 2, 4, 8, 16)


class Procedure(Protocol):
    identity: Any
    tuning: Tuning
    always: Sequence[Any]  # The columns that every selection holds.
    budget: Budget | None  # When it changes, the outcomes are worked out again.

    def stem(self, store: Store, pool: Pool) -> str:
        """The start of the assessment's study name."""

    def select(self, pool: Pool, rows: np.ndarray, store: Store, name: str) -> Outcome:
        """Select on these rows of the pool's table."""

    def chooser(self, learner: Learner) -> Chooser:
        """For the permutation test."""


class SearchProcedure:
    always: Sequence[Any]

    def __init__(self, options: Options, name: str | None, data: Dataset) -> None:
        _refuse_fixed(options.cv, getattr(options.relevance, "cv", None))
        self._options, self.tuning = replace(options, start_from=None), options.tuning
        # Only parts of the table are searched, each with as many folds as it can give.
        self._problem = Problem.of(replace(options, cv=as_many_as_fit(options.cv, data)), data)
        self.identity, self.always = self._problem.fingerprint(), self._problem.space.names(0)
        self._name = study_name(name, self.identity)
        self.budget: Budget | None = options.budget()

    def stem(self, store: Store, pool: Pool) -> str:
        return current_name(self._problem, self._name, store, pool)

    def select(self, pool: Pool, rows: np.ndarray, store: Store, name: str) -> Outcome:
        place = Workplace(store, pool, TimeLimit(time.monotonic(), self._options.timeout))
        problem, _, landscape, _ = run_search(Problem.of(self._options, pool.data, rows), name, place, examines=False)
        chosen = landscape.chosen(self._options.select)
        columns, params = list(chosen["columns"]), chosen.get("params", {})
        outcome = Outcome(
            columns,
            params,
            float(chosen["score"]),
            landscape.metric,
            landscape.found_signal,
            self.budget,
            ran_out_of_time=landscape.ran_out_of_time or None,
        )
        if problem.curve is None:
            return outcome
        is_calibrated = problem.data.target.HAS_CLASSES and problem.objective().shares_folds
        done = run_pass(problem, params, pool, None, yardsticks=False) if is_calibrated else None
        slope = None if done is None else done.learner.calibration_slope
        return replace(outcome, families=problem.learner.stored(), slope=slope)

    def chooser(self, learner: Learner) -> Chooser:
        data, space = self._problem.data, self._problem.space
        return partial(
            _best_by_rank, space, usable_columns(space, set(unusable_columns(data.table, data.y)[0])), learner
        )


def _best_by_rank(
    space: SearchSpace, columns: list[int], learner: Learner, data: Dataset, fold: Fold
) -> list[list[int]]:
    """Several sizes stand in for the choice of one, which would need all folds."""
    order = space.switches_of(rank_fold(data, fold, columns, space.always, learner)[1])
    return [prefix(space, order, size) for size in sorted({min(size, len(order)) for size in _SIZES})]


class SelectorProcedure:
    budget: Budget | None = None
    tuning = Tuning()

    def __init__(self, selector: Any, name: str | None, seed: int) -> None:
        if not hasattr(selector, "get_support"):
            raise ValueError(f"assess needs a scikit-learn selector, but {type(selector).__name__} has no get_support.")
        _refuse_fixed(getattr(selector, "cv", None))
        self._selector, self._seed = fresh(selector), seed
        self.always = selector.given if isinstance(selector, RelevanceFilter) else ()
        self.identity, self._name = fingerprint(self._selector), name or DEFAULT_NAME

    def stem(self, store: Store, pool: Pool) -> str:
        return self._name

    def select(self, pool: Pool, rows: np.ndarray, store: Store, name: str) -> Outcome:
        return Outcome(pool.run(_fit_selector, self._selector, rows, self._seed), {})

    def chooser(self, learner: Learner) -> Chooser:
        return partial(_chosen_by, self._selector, self._seed)


def _chosen_by(selector: Any, seed: int, data: Dataset, fold: Fold) -> list[list[int]]:
    return [positions(_fit_selector(data, selector, fold[0], seed), data.table.names, "The selector")]


def _fit_selector(whole: Dataset, selector: Any, rows: np.ndarray, seed: int) -> list[str]:
    data, selector = whole.rows(rows), reading_polars(fresh(selector))
    if isinstance(selector, RelevanceFilter):  # It must not judge the structure anew from a part of the rows.
        report = selector.judge(data).report
        return report.index[report["status"].isin(["confirmed", "given"])].tolist()
    given = {"groups": data.groups, "time": data.time}
    is_dependent = data.groups is not None or data.time is not None
    if is_dependent and hasattr(selector, "cv"):
        # The one way that every wrapper accepts groups and time: as ready-made folds.
        selector.set_params(cv=make_folds(selector.cv or 5, data, seed))
    passed = {
        name: values for name, values in given.items() if values is not None and name in parameters_of(selector.fit)
    }
    if data.weight is not None:
        require_weights(selector)
        passed["sample_weight"] = data.weight
    selector.fit(take(data.table.source), data.target.labels, **passed)
    return [data.table.names[position] for position in np.flatnonzero(selector.get_support())]


def _refuse_fixed(*cvs: Any) -> None:
    if any(cv is not None and is_fixed(cv) for cv in cvs):
        raise ValueError(
            "The selector's cv names fixed rows, which do not fit inside an outer fold. "
            "Give the selector a number of folds or a splitter, and pass the fixed folds as assess(cv=...)."
        )
