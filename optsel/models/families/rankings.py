"""Orders of the columns, most useful first, from a fold's training rows alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from sklearn.linear_model import lars_path_gram

from optsel.models.families.fold_view import FoldView
from optsel.models.families.trees import Trees

# Columns that each kind of ranking reads, from the front of those that it is given.
_MOST_LINEAR, _MOST_IN_TREES, _MOST_IN_TREES_OF_FEW_ROWS = 400, 2000, 300
_LASSO_STEPS, _LASSO_RIDGE = 50, 0.01
# Classes past these few, commonest first, have no say in the lasso's order: each needs a path of its own.
_MOST_PATHS = 6
# With fewer rows, refitting to tell near copies apart only follows noise.
_AMPLE_ROWS = 800
# Trees are refitted on a fifth of the columns until they see a shortlist, and with ample rows then on a share of that.
_SHORTLIST, _KEPT_EACH_ROUND, _FEWEST_TO_REFIT = 40, 0.55, 6
_EXPLAINED_ROWS = 128
_ROUNDING = 1e-9
# A near copy of a chosen column follows it only if their difference explains this share of what is left.
_GAIN_OF_A_COPY = 0.08

type Copies = Mapping[int, Sequence[int]]


def rank(
    name: str, view: FoldView, columns: Sequence[int], given: Sequence[int], copies: Copies, seed: int
) -> list[int]:
    """`columns` less near copies. They come in a rough order, which those that the ranking cannot place keep.

    Near copies would share their credit, and be chosen together. So only the first of them is ranked.
    """
    first: dict[int, None] = {}
    for column in columns:
        if not any(copy in first for copy in copies.get(column, ())):
            first[column] = None
    if name == "forward":
        order = _forward(view, list(columns), list(given), seed, ridge=1e-6, copies=copies) if len(columns) > 1 else []
    else:
        order = _RANKINGS[name](view, list(first), list(given), seed) if len(first) > 1 else []
    unplaced = [column for column in first if not set(copies.get(column, ())).intersection(order)] if copies else first
    return list(dict.fromkeys([*order, *unplaced]))


def _moments(view: FoldView, columns: list[int], given: list[int], compress: bool) -> tuple[np.ndarray, ...]:
    """The terms' covariances with each other and with the target beyond `given`, their columns, and its variance."""
    columns = columns[:_MOST_LINEAR]
    by_column = view.terms_by_column([*given, *columns], compress)
    owner = np.repeat([*given, *columns], [len(terms) for terms in by_column])
    terms, outputs = np.concatenate(by_column)[:, : len(view.train)], view.outputs[0]
    if view.weight is not None:
        root = np.sqrt(view.weight)
        terms, outputs = (terms - (terms @ view.weight / len(root))[:, None]) * root, outputs * root[:, None]
    if n_given := sum(map(len, by_column[: len(given)])):
        known, terms, owner = terms[:n_given], terms[n_given:], owner[n_given:]
        terms = terms - np.linalg.lstsq(known.T, terms.T)[0].T @ known
    outputs = outputs / (np.abs(outputs).max() or 1.0)
    return terms @ terms.T / len(outputs), terms @ outputs / len(outputs), owner, np.square(outputs).mean(axis=0).sum()


def _forward(
    view: FoldView, columns: list[int], given: list[int], seed: int, *, ridge: float, copies: Copies
) -> list[int]:
    """Forward selection under a ridge penalty. With almost none it finds the differences that spectra need.

    With a large one it also takes columns that repeat each other, whose noise then averages out.
    """
    covariance, along, owner, unexplained = _moments(view, columns, given, compress=ridge > 1)
    is_copy = np.zeros(len(owner), bool)
    n_steps = min(len(owner), len(view.train))
    left, factor, order = covariance.diagonal() + ridge, np.zeros((n_steps, len(owner))), []
    for step in range(n_steps):
        gains = np.where(left > _ROUNDING, (along * along).sum(axis=1) / np.maximum(left, _ROUNDING), 0)
        gains[is_copy & (gains < _GAIN_OF_A_COPY * unexplained)] = 0
        # Of equal gains the first wins, whatever the rounding of sums.
        best = int(np.argmax(gains >= gains.max() * (1 - _ROUNDING)))
        if gains[best] <= 0:
            break
        factor[step] = (covariance[best] - factor[:step, best] @ factor[:step]) / np.sqrt(left[best])
        along = along - np.outer(factor[step], along[best] / np.sqrt(left[best]))
        left = left - factor[step] ** 2
        left[best] = 0
        order.append(int(owner[best]))
        unexplained -= gains[best]
        if order[-1] in copies:
            is_copy |= np.isin(owner, copies[order[-1]])
    return order


def _lasso(view: FoldView, columns: list[int], given: list[int], seed: int) -> list[int]:
    """The order in which columns enter the least angle path. Several classes take turns."""
    covariance, along, owner, _ = _moments(view, columns, given, compress=False)
    covariance = covariance + _LASSO_RIDGE * np.eye(len(owner))
    n_paths = min(_MOST_PATHS, along.shape[1]) if along.shape[1] > 2 else 1  # Two classes mirror each other.
    steps = max(_LASSO_STEPS // 3, _LASSO_STEPS // n_paths)
    entries = []
    for output in np.argsort(-view.outputs[1], kind="stable")[: n_paths if len(owner) else 0]:
        entered = lars_path_gram(along[:, output], covariance, n_samples=1, max_iter=steps, return_path=False)[1]
        entries += list(enumerate(owner[entered].tolist()))
    return [column for _, column in sorted(entries, key=lambda entry: entry[0])]


def _by_trees(view: FoldView, columns: list[int], given: list[int], seed: int) -> list[int]:
    """Columns are eliminated in rounds, by SHAP value, so that of two copies one rises as the other drops out."""
    is_ample, trees = len(view.train) >= _AMPLE_ROWS, Trees(seed=seed)
    explained = np.random.default_rng(seed).permutation(view.train)[:_EXPLAINED_ROWS]
    order = np.array(columns[: _MOST_IN_TREES if is_ample else _MOST_IN_TREES_OF_FEW_ROWS])
    alive = len(order)
    while alive > 1:
        sizes = trees.shap_importance(view, [*order[:alive].tolist(), *given], explained)[:alive]
        order[:alive] = order[:alive][np.argsort(-sizes, kind="stable")]
        if alive > 1.5 * _SHORTLIST:
            alive = max(_SHORTLIST, alive // 5)
        elif is_ample and alive > _FEWEST_TO_REFIT:
            alive = int(alive * _KEPT_EACH_ROUND)
        else:
            break
    return list(map(int, order))


_RANKINGS: dict[str, Callable[[FoldView, list[int], list[int], int], list[int]]] = {
    "cautious forward": partial(_forward, ridge=2.0, copies={}),
    "lasso": _lasso,
    "trees": _by_trees,
}
