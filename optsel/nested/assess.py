"""Repeating a whole selection inside outer resamples."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from optsel.analysis import resamples
from optsel.analysis.assessment import IGNORED_START, Assessment
from optsel.analysis.held_out import Answers, Base, answer, judged_fold, similar_pairs
from optsel.analysis.out_of_fold import OutOfFold
from optsel.analysis.subgroups import by_subgroup, subgroup_labels
from optsel.data.dataset import Dataset
from optsel.data.fingerprint import fingerprint
from optsel.data.large.scanned import on_drawn_rows, opened
from optsel.data.names import positions
from optsel.data.seeds import derive_seed, resolve_seed
from optsel.data.splits import Fold, describe_folds, make_folds
from optsel.data.structure import Structure
from optsel.models import learner_for
from optsel.models.objective import Objective, Outage, persistently
from optsel.models.scoring import Scoring
from optsel.nested.learning import SHARES, fewer_rows
from optsel.nested.mechanisms import mechanisms, typical
from optsel.nested.permutations import check_permutations
from optsel.nested.procedures import Procedure, SearchProcedure, SelectorProcedure
from optsel.nested.runs import Runs
from optsel.parallel.pools import Pool, open_pool, resolve_jobs
from optsel.parallel.threads import one_blas_thread
from optsel.search.selector import SubsetSearch
from optsel.search.staleness import first_current, have_changed
from optsel.store.records import ASSESSMENT, OUTCOME, Records, as_json
from optsel.store.schema import AssessmentSettings, HeldOut, Outcome, Resamples
from optsel.store.storage import open_store
from optsel.store.studies import assessment_name, existing_study, open_study
from optsel.structure.finding import announce, examine

_METHOD = 3  # Raised when outcomes gain a field, so that stored ones that lack it are not taken up.
_FOLDS = 5


def assess(
    selector: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    cv: Any = "auto",
    estimator: Any = None,
    scoring: Any = None,
    storage: Any = None,
    study_name: str | None = None,
    halves: int = 0,
    permuted: bool = False,
    permutations: int = 0,
    by: Any = None,
    learning_curve: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Assessment:
    """Run `selector` afresh in each outer fold, and score its columns on the rows that it never saw.

    Args:
        selector: Any scikit-learn selector, fitted or not. It is left as it is.
        groups, time: As for `SubsetSearch.fit`: looked for in the table, unless given or False.
        cv: The outer folds: a number, a splitter or a list. They keep `groups` whole and follow `time`.
            By default there are five, and a small table gets up to three such passes.
        estimator, scoring: The model and metric for the held-out rows; the selector's own by default.
        storage, study_name, n_jobs, client: As for `SubsetSearch`; the selector's own by default.
        halves: Also measure stability on this many pairs of disjoint half-samples.
        permuted: Also measure stability with the target permuted.
        permutations: Give `p_value`, from up to this many shuffles of the target. With 99, it can be as low as 0.01.
        by: A value for each row, such as its site, or the name of a column of X. It gives `subgroups`.
        learning_curve: Also select on a quarter, a half and three quarters of each fold's training rows.
    """

    def own(given: Any, name: str) -> Any:
        return getattr(selector, name, None) if given is None else given

    seed, model, metric = resolve_seed(random_state), own(estimator, "estimator"), own(scoring, "scoring")
    repeats_if_small, cv = (True, _FOLDS) if isinstance(cv, str) and cv == "auto" else (False, cv)
    by_row = {"groups": groups, "time": time, "sample_weight": sample_weight, "exposure": exposure}
    check_permutations(permutations)
    by = on_drawn_rows(X, by, "by")
    X, y, by_row = opened(X, y, by_row)
    procedure: Procedure
    if isinstance(selector, SubsetSearch):
        options = selector.options()
        data = options.prepare(X, y, **by_row, outer_cv=cv)
        _require_same_structure(selector, data)
        procedure = SearchProcedure(options, own(study_name, "study_name"), data)
    else:
        hints = {"task": getattr(selector, "task", "auto"), "metric": metric, "estimator": model}
        data = examine(X, y, **by_row, **hints, cvs=[cv, getattr(selector, "cv", None)])
        procedure = SelectorProcedure(selector, study_name, seed)
    announce(data)
    labels = None if by is None else subgroup_labels(by, X, data)
    if ignores_start := getattr(selector, "start_from", None) is not None:
        warnings.warn(IGNORED_START, stacklevel=2)
    passes = resamples.passes(cv, data, seed, repeats_if_small)
    folds = [fold for one in passes for fold in one]
    is_tuned = estimator is None and bool(procedure.tuning.distributions)
    learner = replace(learner_for(model, is_tuned), seed=seed, balance=bool(getattr(selector, "balance", False)))
    learner = learner.suited(data.target, len(folds[0][0]))
    learner.check(data)
    objective = Objective(learner, Scoring.of(metric, data, learner, folds), procedure.tuning)

    names = data.table.names
    always = positions(procedure.always, names, "always")
    store, workers = open_store(own(storage, "storage")), resolve_jobs(own(n_jobs, "n_jobs"))

    def as_fitted(pool: Pool, outcome: Outcome | None = None) -> Objective:
        fitted = learner.as_stored(outcome.families, slope=outcome.slope) if outcome and outcome.families else learner
        return replace(objective, learner=replace(fitted, single_thread=not pool.is_local))

    def task(pool: Pool, number: int, outcome: Outcome) -> tuple[Any, ...]:
        columns, params = positions(outcome.columns, names, "The selector"), outcome.params if estimator is None else {}
        return as_fitted(pool, outcome), columns, params, folds[number]

    def remade(number: int) -> Answers:
        with one_blas_thread():
            return answer(data, *task(Pool(data), number, outer[number]))

    out_of_fold = OutOfFold(data, [test for _, test in folds], remade)

    def judged(pool: Pool, number: int, outcome: Outcome) -> Outcome:
        base = (as_fitted(pool), always) if always else None
        held_out, out_of_fold.known[number] = pool.run(_judge, *task(pool, number, outcome), base)
        claim = outcome.optimistic if outcome.metric == objective.scoring.name else np.nan
        return replace(outcome, optimistic=claim, **held_out)

    def is_stale(name: str) -> bool:
        with store.guarded():
            study = existing_study(store, f"{name}/outer-1")
            outcome = None if study is None else Records(study).get(OUTCOME)
        if outcome is None or not objective.runs_users_code:
            return False
        return have_changed(outcome.held_out_scores, lambda: judged(Pool(data), 0, outcome).held_out_scores)

    stem = procedure.stem(store, Pool(data))
    name = assessment_name(stem, fingerprint(data, folds, procedure.identity, objective, estimator is None, _METHOD))
    name = first_current(name, is_stale)
    out_of_fold.known.clear()
    runs = Runs(procedure, store, name, workers, own(client, "client"), learner.IS_BUILT_IN, verbose)
    trained = [train for train, _ in folds]
    outer = runs.run("outer", data, trained, judged)

    with store.guarded():
        earlier = Records(open_study(store, name)).get(ASSESSMENT)
    if earlier is not None and as_json(earlier.outer) != as_json(outer):
        earlier = None

    def merged() -> list[list[str]]:
        selections = [positions(outcome.columns, names, "The selector") for outcome in outer]
        at = typical(selections)
        with open_pool(data, workers, runs.client, learner.IS_BUILT_IN) as pool:
            params = outer[at].params if estimator is None else {}
            found = mechanisms(pool, as_fitted(pool, outer[at]), params, passes[0], selections[at], selections)
        return [[names[column] for column in mechanism] for mechanism in found]

    def on_fewer_rows(share: float) -> list[Outcome]:
        parts = [(fewer_rows(data, train, share, seed), test) for train, test in passes[0]]

        def scored(pool: Pool, number: int, outcome: Outcome) -> Outcome:
            return replace(outcome, **pool.run(_score, *task(pool, number, outcome)[:-1], parts[number]))

        try:
            return runs.run(f"rows-{100 * share:.0f}", data, [train for train, _ in parts], scored)
        except Outage:
            raise
        except ValueError as error:
            warnings.warn(f"The learning curve has no point at {share:.0%} of the rows. {error}", stacklevel=3)
            return []

    learning = [outcome for share in SHARES if learning_curve for outcome in on_fewer_rows(share)]
    p_value, n_permutations = runs.against_chance(data, objective, permutations) if permutations else (None, None)
    half_samples = [half for pair in range(halves) for half in resamples.halves(data, derive_seed(seed, 1, pair))]
    record = Resamples(
        settings=AssessmentSettings(
            task=data.target.task,
            classes=data.target.class_names,
            metric=objective.scoring.name,
            top_score=objective.scoring.top,
            folds=describe_folds(cv, data, len(passes[0])),
            budget=procedure.budget,
            own_model=estimator is None and scoring is None,
            repeats=len(passes),
            ignored_start=ignores_start,
            in_time=data.time is not None,
        ),
        columns=list(data.table.names),
        outer=outer,
        overlap=resamples.overlap(trained),
        similar=similar_pairs(data, outer, seed),
        halves=runs.run("half", data, half_samples),
        permuted=_under_permutation(runs, data, cv, derive_seed(seed, 2)) if permuted else [],
        always=[names[column] for column in always],
        mechanisms=earlier.mechanisms if earlier else merged(),
        checks=earlier.checks if earlier else out_of_fold.checks(),
        n_units=resamples.n_independent(data),
        p_value=p_value,
        n_permutations=n_permutations,
        subgroups=None if labels is None else by_subgroup(out_of_fold, objective.scoring, labels),
        learning=learning or None,
    )
    with store.guarded():
        stored = Records(open_study(store, name))
        stored.put(ASSESSMENT, record)
    return Assessment(name, stored[ASSESSMENT], out_of_fold)


def _judge(
    data: Dataset, objective: Objective, columns: list[int], params: dict[str, Any], fold: Fold, base: Base | None
) -> tuple[dict[str, Any], Answers]:
    own = persistently(lambda: objective.final_predictions(data, columns, params, fold))
    has_yardsticks = not data.table.is_lazy  # They would need all of the table at once.
    fields = judged_fold(data, objective, own, columns, params, fold, base, has_yardsticks)
    return fields, Answers.on_fold(own, data, columns, fold)


def _score(
    data: Dataset, objective: Objective, columns: list[int], params: dict[str, Any], fold: Fold
) -> dict[str, Any]:
    own = persistently(lambda: objective.final_predictions(data, columns, params, fold))
    return {"selected": HeldOut(objective.scoring(own, data, fold[1]), {}), "n_train": len(fold[0])}


def _require_same_structure(search: SubsetSearch, data: Dataset) -> None:
    fitted = search.landscape_.search if hasattr(search, "landscape_") else None
    if fitted is None:
        return
    found, given = search.structure_ or Structure(), data.as_declared()
    declared = (fitted.n_groups and not found.n_groups, fitted.has_time and found.time is None)
    for name, had, has in zip(("groups", "time"), declared, (given.groups, given.time)):
        if had and has is None:
            raise ValueError(
                f"The search was fitted with {name}=. Pass it to assess too, or the score would be too high."
            )


def _under_permutation(runs: Runs, data: Dataset, cv: Any, seed: int) -> list[Outcome]:
    permuted = resamples.with_permuted_target(data, seed)
    return runs.run("permuted", permuted, [train for train, _ in make_folds(cv, permuted, seed)])
