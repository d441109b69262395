"""What goes with the final model: the facts that its file keeps, and the description that its study keeps."""

from dataclasses import replace
from typing import Any

import numpy as np
from optuna import Study

from optsel.data.dataset import Dataset
from optsel.landscape.landscape import Landscape
from optsel.parallel.threads import one_blas_thread
from optsel.saved.description import describe, versions, with_levels
from optsel.saved.distributions import distributions
from optsel.saved.frozen_model import Model
from optsel.search.incumbents import weak_columns
from optsel.search.problem import Problem
from optsel.store.records import DESCRIPTION, PRIOR, Records
from optsel.store.storage import Store


def training_facts(problem: Problem, columns: list[int], landscape: Landscape) -> dict[str, Any]:
    """Fields of a `Model`."""
    data, positive = problem.data, problem.options.positive_class
    table = data.table.columns(columns).pooled()
    return {
        "classes": data.target.classes,
        "positive": None if positive is None else str(positive),
        "aim": data.target.aim,
        "constant": data.target.constant_prediction(data.weight),
        "subjects": data.structure and data.structure.subjects,
        "encoding": table.encoding,
        "distributions": distributions(table),
        "weak": weak_columns(data, columns, landscape.features().query("selected")["effect"], problem.seed),
        "versions": versions(),
        **data.target.facts(),
    }


def with_description(model: Model, data: Dataset, landscape: Landscape, study: Study, store: Store) -> Landscape:
    if landscape.description is None:
        with store.guarded():
            stored = Records(study)
        weights, own = stored[PRIOR].weights, replace(data, table=data.table.columns(model.positions).pooled())
        order = sorted(model.columns, key=lambda name: -weights.get(name, np.inf))
        with one_blas_thread():
            description = describe(model, own, int(landscape.chosen()["trial"]), order)
        with store.guarded():
            stored.put(DESCRIPTION, description)
    with store.guarded():
        return Landscape(with_levels(study, model))
