"""An Optuna pruner that races subsets on paired folds."""

import copy
from typing import Any

import numpy as np
from optuna import Study
from optuna.pruners import BasePruner, MedianPruner
from optuna.trial import FrozenTrial

from optsel.plugin.equivalence import CLEAR_ERRORS, Anchor, Rule
from optsel.plugin.history import History, added_at, history_of
from optsel.plugin.search_space import SearchSpace
from optsel.store.trial_attrs import subset_of

# Enough finished trials to estimate the folds' noise, and few enough to resemble the one at hand.
_NOISE_ROWS = 12
# How many times the usual doubt is added for a subset that shares no column with the best.
_DOUBT_OF_NOVELTY = 3


class FoldPruner(BasePruner):
    """Stops a trial that is set to finish both behind a subset no larger than itself and short of the best.

    Report each fold's own score, with the fold's number as the step. Other reports, such as boosting rounds, are
    pruned as by `MedianPruner`.

    Args:
        confidence: By how many standard errors of its remaining folds a trial must be behind.
        tolerance: Let trials finish that are this close to the best, or "auto". They may be alternatives.
    """

    def __init__(self, confidence: float = 0.5, tolerance: float | str = 0.0) -> None:
        if confidence < 0:
            raise ValueError(f"confidence must be at least 0, not {confidence!r}.")
        self.confidence = confidence
        self.rule = Rule(tolerance)

    def guided(self, rule: Rule) -> FoldPruner:
        """A copy for one search, whose tolerance it follows."""
        pruner = copy.copy(self)
        pruner.rule = rule
        return pruner

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        history = history_of(study)
        with history.lock:
            is_drawn_from_history = subset_of(trial) is not None and trial.number <= history.n_read
            if trial.number >= history.n_read and not is_drawn_from_history:
                history.sync(study)
            scores = history.fold_scores(trial)
            if np.isnan(list(trial.intermediate_values.values())).any():
                return True
            if not history.steps:
                return MedianPruner().prune(study, trial)
            rivals = np.flatnonzero(history.complete & np.isfinite(history.scores).all(axis=1))
            seen = ~np.isnan(scores)
            if len(rivals) < 2 or seen.all() or not seen.any():
                return False
            return self._is_hopeless(history, subset_of(trial) or 0, scores, seen, rivals)

    def _is_hopeless(
        self, history: History, mask: int, scores: np.ndarray, seen: np.ndarray, rivals: np.ndarray
    ) -> bool:
        cost = 0 if history.space is None else history.space.cost(history.space.on(mask))
        values = history.values[:, 0]
        no_larger = rivals[history.costs[rivals] <= cost]
        if not len(no_larger):
            return False
        peer, leader = no_larger[values[no_larger].argmax()], rivals[values[rivals].argmax()]

        # The folds' ease and noise are read off the most similar finished trials, which one rival's luck cannot skew.
        distances = history.distances(mask)[rivals]
        nearest = rivals[np.argsort(distances, kind="stable")[:_NOISE_ROWS]]
        similar = history.scores[nearest]
        centred = similar - similar.mean(axis=1, keepdims=True)
        ease = centred.mean(axis=0)
        noise = np.sqrt(((centred - ease) ** 2).sum() / ((len(similar) - 1) * (len(scores) - 1)))
        doubt = noise * np.sqrt(1 / seen.sum() - 1 / len(scores))
        # A subset made of other columns than the best one has luck of its own.
        novelty = (mask & ~history.masks[leader]).bit_count() / max(mask.bit_count(), 1)
        hope = (scores - ease)[seen].mean() + self.confidence * (1 + _DOUBT_OF_NOVELTY * novelty) * doubt
        known = np.union1d(nearest, rivals[:_NOISE_ROWS])  # The first trials vary in size.
        hope += added_at(cost, history.costs[known], values[known] - history.scores[known].mean(axis=1))

        best, comparison = history.compare(self.rule, values)
        allowance = comparison.allowance(cost)
        if self.rule.anchor is not None and history.space is not None:
            allowance = self._beside_anchor(
                self.rule.anchor, history.space, mask, allowance, noise * np.sqrt(2 / len(scores))
            )
        return bool(hope < values[peer] - 1e-12 * abs(values[peer]) and hope < values[best] - allowance)

    def _beside_anchor(self, anchor: Anchor, space: SearchSpace, mask: int, allowance: Any, error: float) -> Any:
        """A subset that only adds to the anchor, or is smaller, matters only if it wins by more than luck."""
        if mask & anchor.mask == anchor.mask != mask:
            return -CLEAR_ERRORS * error
        if space.size(space.on(mask)) < anchor.size:
            return allowance - CLEAR_ERRORS * error
        return allowance
