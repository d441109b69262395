"""A column that names subjects: rows that share its value are alike across many other columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.names import is_id_name
from optsel.structure.profile import Label, Profile, index_labels, some_of

_SUBJECT_NAME = re.compile(
    r"(patient|subject|subj|participant|person|individual|volunteer|donor|animal|mouse|user|customer|client|student|"
    r"household|speaker|mrn|pid|ptid|eid|id)[\W_]*(id|no|nr|num|number|code|key|name)?\.?",
    re.IGNORECASE,
)
_CATEGORY_NAME = re.compile(r"product|item|sku|ward|site|store|region|zip|categ|type|brand|class", re.IGNORECASE)
_MOST_LABELS, _MOST_COMPARED, _SAMPLED_ROWS, _FEWEST_PAIRS = 48, 48, 600, 20
_FEWEST_NAMED, _FEWEST_UNNAMED = 3, 12
_CLEAR_ERRORS = 3
# The share of a column's variance that lies between subjects: what makes it alike, and how many columns must be.
_ALIKE, _ALIKE_IF_NAMED, _MANY, _MANY_IF_NAMED, _FEWEST_ALIKE = 0.35, 0.15, 0.5, 0.2, 3
# Numbers with wide gaps between them are rather amounts, and equal amounts go with like rows.
_ALIKE_IF_SCATTERED, _MOST_GAPS = 0.7, 2


@dataclass(frozen=True)
class Subjects:
    label: Label
    n_levels: int
    likeness: float

    @property
    def is_named(self) -> bool:
        return _is_named(self.label)

    def codes(self) -> np.ndarray:
        """A row that names no subject is one of its own."""
        values = self.label.values
        codes = pd.factorize(values)[0]
        codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))
        return np.asarray(codes)


def find_subjects(data: Dataset, profile: Profile, rows: np.ndarray, rng: np.random.Generator) -> list[Subjects]:
    """Judged on these rows, the likeliest first."""
    sample = rows[some_of(len(rows), _SAMPLED_ROWS, rng)]
    compared = profile.narrowed(some_of(len(profile.columns), _MOST_COMPARED, rng))
    points, found = compared.points(sample), []
    for label in _labels(profile, sample):
        own = _with_pairs(label.values, rows, sample)
        cells = (points if own is sample else compared.points(own))[:, compared.columns != label.position]
        subjects = _judge(label, label.values[own], cells, partial(_outcome, data, own))
        found += [subjects] if subjects else []
    # Of a patient and their samples, the patient. A whole number that is constant for each may be a mere attribute.
    return sorted(found, key=lambda s: (not s.is_named, s.n_levels * s.is_named, s.label.levels is None, -s.likeness))


def _is_named(label: Label) -> bool:
    is_id = is_id_name(label.name) and not _CATEGORY_NAME.search(label.name)
    return is_id or _SUBJECT_NAME.fullmatch(label.name) is not None


def _labels(profile: Profile, sample: np.ndarray) -> list[Label]:
    """Text and whole numbers. In a table of many counts, only those at its edges."""
    table = profile.table
    n_columns = len(table.names)
    edges = np.unique(np.clip(np.r_[:_MOST_LABELS, n_columns - _MOST_LABELS // 4 : n_columns], 0, n_columns - 1))
    cells = table.cells(sample[:_FEWEST_PAIRS], edges)
    whole = edges[((cells == np.rint(cells)) | np.isnan(cells)).all(axis=0)]
    text = [j for j, levels in table.encoding.levels.items() if len(levels) >= _FEWEST_NAMED]
    columns = sorted({*whole.tolist(), *sorted(text, key=lambda j: -len(table.encoding.levels[j]))[:_MOST_LABELS]})
    labels = [*(Label.of_column(table, j) for j in columns), *index_labels(table)]
    return [label for label in labels if label.kind in ("numeric", "categorical")]


def _with_pairs(values: np.ndarray, rows: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The sample or, where subjects are too many for it to meet one twice, all rows of a range of them."""
    ordered = np.sort(values[sample])
    if len(sample) == len(rows) or np.count_nonzero(np.diff(ordered) > 0) < 0.75 * len(sample):
        return sample
    start = len(sample) // 3
    end = start + max(2, len(sample) ** 2 // len(rows))
    every = values if len(rows) == len(values) else values[rows]
    inside = rows[(every >= ordered[start]) & (every <= ordered[min(end, len(sample) - 1)])]
    return inside[np.argsort(values[inside], kind="stable")[:_SAMPLED_ROWS]]


def _outcome(data: Dataset, rows: np.ndarray) -> np.ndarray:
    return data.target.rows(rows).outcome()


def _judge(label: Label, values: np.ndarray, points: np.ndarray, outcome: Callable[[], np.ndarray]) -> Subjects | None:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    starts = np.flatnonzero(np.diff(values[order], prepend=-np.inf) > 0)
    sizes, is_named = np.diff(starts, append=len(order)), _is_named(label)
    n_pairs = len(order) - len(starts)
    if len(starts) < (_FEWEST_NAMED if is_named else _FEWEST_UNNAMED) or n_pairs < _FEWEST_PAIRS:
        return None
    if sizes.max() > len(order) / (2 if is_named else 3):
        return None
    shares = _between_shares(points[order], starts, sizes)
    error = np.sqrt(2 / min(n_pairs, len(starts))) * len(starts) / len(order)
    alike, many = (_ALIKE_IF_NAMED, _MANY_IF_NAMED) if is_named else (_ALIKE, _MANY)
    if label.levels is None and not is_named and np.ptp(values[order]) > _MOST_GAPS * len(starts):
        alike = _ALIKE_IF_SCATTERED
    n_alike = np.count_nonzero(shares >= max(alike, _CLEAR_ERRORS * error))
    if n_alike >= max(min(_FEWEST_ALIKE, len(shares)) if is_named else _FEWEST_ALIKE, many * len(shares), 1):
        return Subjects(label, len(starts), float(shares.mean()))
    # A category may have any effect on the target. A patient's effect is of no use on the next patient.
    if _SUBJECT_NAME.fullmatch(label.name):
        of_target = _between_shares(outcome()[order], starts, sizes).max(initial=0)
        return Subjects(label, len(starts), 0.0) if of_target >= max(alike, _CLEAR_ERRORS * error) else None
    return None


def _between_shares(points: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each column's intraclass correlation, with a level compared only to the next one.

    Neighbouring values of a quantity go with like rows, so it scores nothing here. Neighbouring subjects do not.
    """
    means = np.add.reduceat(points, starts) / sizes[:, None]
    within = (np.square(points).sum(axis=0) - sizes @ np.square(means)) / (len(points) - len(starts))
    weights = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    between = (weights @ np.square(np.diff(means, axis=0)) - len(weights) * within) / (2 * weights.sum())
    total = np.maximum(between, 0) + within
    return np.asarray(np.maximum(between, 0)[total > 1e-9] / total[total > 1e-9])
