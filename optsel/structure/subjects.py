"""A column that names subjects.

Its values are labels: the rows of one value are alike, and unlike those of the next value. A quantity fails that test,
since its effect is smooth. A category passes it, so one of two more things must hold. Either the column is half of a
key, as a patient is with the visit, or the likeness runs through most of the table.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import pdtr

from optsel.data.dataset import Dataset
from optsel.data.names import is_id_name, is_subject_name
from optsel.structure.labels import Label, edge_columns
from optsel.structure.own_effects import OwnEffects, codes_of, means_by
from optsel.structure.profile import CHANCE, Profile, some_of

_DAYS_OF_A_WEEK = 7  # So few values are a category.
# A sample of c * sqrt(n) rows meets c**2 / 2 subjects twice even if each has only two rows.
_SAMPLED_PER_ROOT, _MOST_COMPARED = 20, 48
_MOST_CLASHES = 0.1  # In a key, as a share of those that chance would give. Real keys have a few.
# The share of a column's variance that must be the subjects' own. Beside a key, one such column is enough. Without,
# it takes a little in nearly all columns, or most of it in half of them.
_ALIKE_WITH_KEY = 0.05
_ALIKE = ((3 / 4, 0.2), (1 / 2, 0.7))


@dataclass(frozen=True)
class Subjects:
    label: Label
    has_key: bool
    likeness: float

    def codes(self) -> np.ndarray:
        """A row that names no subject is one of its own."""
        codes = pd.factorize(self.label.values)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))
        return np.asarray(codes)

    @property
    def is_mere_label(self) -> bool:
        """Text says nothing about a new subject. Nor does a number that counts up, though it may seem to if the table
        was sorted."""
        steps = np.diff(pd.unique(self.label.values[~np.isnan(self.label.values)]))
        return self.label.kind == "text" or bool((steps > 0).all() or (steps < 0).all())


def find_subjects(
    data: Dataset, profile: Profile, labels: list[Label], rows: np.ndarray, rng: np.random.Generator
) -> Subjects | None:
    """The likeliest column, judged on these rows."""
    sample = rows[some_of(len(rows), int(_SAMPLED_PER_ROOT * np.sqrt(data.n_rows)), rng)]
    candidates = [label for label in labels if label.kind != "date" and _could_name_subjects(label.values[sample])]
    if not candidates:
        return None
    compared = profile.narrowed(some_of(len(profile.columns), _MOST_COMPARED, rng))
    outcome = data.target.rows(sample).outcome()
    in_index = [label.values[sample] for label in labels if label.position < 0]
    cells = np.column_stack([data.table.cells(sample, edge_columns(data.table)), *in_index])
    is_filled = np.isnan(cells).mean(axis=0) <= _MOST_CLASHES  # A column of gaps would hardly clash with any other.
    occasions = np.column_stack([codes_of(column) for column in (np.zeros(len(sample)), *cells.T[is_filled])])
    test = _Test(data, sample, outcome, compared, compared.points(sample), occasions, CHANCE / len(candidates))
    return max(filter(None, map(test.judge, candidates)), key=_standing, default=None)


def named_like_subjects(labels: list[Label]) -> str | None:
    """For a word of caution only, where the rows do not show subjects."""
    named = (label for label in labels if is_subject_name(label.name) and label.position >= 0)
    return next((label.name for label in named if np.count_nonzero(_sizes(label.values) > 1) > 2), None)


def _standing(subjects: Subjects) -> tuple[bool, bool, bool, bool, float]:
    """Several columns can pass, such as a patient's number and their weight at entry. Only then does a name count."""
    name = subjects.label.name
    return subjects.has_key, is_subject_name(name), subjects.is_mere_label, is_id_name(name), subjects.likeness


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)], return_counts=True)[1]


def _could_name_subjects(values: np.ndarray) -> bool:
    sizes = _sizes(values)
    n_effective = sizes.sum() ** 2 / max(sizes @ sizes, 1)  # As many equally common values would coincide as often.
    return min(np.count_nonzero(sizes > 1), n_effective) > _DAYS_OF_A_WEEK


@dataclass(frozen=True)
class _Test:
    """On a sample of the rows. `level` is the chance of a false find that each label is allowed."""

    data: Dataset
    sample: np.ndarray
    outcome: np.ndarray
    compared: Profile
    points: np.ndarray
    occasions: np.ndarray
    level: float

    def judge(self, label: Label) -> Subjects | None:
        values = label.values[self.sample]
        is_known = ~np.isnan(values)
        codes = codes_of(values[is_known])
        columns = self.points[is_known][:, self.compared.columns != label.position]
        if not label.could_be_calendar and (occasion := self._key_partner(codes, is_known)) is not None:
            return self._beside_key(label, codes, occasion, np.hstack([self.outcome[is_known], columns]))
        effects = OwnEffects.of(codes, columns)
        shares = effects.shares * (effects.p_rougher < self.level)
        is_found = any(np.count_nonzero(shares > least) >= max(2, part * len(shares)) for part, least in _ALIKE)
        return Subjects(label, False, float(shares.mean())) if is_found else None

    def _key_partner(self, codes: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        """The column that hardly ever repeats within a subject, though by chance it often would."""
        occasions, n_pairs = self.occasions[rows], len(codes) * (len(codes) - 1) / 2
        expected = _n_equal_pairs(occasions) * (_n_equal_pairs(codes[:, None]) / n_pairs)
        clashes = _n_equal_pairs(occasions * len(codes) + codes[:, None])
        is_key = (clashes <= _MOST_CLASHES * expected) & (pdtr(clashes, expected) < self.level / len(expected))
        return codes_of(occasions[:, np.argmax(is_key * expected)]) if is_key.any() else None

    def _beside_key(self, label: Label, codes: np.ndarray, occasion: np.ndarray, points: np.ndarray) -> Subjects | None:
        """Of a key's two halves, the subject is the one with more effects of its own."""
        # What all subjects do on one occasion would hide how they differ.
        effects = OwnEffects.of(codes, points - means_by(occasion, points)[occasion])
        is_alike = (effects.p_rougher < self.level / points.shape[1]) & (effects.shares > _ALIKE_WITH_KEY)
        is_occasion = (
            occasion.max() > codes.max() and OwnEffects.of(occasion, points).shares.sum() > effects.shares.sum()
        )
        is_occasion &= not is_subject_name(label.name)  # Users and films both pass, and the name breaks the tie.
        is_found = (is_alike.any() and not is_occasion) or self._is_numbered_by_outcome(label)
        return Subjects(label, True, float(effects.shares.mean())) if is_found else None

    def _is_numbered_by_outcome(self, label: Label) -> bool:
        """On all rows, since a sample would give like subjects unlike means."""
        rows = np.flatnonzero(~np.isnan(label.values))
        effects = OwnEffects.of(codes_of(label.values[rows]), self.data.target.rows(rows).outcome())
        return bool((effects.repeats & (effects.p_smoother < self.level)).any())


def _n_equal_pairs(codes: np.ndarray) -> np.ndarray:
    """For each column."""
    ordered, places = np.sort(codes, axis=0), np.arange(1, len(codes))[:, None]
    starts = np.maximum.accumulate(places * (ordered[1:] != ordered[:-1]))
    return np.asarray((places - starts).sum(axis=0))
