"""Two subsets' answers that differ by their columns alone.

Boosted trees change a great deal with any change to their input, however many rows they get, and that drowns a weak
column. So a model is fitted once, on the columns that both subsets have. Each subset then corrects it by least squares
on bent lines and products of its own columns, which more rows do steady.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.data.table import blocks
from optsel.models.families.design import Design
from optsel.models.families.family import Family
from optsel.models.families.fold_view import FoldView
from optsel.models.families.linear import Linear
from optsel.models.families.reweighting import on_own_scale
from optsel.models.families.trees import Trees
from optsel.models.lightgbm_tables import unit_mean
from optsel.models.scoring import no_column_predictions
from optsel.targets import Target
from optsel.targets.predictions import Predictions

_BENDS = (-1, 0, 1)  # In deviations.
_MOST_PRODUCTS = 200  # This bounds the work.
_PENALTY_ROWS = 10  # So that a term that is 0 on nearly all rows stays small.


def refined_predictions(
    data: Dataset, family: Family, subsets: Sequence[list[int]], leaders: list[int], first: np.ndarray, fold: Fold
) -> list[Predictions]:
    """The shared model trains on the `first` rows, and the corrections on the fold's. `leaders` enter products."""
    train, rows = np.arange(len(fold[0])), np.concatenate(fold)
    view, is_linear = FoldView(data, (first, rows)), isinstance(family, Linear)
    shared, columns = sorted(set(subsets[0]) & set(subsets[1])), sorted({*subsets[0], *subsets[1]})
    if shared:
        answers = (family if is_linear else Trees(seed=family.seed)).quick_answers(view, shared, {})
    else:
        answers = no_column_predictions(data, (first, rows)).probabilities
    terms = _Terms(view, columns, leaders, is_linear)
    target = data.target.rows(fold[0])
    start = np.log(answers + np.finfo(float).tiny) if target.aim.is_positive else answers
    start = start.reshape(len(rows), -1)
    gradient, curvature = _slopes(target, start[train], unit_mean(data.weight_of(fold[0])))

    gram, along = np.zeros((terms.count, terms.count)), np.zeros((terms.count, start.shape[1]))
    for block in blocks(len(train), terms.count):
        own = terms.of(block)
        along += own @ gradient[block]
        own *= np.sqrt(curvature[block] / curvature.mean(), dtype=np.float32)
        gram += own @ own.T
    gram = (gram + _PENALTY_ROWS * np.eye(terms.count)) * curvature.mean()
    steps = np.zeros((len(subsets), *along.shape))
    for step, used in zip(steps, map(terms.within, subsets)):
        step[used] = np.linalg.solve(gram[np.ix_(used, used)], along[used])
    tested = (slice(len(train) + part.start, len(train) + part.stop) for part in blocks(len(fold[1]), terms.count))
    fitted = np.concatenate([start[block] + terms.of(block).T.astype(float) @ steps for block in tested], axis=1)
    if target.aim.is_plain:
        return [Predictions(target.from_least_squares(own, view.outputs[1])) for own in fitted]
    return [Predictions(on_own_scale(own[:, 0], target.aim.is_positive)) for own in fitted]


def _slopes(target: Target, start: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """For one step of Newton's method: the gradient, rows by outputs, and each row's curvature."""
    if target.aim.is_plain:
        weight = np.ones(len(start)) if weight is None else weight
        return (target.encoded() - start) * weight[:, None], weight
    gradient, curvature = target.slopes(start[:, 0], weight)
    return gradient[:, None], curvature


class _Terms:
    """Of the view's validation rows. Each is the product of a left factor and a right one, which may be 1."""

    def __init__(self, view: FoldView, columns: list[int], leaders: list[int], is_linear: bool) -> None:
        train = view.inputs(columns)
        self._cells = view.inputs(columns, is_tested=True).cells
        self._design = design = Design.learn(train.cells, train.categorical, compress=not is_linear)
        owner = np.array(columns)[train.owner[design.owner]]
        self._bent = np.flatnonzero(~design.is_mark & (not is_linear))
        leading = set(np.flatnonzero(np.isin(owner, leaders))[: _MOST_PRODUCTS // max(len(owner), 1)].tolist())
        pairs = [
            pair
            for pair in combinations(range(len(owner)) if leading and not is_linear else (), 2)
            if owner[pair[0]] != owner[pair[1]] and not leading.isdisjoint(pair)
        ]
        self._left, self._right = np.array(pairs, int).reshape(-1, 2).T
        alone = np.concatenate([owner, np.tile(owner[self._bent], len(_BENDS))])
        self._owners = np.column_stack([[alone, alone], [owner[self._left], owner[self._right]]])
        self.count = 1 + self._owners.shape[1]

    def within(self, subset: list[int]) -> np.ndarray:
        return np.flatnonzero([True, *np.isin(self._owners, subset).all(axis=0)])

    def of(self, rows: slice) -> np.ndarray:
        """Terms by rows."""
        plain = self._design.apply(self._cells[rows]).astype(np.float32)
        bent = [np.maximum(plain[self._bent] - bend, 0) for bend in _BENDS]
        return np.vstack(
            [np.ones((1, plain.shape[1]), np.float32), plain, *bent, plain[self._left] * plain[self._right]]
        )
