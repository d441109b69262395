"""The steps before the first trial, as tasks for a pool. Time limits are in seconds, since clocks differ by machine."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from optsel.data.dataset import Dataset
from optsel.data.splits import Fold
from optsel.relevance.filter import RelevanceFilter
from optsel.relevance.verdicts import Verdicts
from optsel.search.equivalence import mean_and_error
from optsel.search.objective import Objective
from optsel.search.ranking import importance, screened, similar_columns
from optsel.search.scoring import Scoring
from optsel.search.switches import Switches

# Student's t for five folds at one-sided 2.5%.
_SIGNAL_ERRORS = 2.8
_MOST_TESTED_COLUMNS = 200
_ALMOST_PERFECT = {"roc_auc": 0.98, "roc_auc_ovr": 0.98, "r2": 0.94}


def judge(
    data: Dataset,
    rows: np.ndarray | None,
    relevance: RelevanceFilter,
    seconds: float | None,
    progress: Callable[[float], None] | None,
) -> Verdicts:
    return relevance.judge(data if rows is None else data.rows(rows), deadline=_deadline(seconds), progress=progress)


def verdicts_record(verdicts: Verdicts) -> dict[str, Any]:
    return {
        "columns": verdicts.report.index.tolist(),
        "report": verdicts.report.to_dict("list"),
        "shadow_quantiles": verdicts.shadow_quantiles,
        "complete": verdicts.complete,
    }


def verdicts_from(record: dict[str, Any]) -> Verdicts:
    report = pd.DataFrame(record["report"], index=pd.Index(record["columns"], name="column"))
    return Verdicts(report, record["shadow_quantiles"], record["complete"])


def rank(
    data: Dataset, rows: np.ndarray | None, switches: Switches, seed: int, seconds: float | None
) -> dict[str, Any]:
    """The sampler's prior: weights and likely stand-ins, by column name."""
    rows = np.arange(data.n_rows) if rows is None else rows
    columns, names = [column for members in switches.members for column in members], switches.columns
    if not columns:
        return {"weights": {}, "similar": {}, "complete": True}
    weights, complete = importance(data, rows, columns, switches.always, seed, _deadline(seconds))
    similar = similar_columns(data, rows, [columns[i] for i in np.argsort(-weights, kind="stable")], seed)
    return {
        "weights": {names[column]: float(f"{weight:.6g}") for column, weight in zip(columns, weights)},
        "similar": {names[column]: [names[other] for other in others] for column, others in similar.items()},
        "complete": complete,
    }


def beats_chance(data: Dataset, folds: list[Fold], seed: int) -> bool:
    """With no filter to say so: whether a model that no selection has flattered predicts anything."""
    objective = Objective(None, Scoring.of(None, data, None, folds), seed)
    gains = []
    for fold in folds:
        columns = screened(data, fold[0], _MOST_TESTED_COLUMNS, seed)
        scores = [
            objective.scoring(objective.predictions(data, used, {}, fold), data, fold[1]) for used in (columns, [])
        ]
        gains.append(scores[0] - scores[1])
    gain, error = mean_and_error(np.array(gains), len(folds))
    # Folds share their rows, so their spread can understate the noise of so many validation rows.
    least_error = 0.5 / np.sqrt(sum(len(test) for _, test in folds)) * (objective.scoring.name[:3] == "roc")
    return bool(gain > _SIGNAL_ERRORS * max(error, least_error))


def leaks(data: Dataset, prior: dict[str, Any], folds: list[Fold], seed: int) -> dict[str, str]:
    """Columns that alone predict the target almost perfectly, each with its score in words."""
    objective = Objective(None, Scoring.of(None, data, None, folds), seed)
    metric, found = objective.scoring.name, {}
    leaders = sorted(prior["weights"], key=prior["weights"].get, reverse=True)[:2] if metric in _ALMOST_PERFECT else []
    suspects = list(leaders)
    for name in suspects:
        position = data.table.names.index(name)
        score = max(_alone(data, objective, position, folds), _by_its_gaps(data, position))
        if score >= _ALMOST_PERFECT[metric]:
            found[name] = f"{metric} {score:.3f}"
            # A leak's copies rank low, because it takes all the credit.
            suspects += [
                other for other in prior["similar"].get(name, ()) if other not in suspects and len(suspects) < 10
            ]
    return found


def _alone(data: Dataset, objective: Objective, position: int, folds: list[Fold]) -> float:
    scores = []
    for fold in folds:
        scores.append(objective.scoring(objective.predictions(data, [position], {}, fold), data, fold[1]))
        if not np.mean(scores) > _ALMOST_PERFECT[objective.scoring.name] - 0.04:
            break
    return float(np.mean(scores))


def _by_its_gaps(data: Dataset, position: int) -> float:
    """The ROC AUC of being filled in at all, which trees miss where the entries are few and varied."""
    if data.task != "binary":
        return 0.0
    is_missing = np.isnan(data.table.values[:, position])
    return float(0.5 + abs(is_missing[data.y == 1].mean() - is_missing[data.y == 0].mean()) / 2)


def _deadline(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds
