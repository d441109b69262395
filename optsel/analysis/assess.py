"""Repeating a whole selection inside outer resamples."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from optsel.analysis import resamples
from optsel.analysis.assessment import Assessment
from optsel.analysis.held_out import judge_held_out
from optsel.analysis.procedures import Procedure, SearchProcedure, SelectorProcedure
from optsel.data.dataset import Dataset, prepare
from optsel.data.fingerprint import fingerprint
from optsel.data.names import positions
from optsel.data.selector import derive_seed, resolve_jobs, resolve_seed
from optsel.data.splits import describe_folds, make_folds
from optsel.search.objective import Objective
from optsel.search.pools import Pool, open_pool
from optsel.search.progress import progress
from optsel.search.ranking import correlations
from optsel.search.scoring import Scoring, task_of
from optsel.store.records import Records
from optsel.store.storage import Store, open_store
from optsel.store.studies import open_study

_SIMILAR = 0.9
_MOST_COMPARED = 5000


def assess(
    selector: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    cv: Any = 5,
    estimator: Any = None,
    scoring: Any = None,
    storage: Any = None,
    study_name: str | None = None,
    halves: int = 0,
    permuted: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Assessment:
    """Run `selector` afresh in each outer fold, and score its columns on the rows that it never saw.

    Args:
        selector: Any scikit-learn selector, fitted or not. It is left as it is.
        cv: The outer folds: a number, a splitter or a list. They keep `groups` whole and follow `time`.
        estimator, scoring: The model and metric for the held-out rows; the selector's own by default.
        storage, study_name, n_jobs, client: As for `SubsetSearch`; the selector's own by default.
        halves: Also measure stability on this many pairs of disjoint half-samples.
        permuted: Also measure stability with the target permuted.
    """

    def own(given: Any, name: str) -> Any:
        return getattr(selector, name, None) if given is None else given

    seed, model, metric = resolve_seed(random_state), own(estimator, "estimator"), own(scoring, "scoring")
    by_row = {"groups": groups, "time": time, "sample_weight": sample_weight}
    procedure: Procedure
    if hasattr(selector, "options"):
        options = selector.options()
        data = options.prepare(X, y, **by_row, outer_cv=cv)
        _require_same_structure(selector, data)
        procedure = SearchProcedure(options, own(study_name, "study_name"), data)
    else:
        task = getattr(selector, "task", task_of(metric))
        data = prepare(X, y, **by_row, cv=[cv, getattr(selector, "cv", None)], task=task, estimator=model)
        procedure = SelectorProcedure(selector, seed)
        procedure.stem = study_name or procedure.stem
    folds = make_folds(cv, data, derive_seed(seed, 0))
    balance = bool(getattr(selector, "balance", False))
    objective = Objective(model, Scoring.of(metric, data, model, folds), seed, balance, procedure.tuning)
    objective.check(data)

    name = f"{procedure.stem}/assess-{fingerprint(data, folds, procedure.identity, objective, estimator is None)[:12]}"
    store = open_store(own(storage, "storage"))
    runs = _Runs(
        procedure, store, name, resolve_jobs(own(n_jobs, "n_jobs")), own(client, "client"), model is None, verbose
    )

    def judged(pool: Pool, number: int, selection: dict[str, Any]) -> dict[str, Any]:
        train, test = folds[number]
        columns = positions(selection["columns"], data.table.names, "The selector")
        params = selection["params"] if estimator is None else {}
        on_worker = replace(objective, single_thread=not pool.is_local)
        held_out = pool.run(judge_held_out, on_worker, columns, params, folds[number])
        claim = {} if selection["metric"] == objective.scoring.name else {"optimistic": np.nan}
        return selection | held_out | claim | {"n_train": len(train), "n_test": len(test)}

    with store.guarded():
        outer = runs.run("outer", data, [train for train, _ in folds], judged)
        record = {
            "settings": {
                "task": data.task,
                "classes": None if data.classes is None else list(map(str, data.classes)),
                "metric": objective.scoring.name,
                "top_score": objective.scoring.top,
                "folds": describe_folds(cv, data, len(folds)),
                "budget": procedure.budget,
                "own_model": estimator is None and scoring is None,
            },
            "columns": data.table.names,
            "outer": outer,
            "overlap": resamples.overlap([train for train, _ in folds]),
            "similar": _similar_pairs(data, outer, seed),
            "halves": runs.run(
                "half", data, [h for i in range(halves) for h in resamples.halves(data, derive_seed(seed, 1, i))]
            ),
            "permuted": _under_permutation(runs, data, cv, derive_seed(seed, 2)) if permuted else [],
        }
        stored = Records(open_study(store, name))
        stored.put("assessment", record)
        return Assessment(name, stored.get("assessment"))


@dataclass(frozen=True)
class _Runs:
    """Each resample is a study that ends in an outcome, so an assessment resumes where it stopped."""

    procedure: Procedure
    store: Store
    name: str
    n_jobs: int
    client: Any
    releases_gil: bool
    verbose: bool

    def run(
        self, kind: str, data: Dataset, samples: list[np.ndarray], finish: Callable[..., dict[str, Any]] | None = None
    ) -> list[dict[str, Any]]:
        if not samples:
            return []
        stop = threading.Event()
        with (
            open_pool(data, self.n_jobs, self.client, self.releases_gil) as pool,
            progress(f"Assess ({kind})", len(samples), self.verbose) as bar,
        ):
            ways = min(len(samples), pool.slots())
            share = replace(pool.share((self.n_jobs if self.client is None else pool.slots()) // ways), stop=stop)

            def outcome(number: int) -> dict[str, Any]:
                name = f"{self.name}/{kind}-{number + 1}"
                stored = Records(open_study(self.store, name)).get("outcome")
                budget = self.procedure.budget
                if stored is None or stored["budget"] != budget or (budget or {}).get("timeout"):
                    try:
                        stored = self.procedure.select(share, samples[number], self.store, name) | {"budget": budget}
                    except ValueError as error:
                        where = f"{kind} resample {number + 1}, of {len(samples[number]):,} rows"
                        raise ValueError(f"The selector failed on {where}: {error}") from error
                    stored = stored if finish is None else finish(share, number, stored)
                    Records(open_study(self.store, name)).put("outcome", stored)
                bar.advance()
                return dict(stored)

            if ways == 1:
                return [outcome(number) for number in range(len(samples))]
            with ThreadPoolExecutor(ways) as threads:
                futures = [threads.submit(outcome, number) for number in range(len(samples))]
                try:
                    for future in as_completed(futures):
                        future.result()
                finally:
                    stop.set()  # After Ctrl-C or an error, the other resamples end at their next fit.
            return [future.result() for future in futures]


def _require_same_structure(search: Any, data: Dataset) -> None:
    fitted = search.landscape_.settings if hasattr(search, "landscape_") else {}
    for name, had, has in (
        ("groups", fitted.get("n_groups"), data.groups),
        ("time", fitted.get("has_time"), data.time),
    ):
        if had and has is None:
            raise ValueError(
                f"The search was fitted with {name}=. Pass it to assess too, or the score would be too high."
            )


def _under_permutation(runs: _Runs, data: Dataset, cv: Any, seed: int) -> list[dict[str, Any]]:
    permuted = resamples.with_permuted_target(data, seed)
    return runs.run("permuted", permuted, [train for train, _ in make_folds(cv, permuted, seed)])


def _similar_pairs(data: Dataset, outcomes: list[dict[str, Any]], seed: int) -> list[tuple[int, int, float]]:
    names = {name for outcome in outcomes for name in outcome["columns"]}
    columns = sorted(positions(names, data.table.names, "The selector"))[:_MOST_COMPARED]
    if not columns:
        return []
    closeness = np.triu(correlations(data, np.arange(data.n_rows), columns, seed))
    return [(columns[i], columns[j], float(min(closeness[i, j], 1))) for i, j in np.argwhere(closeness >= _SIMILAR)]
