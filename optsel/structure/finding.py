"""The one place where a dataset gains the structure that its rows show."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset, prepare
from optsel.data.splits import folds_for_structure
from optsel.data.structure import Structure, StructureWarning
from optsel.parallel.threads import one_blas_thread
from optsel.structure.copies import find_copies, first_rows, shares_target
from optsel.structure.drift import find_drift
from optsel.structure.profile import Profile
from optsel.structure.subjects import Subjects, find_subjects
from optsel.structure.wild import wild_rows

_FEWEST_ROWS, _FEWEST_COLUMNS = 30, 2
_PERIOD = 0.5  # A level that follows itself in time this often is a stretch of time, such as a day.


def examine(X: Any, y: Any, *, cvs: Sequence[Any], groups: Any = None, time: Any = None, **hints: Any) -> Dataset:
    """As `prepare`, and what is neither given nor False is looked for. `cvs` are all that will split the rows."""
    data = prepare(X, y, groups=groups, time=time, cv=list(cvs), **hints)
    with one_blas_thread(), np.errstate(all="ignore"):  # Cells may be infinite, or nearly so.
        data = _with_ties(data, groups is None, time is None and data.time is None)
        data = _without_wild_values(data)
    if data.structure is None or not data.structure.ties_rows:
        return data
    return replace(data, structure=replace(data.structure, unheeded=_why_unheeded(data, cvs)))


def announce(data: Dataset) -> None:
    if data.structure is not None:
        index = getattr(data.table.source, "index", None)
        warnings.warn(data.structure.describe(index), StructureWarning, stacklevel=3)


def _with_ties(data: Dataset, seeks_groups: bool, seeks_time: bool) -> Dataset:
    if data.n_rows < _FEWEST_ROWS or not (seeks_groups or seeks_time):
        return data
    rng = np.random.default_rng(0)  # What a table holds does not depend on the user's seed.
    profile = Profile.of(data.table, rng)
    groups, structure, drift = data.groups, Structure(), None
    if seeks_groups:
        # Folds in time keep a row's copies together.
        seeks_copies = data.time is None and len(profile.columns) >= _FEWEST_COLUMNS
        copies = find_copies(data, profile, rng) if seeks_copies else None
        candidates = find_subjects(data, profile, np.arange(data.n_rows) if copies is None else first_rows(copies), rng)
        if candidates and seeks_time:
            drift = find_drift(data, profile, None, rng)
        times = data.time if drift is None else drift.times
        if subjects := next((found for found in candidates if not _is_period(found, times)), None):
            groups, structure = subjects.codes(), Structure(subjects=subjects.label.name)
        elif copies is not None:
            groups, structure = copies, _copies(data, copies, profile, rng)
        if groups is not None:
            structure = replace(structure, n_groups=int(groups.max()) + 1)
    if seeks_time and (drift := find_drift(data, profile, groups, rng)) is not None:
        data, structure = replace(data, time=drift.times), replace(structure, time=drift.label.name)
    return replace(data, groups=groups, structure=structure) if structure.ties_rows else data


def _is_period(subjects: Subjects, times: np.ndarray | None) -> bool:
    if times is None or subjects.is_named:
        return False
    order = np.argsort(times + np.random.default_rng(0).random(len(times)) / 2)
    return bool(np.mean(np.diff(subjects.label.values[order]) == 0) > _PERIOD)


def _copies(data: Dataset, copies: np.ndarray, profile: Profile, rng: np.random.Generator) -> Structure:
    """Visits that hardly differ are copies too, and a column may name them."""
    n_groups = int(copies.max()) + 1
    labels = [
        found.label.name
        for found in find_subjects(data, profile, np.arange(data.n_rows), rng)
        if (found.is_named or found.label.levels is not None)
        and abs(found.codes().max() + 1 - n_groups) < n_groups / 10
    ]
    return Structure(data.n_rows - n_groups, next(iter(labels), None), are_redundant=shares_target(data, copies))


def _without_wild_values(data: Dataset) -> Dataset:
    if not (wild := wild_rows(data)).size:
        return data
    tame = np.delete(data.y, wild)
    target = replace(data.target, values=np.clip(data.y, tame.min(), tame.max()))
    return replace(data, target=target, structure=replace(data.structure or Structure(), wild_rows=wild.tolist()))


def _why_unheeded(data: Dataset, cvs: Sequence[Any]) -> str:
    risk = "so a score on them may be too high"
    if any(cv is not None and not isinstance(cv, Integral) for cv in cvs):
        return f"The folds that you passed are kept, {risk}: pass a number of folds instead."
    if folds_for_structure(max((int(cv) for cv in cvs if cv is not None), default=2), data, 0) is None:
        return f"It leaves too few groups or events to split, and the folds ignore it, {risk}."
    return ""
