"""What knowing the subject is worth: the score on new subjects, beside that on more rows of those in the table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.samples import automatic_rows, stratified_sample
from optsel.data.splits import as_many_as_fit, make_folds
from optsel.data.table import Table
from optsel.models import learner_for
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.plugin.equivalence import CLEAR_ERRORS, mean_and_error
from optsel.store.schema import KnownSubjects

_FOLDS = 5


def known_subjects(data: Dataset, columns: list[int], scoring: Scoring, seed: int) -> KnownSubjects | None:
    """None unless the subject clearly adds to these columns. Both scores are of the built-in stack."""
    found = None if data.structure is None else data.structure.subjects
    if (name := found or data.possible_subjects) is None:
        return None
    names, table = data.table.names, data.table
    codes = data.groups
    if not found:
        codes = pd.factorize(table.columns([names.index(name)]).values[:, 0], use_na_sentinel=False)[0]
    assert codes is not None
    table = _with_subjects(table.columns([column for column in columns if names[column] != name]), codes)
    known = replace(data.as_declared(), table=table, time=data.time, groups=None)
    if data.structure is not None and data.structure.in_stretches:
        known = replace(known, time=None)
    learner = learner_for(None).suited(data.target, automatic_rows(data.n_rows))
    try:
        folds = make_folds(as_many_as_fit(_FOLDS, known), known, seed)
        grouped = replace(known, groups=codes)
        new_folds = make_folds(as_many_as_fit(_FOLDS, grouped), grouped, seed)
    except ValueError:  # There are too few subjects or events to split.
        return None
    objective = Objective(
        replace(learner, seed=seed), Scoring.of(None, known, learner, folds) if scoring.needs_model else scoring
    )
    every, most = list(range(len(table.names))), 2 * automatic_rows(data.n_rows)

    def scores(used: list[int], splits: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        samples = [tuple(stratified_sample(known, rows, most, seed) for rows in fold) for fold in splits]
        return np.array([objective.score(known, used, {}, (train, test)) for train, test in samples])

    new, errors = mean_and_error(scores(every[:-1], new_folds), _FOLDS)
    with_subject = scores(every, folds)
    gain, error = mean_and_error(with_subject - scores(every[:-1], folds), _FOLDS)
    is_clear = gain > CLEAR_ERRORS * error or with_subject.mean() - new > CLEAR_ERRORS * errors
    if not (is_clear and with_subject.mean() > new):
        return None
    return KnownSubjects(name, objective.scoring.name, float(new), float(with_subject.mean()), found is not None)


def _with_subjects(table: Table, codes: np.ndarray) -> Table:
    """As a last column, and as a category even if the user's is numbers."""
    levels = table.encoding.levels | {len(table.names): pd.RangeIndex(codes.max() + 1)}
    values = np.column_stack([table.values, codes])
    return Table(
        (*table.names, ""), replace(table.encoding, kinds=(*table.kinds, "categorical"), levels=levels), values, values
    )
