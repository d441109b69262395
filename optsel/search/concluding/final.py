"""What goes with the final model: its held-out score, its file's facts and its study's description."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from optuna import Study

from optsel.analysis.assessment import Assessment
from optsel.data.dataset import Dataset
from optsel.data.names import positions
from optsel.data.samples import final_rows
from optsel.landscape.landscape import Landscape
from optsel.models import Learner
from optsel.models.families.blend import families_of
from optsel.models.objective import persistently
from optsel.parallel.threads import TimeLimit, one_blas_thread
from optsel.saved.competing import competing_model
from optsel.saved.description import describe, versions, with_levels
from optsel.saved.distributions import distributions
from optsel.saved.frozen_model import Model
from optsel.saved.made_up_rows import made_up_rows
from optsel.search.concluding.known_subjects import known_subjects
from optsel.search.concluding.one_pass import as_record, run_pass, stored_pass
from optsel.search.incumbents import weak_columns
from optsel.search.plan import Workplace
from optsel.search.problem import Problem
from optsel.store.records import ASSESSMENT, DESCRIPTION, KNOWN_SUBJECTS, PRIOR, Records
from optsel.store.storage import Store


def conclude(
    problem: Problem, study: Study, landscape: Landscape, place: Workplace
) -> tuple[Learner, Assessment | None]:
    """The learner for the final fit, and the assessment from the search's own folds."""
    chosen, data, seconds = landscape.chosen(problem.options.select), problem.data, place.limit.seconds_until(1)
    params, columns = chosen.get("params", {}), positions(chosen["columns"], data.table.names, "The study")
    known = landscape.known_subjects or place.pool.run(known_subjects, columns, problem.scoring, problem.seed)
    with place.store.guarded():
        stored = Records(study)
        if known is not None:
            stored.put(KNOWN_SUBJECTS, known)
    if (earlier := stored_pass(problem, landscape, params, place.yardsticks)) is not None:
        return problem.learner, Assessment(study.study_name, *earlier)
    if (done := run_pass(problem, params, place.pool, seconds and seconds / 2, place.yardsticks)) is None:
        return problem.learner, None
    record, answers = as_record(done, problem, landscape)
    with place.store.guarded():
        stored.put(ASSESSMENT, record)
    learner = done.learner
    if not (landscape.is_pick and problem.options.select == "smallest"):  # Its settings were for other columns.
        learner = problem.learner.as_stored(problem.learner.stored(), slope=learner.calibration_slope)
    return learner, Assessment(study.study_name, stored[ASSESSMENT], answers)


def final_model(
    problem: Problem, learner: Learner, columns: list[int], params: dict[str, Any], limit: TimeLimit
) -> tuple[Any, Dataset]:
    """The fitted estimator, and the rows and columns that it was fitted on."""
    data, learner = problem.data, replace(learner, seconds=limit.seconds_until(1))
    rows = final_rows(data, len(columns), problem.seed, learner.seconds if learner.IS_BUILT_IN else None)
    with one_blas_thread() if learner.IS_BUILT_IN else nullcontext():
        estimator = persistently(lambda: learner.fit(data, columns, params, rows))
    return estimator, data.part(rows, columns)


def training_facts(problem: Problem, data: Dataset, landscape: Landscape, estimator: Any) -> dict[str, Any]:
    """Fields of a `Model`. `data` holds what it was fitted on."""
    positive, own, table = problem.options.positive_class, data.table, data.table.pooled()
    columns = list(range(len(table.names)))
    return {
        "classes": data.target.classes,
        "positive": None if positive is None else str(positive),
        "aim": data.target.aim,
        "constant": data.target.constant_prediction(data.weight),
        "subjects": data.structure and data.structure.subjects,
        "encoding": table.encoding,
        "distributions": distributions(table),
        "background": made_up_rows(estimator, own, problem.learner.IS_BUILT_IN),
        "weak": weak_columns(data, columns, landscape.features().query("selected")["effect"], problem.seed),
        "competing": competing_model(data, columns),
        "versions": versions(),
        **data.target.facts(),
    }


def with_description(model: Model, data: Dataset, landscape: Landscape, study: Study, store: Store) -> Landscape:
    if landscape.description is None:
        with store.guarded():
            stored = Records(study)
        weights, own = stored[PRIOR].weights, replace(data, table=data.table.pooled())
        order = sorted(model.columns, key=lambda name: -weights.get(name, np.inf))
        with one_blas_thread():
            description = describe(model, own, int(landscape.chosen()["trial"]), order)
        if model.is_built_in:
            description = replace(description, families=families_of(model.estimator))
        with store.guarded():
            stored.put(DESCRIPTION, description)
    with store.guarded():
        return Landscape(with_levels(study, model))
