"""Checks before the search: is there any signal, and is there suspiciously much?"""

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.names import positions
from optsel.data.splits import Fold
from optsel.models.families.trees import BEST_SPLITS, Trees
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.plugin.equivalence import mean_and_error
from optsel.relevance.association import by_association
from optsel.store.schema import Prior

# Student's t for five folds at one-sided 2.5%.
_SIGNAL_ERRORS = 2.8
_MOST_TESTED_COLUMNS = 200
_ALMOST_PERFECT = {"roc_auc": 0.98, "roc_auc_ovr": 0.98, "r2": 0.94, "concordance": 0.95}
# A column this far below that on its first folds will not catch up.
_OUT_OF_REACH = 0.04
_LEADERS, _MOST_SUSPECTS = 2, 10


def beats_chance(data: Dataset, folds: list[Fold], seed: int) -> bool:
    """With no filter to say so: whether a model that no selection has flattered predicts anything."""
    objective, gains = _default_objective(data, folds, seed), []
    every = [column for column, name in enumerate(data.table.names) if name not in data.adjusted_for]
    for fold in folds:
        columns = sorted(by_association(data, fold[0], every, seed)[:_MOST_TESTED_COLUMNS])
        gains.append(objective.score(data, columns, {}, fold) - objective.score(data, [], {}, fold))
    gain, error = mean_and_error(np.array(gains), len(folds))
    if objective.scoring.name.startswith(("roc_auc", "concordance")):
        # Folds share their rows, so their spread can understate the noise of so many validation rows.
        error = np.maximum(error, 0.5 / np.sqrt(sum(len(test) for _, test in folds)))
    return bool(gain > _SIGNAL_ERRORS * error)


def leaks(data: Dataset, prior: Prior, folds: list[Fold], seed: int) -> dict[str, str]:
    """Columns that alone predict the target almost perfectly, each with its score in words."""
    objective = _default_objective(data, folds, seed)
    metric = objective.scoring.name
    if metric not in _ALMOST_PERFECT or not prior.complete:
        return {}
    ranked = sorted(prior.weights, key=prior.weights.__getitem__, reverse=True)[:_MOST_TESTED_COLUMNS]
    position_of = dict(zip(ranked, positions(ranked, data.table.names, "The ranking")))
    closest = by_association(data, folds[0][0], list(position_of.values()), seed)[:1]
    suspects = list(dict.fromkeys([*ranked[:_LEADERS], *(data.table.names[column] for column in closest)]))
    scores = {}
    for name in suspects:
        scores[name] = _alone(data, objective, data.table.names.index(name), folds)
        if scores[name] >= _ALMOST_PERFECT[metric] and len(suspects) < _MOST_SUSPECTS:
            # A leak's copies rank low, because it takes all the credit.
            suspects += [other for other in prior.similar.get(name, ()) if other not in suspects]
    rows = np.unique(np.concatenate([test for _, test in folds]))
    target = data.target.rows(rows)
    for name, column in position_of.items():
        # Trees miss what being filled in at all tells, where the entries are few and varied.
        if (is_missing := np.isnan(data.table.cells(rows, [column])[:, 0])).any():
            scores[name] = max(scores.get(name, 0), target.score_of_flag(is_missing))
    found = {name: f"{metric} {score:.3f}" for name, score in scores.items() if score >= _ALMOST_PERFECT[metric]}
    return {name: words for name, words in found.items() if not _is_lag(data, data.table.names.index(name))}


def _is_lag(data: Dataset, column: int) -> bool:
    """Whether the column's changes follow earlier changes of the target more closely than those of the same time."""
    if data.time is None:
        return False
    order = np.lexsort((data.time, data.time if data.groups is None else data.groups))
    own, target = (
        np.nan_to_num(np.diff(values[order]), posinf=0, neginf=0) for values in (data.table.values[:, column], data.y)
    )
    size = 2 * len(order)
    by_lag = np.fft.irfft(np.fft.rfft(own, size) * np.fft.rfft(target, size).conj(), size)
    return bool(0 < np.abs(by_lag).argmax() < len(order))


def _default_objective(data: Dataset, folds: list[Fold], seed: int) -> Objective:
    trees = Trees(seed=seed)
    return Objective(trees, Scoring.of(None, data, trees, folds))


def _alone(data: Dataset, objective: Objective, position: int, folds: list[Fold]) -> float:
    scores = []
    for fold in folds:
        scores.append(objective.score(data, [position], BEST_SPLITS, fold))
        if not np.mean(scores) > _ALMOST_PERFECT[objective.scoring.name] - _OUT_OF_REACH:
            break
    return float(np.mean(scores))
