"""The one place where a dataset gains the structure that its rows show."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset, prepare
from optsel.data.missing_codes import columns_with_codes, likely_missing_codes
from optsel.data.names import listed
from optsel.data.splits import folds_for_structure
from optsel.data.structure import Structure, StructureWarning
from optsel.parallel.threads import one_blas_thread
from optsel.structure.copies import find_copies, first_rows, shares_target
from optsel.structure.interpolation import find_interpolated
from optsel.structure.labels import Label, labels_of
from optsel.structure.numbered_classes import are_numbered_classes
from optsel.structure.profile import Profile
from optsel.structure.series import Series, find_series
from optsel.structure.subjects import Subjects, find_subjects, named_like_subjects
from optsel.structure.wild import wild_rows

_FEWEST_ROWS = 30


def examine(X: Any, y: Any, *, cvs: Sequence[Any], groups: Any = None, time: Any = None, **hints: Any) -> Dataset:
    """As `prepare`, and what is neither given nor False is looked for. `cvs` are all that will split the rows."""
    data = prepare(X, y, groups=groups, time=time, cv=list(cvs), **hints)
    with one_blas_thread(), np.errstate(all="ignore"):  # Cells may be infinite, or nearly so.
        if are_numbered_classes(data):
            data = prepare(X, y, groups=groups, time=time, cv=list(cvs), **hints | {"task": "classification"})
            data = replace(data, target=replace(data.target, is_guessed=True))
        data = _with_ties(data, groups is None, time is None and data.time is None)
        if (wild := wild_rows(data)).size:
            data = _noting(data, wild_rows=wild.tolist())
    if data.structure is None or not data.structure.ties_rows:
        return data
    return _noting(data, unheeded=_why_unheeded(data, cvs))


def announce(data: Dataset, *more: str, depth: int = 1) -> None:
    """One warning with all that the user should know about their table."""
    index = getattr(data.table.source, "index", None)
    found = "" if data.structure is None else data.structure.describe(index)
    if text := " ".join(filter(None, [found, *more, *doubts(data), _missing_codes(data)])):
        warnings.warn(text, StructureWarning, stacklevel=2 + depth)


def doubts(data: Dataset, remedy: str = "groups=") -> list[str]:
    """Sentences on what could have been meant otherwise."""
    found = [data.target.reading()]
    if data.possible_subjects is not None:
        found.append(
            f"{data.possible_subjects!r} was taken as an ordinary column, since the rows do not show subjects. If it "
            f"names them, and the model is for new ones, pass it as {remedy}."
        )
    return list(filter(None, found))


def _missing_codes(data: Dataset) -> str:
    table = data.table.at_hand()
    with np.errstate(all="ignore"):
        found = {
            repr(table.names[j]): codes
            for j, codes in ({} if table.is_lazy else columns_with_codes(table.values)).items()
            if table.kinds[j] == "numeric"
        }
        found |= {"y": codes} if not data.target.HAS_CLASSES and (codes := likely_missing_codes(data.y)) else {}
    if not found:
        return ""
    places = listed([f"{' and '.join(codes)} in {name}" for name, codes in found.items()], 6)
    return (
        f"These look like codes for a missing value, but were taken as numbers: {places}. "
        "If they are such codes, replace them with NaN, and drop the rows where y has one."
    )


def _noting(data: Dataset, **found: Any) -> Dataset:
    return replace(data, structure=replace(data.structure or Structure(), **found))


def _with_ties(data: Dataset, seeks_groups: bool, seeks_time: bool) -> Dataset:
    if data.n_rows < _FEWEST_ROWS or not (seeks_groups or seeks_time):
        return data
    rng = np.random.default_rng(0)  # What a table holds does not depend on the user's seed.
    if (is_at_hand := data.table.is_at_hand) is not None and seeks_groups:
        sample = data.rows(np.flatnonzero(is_at_hand))
        if _has_made_rows(sample, rng):  # Only rows at hand can be compared, and any others could give them away.
            return _with_ties(sample, seeks_groups, seeks_time)
        del sample
    profile, labels = Profile.of(data.table, rng), labels_of(data.table)
    if seeks_groups and is_at_hand is None and (is_made := find_interpolated(data, profile, rng)) is not None:
        return _noting(replace(data, is_made=is_made), interpolated=int(is_made.sum()))
    if seeks_groups:
        data = _with_groups(data, profile, labels, rng)
        data = data if data.groups is not None else replace(data, possible_subjects=named_like_subjects(labels))
    if data.structure is not None:
        labels = [label for label in labels if label.name != data.structure.subjects]
    # With no date, stretches of rows are one more kind of group.
    seeks_stretches = seeks_groups and data.groups is None
    if seeks_time and (series := find_series(data, profile, labels, seeks_stretches, rng)) is not None:
        data = _with_series(data, series)
    return data


def _has_made_rows(data: Dataset, rng: np.random.Generator) -> bool:
    profile = Profile.of(data.table, rng)
    return find_interpolated(data, profile, rng) is not None or _copies(data, profile, rng) is not None


def _copies(data: Dataset, profile: Profile, rng: np.random.Generator) -> np.ndarray | None:
    """Folds in time keep a row's copies together, so there they do no harm."""
    return find_copies(data, profile, rng) if data.time is None and len(profile.columns) > 1 else None


def _with_groups(data: Dataset, profile: Profile, labels: list[Label], rng: np.random.Generator) -> Dataset:
    is_at_hand = data.table.is_at_hand
    every = np.arange(data.n_rows) if is_at_hand is None else np.flatnonzero(is_at_hand)
    copies = _copies(data, profile, rng) if is_at_hand is None else None
    subjects = find_subjects(data, profile, labels, every if copies is None else first_rows(copies), rng)
    if subjects is not None:
        return _with_subjects(data, subjects)
    if copies is None:
        return data
    n_groups = int(copies.max()) + 1
    # Visits that hardly differ are copies too. But any column that copies share would pass for their subject.
    subjects = find_subjects(data, profile, labels, every, rng)
    if subjects is not None and (
        subjects.has_key or (subjects.is_mere_label and subjects.codes().max() > n_groups / 2)
    ):
        return _with_subjects(data, subjects)
    found = {"copies": data.n_rows - n_groups, "n_groups": n_groups, "are_redundant": shares_target(data, copies)}
    return _noting(replace(data, groups=copies), **found)


def _with_subjects(data: Dataset, subjects: Subjects) -> Dataset:
    groups, name = subjects.codes(), subjects.label.name
    has_words = subjects.label.position in data.table.encoding.dates_and_texts  # They may tell of a new subject.
    candidates = [] if subjects.is_mere_label and not has_words else [name]
    return _noting(replace(data, groups=groups), subjects=name, n_groups=int(groups.max()) + 1, candidates=candidates)


def _with_series(data: Dataset, series: Series) -> Dataset:
    """Folds that go forward in time show what a date or a year is worth. A counter could only fill in a stretch."""
    clock, earlier = series.clock, [] if data.structure is None else data.structure.candidates
    is_useful = clock.is_date and clock.columns[0] >= 0 and data.table.kinds[clock.columns[0]] in ("numeric", "date")
    found = {"time": clock.name, "in_stretches": not clock.is_date, "candidates": earlier + [clock.name] * is_useful}
    return _noting(replace(data, time=series.times), **found)


def _why_unheeded(data: Dataset, cvs: Sequence[Any]) -> str:
    risk = "so a score on them may be too high"
    if any(cv is not None and not isinstance(cv, Integral) for cv in cvs):
        return f"The folds that you passed are kept, {risk}: pass a number of folds instead."
    if folds_for_structure(max((int(cv) for cv in cvs if cv is not None), default=2), data, 0) is None:
        return f"It leaves too few groups or events to split, and the folds ignore it, {risk}."
    return ""
