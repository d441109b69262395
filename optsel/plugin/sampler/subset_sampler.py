"""An Optuna sampler made for subsets."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from optuna import Study, TrialPruned
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from optsel.data.seeds import derive_seed, resolve_seed
from optsel.plugin.equivalence import Rule
from optsel.plugin.history import History, history_of
from optsel.plugin.internals import copy_of, generators_of, whole_study
from optsel.plugin.sampler.combinations import choices_of, used_up
from optsel.plugin.sampler.strategy import Guide, Proposal, Strategy
from optsel.plugin.search_space import SearchSpace
from optsel.store.schema import Prior
from optsel.store.trial_attrs import subset_of

# With hyperparameters, one trial in this many tunes them on a leading subset.
_RETUNE_EVERY = 3
# As a share of the largest, so that no switch is ruled out.
_LEAST_WEIGHT = 1e-3


@dataclass
class _Progress:
    """What is remembered about one study, all of which can be worked out again from it."""

    guide: Guide
    unvisited: Iterator[int]
    next_unvisited: int | None
    proposals: dict[int, int] = field(default_factory=dict)


class SubsetSampler(BaseSampler):
    """Draws the switches of a `FeatureSpace`, and leaves every other parameter to `fallback`.

    Args:
        seed: With the study's trials, it decides every draw.
        prior: Importance by column name, or in the order of the space's columns. Higher is more promising.
        similar: For a column, the names of others that might stand in for it.
        simplify: The share of trials spent on shrinking good subsets and finding alternatives to them.
        tolerance: How much worse than the best still counts as good, in the objective's units.
        exhaustive: Try every subset once, in a fixed order.
        fallback: The sampler of other parameters; TPE by default.
    """

    def __init__(
        self,
        seed: int | None = None,
        *,
        prior: Any = None,
        similar: Mapping[str, Sequence[str]] | None = None,
        simplify: float = 0.2,
        tolerance: float | str = "auto",
        exhaustive: bool = False,
        fallback: BaseSampler | None = None,
    ) -> None:
        if not 0 <= simplify <= 1:
            raise ValueError(f"simplify must be a share from 0 to 1, not {simplify!r}.")
        self.seed = resolve_seed(seed)
        self.is_seeded = seed is not None
        self.prior = prior
        self.similar = similar
        self.simplify = simplify
        self.rule = Rule(tolerance)
        self.exhaustive = exhaustive
        # A constant liar would react to the trials that a crash leaves running.
        self.fallback = copy_of(fallback) or TPESampler(constant_liar=False)
        self._progress: WeakKeyDictionary[History, _Progress] = WeakKeyDictionary()
        self._seeded_for: int | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_progress"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _progress=WeakKeyDictionary())

    def guided(self, seed: int, prior: Prior, rule: Rule) -> "SubsetSampler":
        """A copy for one search, which supplies whatever the user left open."""
        sampler: SubsetSampler = copy_of(self)
        sampler.seed = self.seed if self.is_seeded else seed
        sampler.prior = (prior.weights or None) if self.prior is None else self.prior
        sampler.similar = self.similar or prior.similar
        sampler.rule = rule
        return sampler

    def propose(
        self,
        history: History,
        number: int,
        abandoned: Mapping[int, int | None],
        drawn: Mapping[str, Any] | None = None,
        avoid: Collection[int] = (),
    ) -> Proposal | None:
        """The subset for trial `number`, given the hyperparameters `drawn` so far; None if none is left.

        `abandoned` holds the subsets of trials that nobody will finish, by trial number.
        """
        with history.lock:
            progress = self._progress_of(history)
            live = [n for n in history.running if n != number and n not in abandoned]
            progress.proposals = {n: mask for n, mask in progress.proposals.items() if n in live}
            pending = {*avoid, *progress.proposals.values(), *(subset_of(history.running[n]) for n in live)}
            proposal = self._choose(history, progress, number - len(abandoned), abandoned, pending, drawn or {})
            if proposal is not None:
                progress.proposals[number] = proposal.mask
            return proposal

    def _choose(
        self,
        history: History,
        progress: _Progress,
        index: int,
        abandoned: Mapping[int, int | None],
        pending: Collection[int | None],
        drawn: Mapping[str, Any],
    ) -> Proposal | None:
        def taken(mask: int) -> bool:
            return mask in history.rows_of or mask in pending

        def repeatable(mask: int) -> bool:
            return mask not in pending and not self._used_up(history, mask, drawn)

        for mask in abandoned.values():
            if mask is not None and not taken(mask):
                return Proposal(mask, "repeat")
        if not self.exhaustive:
            strategy = Strategy(progress.guide, history, taken, np.random.default_rng([self.seed, index]))
            if history.has_other_params and index % _RETUNE_EVERY == 0:
                for mask in filter(repeatable, strategy.leaders()):
                    return Proposal(mask, "retune")
            if (proposal := strategy.propose(index)) is not None:
                return proposal
        if (mask := self._unvisited(progress, taken)) is not None:
            return Proposal(mask, "fill")
        if history.has_other_params and not self.exhaustive:
            for row in np.argsort(-history.values[:, 0], kind="stable"):
                if repeatable(history.masks[row]):
                    return Proposal(history.masks[row], "retune")
        return None

    def _unvisited(self, progress: _Progress, taken: Callable[[int], bool]) -> int | None:
        while progress.next_unvisited is not None and taken(progress.next_unvisited):
            progress.next_unvisited = next(progress.unvisited, None)
        return progress.next_unvisited

    def _used_up(self, history: History, mask: int, drawn: Mapping[str, Any], *extra: FrozenTrial) -> bool:
        assert history.space is not None
        trials = [history.trials[row] for row in history.rows_of.get(mask, ())]
        trials += [trial for trial in extra if subset_of(trial) == mask]
        return used_up(trials, drawn, history.space.index_of)

    def _all_used_up(self, history: History, drawn: Mapping[str, Any], *extra: FrozenTrial) -> bool:
        assert history.space is not None
        return all(self._used_up(history, mask, drawn, *extra) for mask in history.space.every_mask())

    def _progress_of(self, history: History) -> _Progress:
        if history not in self._progress:
            assert history.space is not None
            unvisited = history.space.every_mask()
            self._progress[history] = _Progress(self._guide(history.space), unvisited, next(unvisited, None))
        return self._progress[history]

    def _guide(self, space: SearchSpace) -> Guide:
        switch_of = {space.columns[column]: i for i, members in enumerate(space.members) for column in members}
        stand_ins: list[list[int]] = [[] for _ in space.members]
        for name, others in (self.similar or {}).items():
            if name in switch_of:
                stand_ins[switch_of[name]] += [switch_of[other] for other in others if other in switch_of]
        weights = np.ones(len(space)) if self.prior is None else _switch_weights(self.prior, space)
        return Guide(space, weights, self.prior is not None, stand_ins, self.rule, self.simplify)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        history = history_of(whole_study(study))
        if history.space is not None and not history.has_other_params:
            return {}
        switches = {} if history.space is None else history.space.index_of
        space = self.fallback.infer_relative_search_space(study, trial)
        space = {name: distribution for name, distribution in space.items() if name not in switches}
        # Jointly drawn values could not be steered away from a combination that was already tried.
        return {} if switches and all(choices_of(found) is not None for found in space.values()) else space

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return self._seeded_fallback(study, trial).sample_relative(study, trial, search_space) if search_space else {}

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        history = history_of(whole_study(study))
        if history.space is not None and param_name in history.space.index_of:
            return self._mask_for(study, history, trial) >> history.space.index_of[param_name] & 1
        value = self._seeded_fallback(study, trial).sample_independent(study, trial, param_name, param_distribution)
        if history.space is None or (choices := choices_of(param_distribution)) is None:
            return value
        mask, drawn = subset_of(trial), history.space.hyperparameters(trial.params)
        np.random.default_rng([self.seed, len(history.trials)]).shuffle(choices)  # type: ignore[arg-type]
        for choice in (value, *choices):
            wanted = {**drawn, param_name: choice}
            if not (self._all_used_up(history, wanted) if mask is None else self._used_up(history, mask, wanted)):
                return choice
        return value

    def _mask_for(self, study: Study, history: History, trial: FrozenTrial) -> int:
        mask = self._progress_of(history).proposals.get(trial.number)
        if mask is not None:
            return mask
        assert history.space is not None
        proposal = self.propose(history, trial.number, history.abandoned(), history.space.hyperparameters(trial.params))
        return give_up(study) if proposal is None else proposal.mask

    def _seeded_fallback(self, study: Study, trial: FrozenTrial) -> BaseSampler:
        if self._seeded_for != trial.number:
            self._seeded_for = trial.number
            history = history_of(whole_study(study)).sync(whole_study(study))
            seed_sampler(self.fallback, self.seed, trial.number - len(history.abandoned()))
        return self.fallback

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._seeded_for = None
        self.fallback.before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        self.fallback.after_trial(study, trial, state, values)
        history = history_of(whole_study(study))
        if history.space is None or state == TrialState.FAIL:
            return
        with history.lock:
            mask = subset_of(trial)
            left = self._unvisited(self._progress_of(history), lambda other: other == mask or other in history.rows_of)
            is_plain = self.exhaustive or not history.space.hyperparameters(trial.params)
            retries = [other for other in history.abandoned().values() if other not in (mask, None)]
            if (
                left is None
                and all(other in history.rows_of for other in retries)
                and (is_plain or self._all_used_up(history, {}, trial))
            ):
                _stop(study)


def seed_sampler(sampler: BaseSampler, seed: int, index: int) -> None:
    """Give a stock sampler the randomness of one evaluation, so that a resumed run neither replays nor drifts."""
    for part, generator in enumerate(generators_of(sampler)):
        generator.seed(derive_seed(seed, index, part))


def give_up(study: Study) -> Any:
    _stop(study)
    raise TrialPruned("Every subset has been tried.")


def _stop(study: Study) -> None:
    with contextlib.suppress(RuntimeError):  # Raised under ask and tell, where there is no loop to stop.
        study.stop()


def _switch_weights(prior: Any, space: SearchSpace) -> np.ndarray:
    if hasattr(prior, "items"):
        by_name = {str(name): value for name, value in prior.items()}
        if not by_name.keys() & set(space.columns):
            raise ValueError("The prior names none of the space's columns.")
        prior = [by_name.get(name, 0.0) for name in space.columns]
    importance = np.nan_to_num(np.asarray(prior, dtype=float), posinf=1e30, neginf=0)
    if importance.shape != (len(space.columns),):
        raise ValueError(f"The prior has shape {importance.shape}, but the space has {len(space.columns)} columns.")
    weights = np.array([importance[members].max() for members in space.members])
    weights -= weights.min(initial=0)
    return weights + (weights.max(initial=0) or 1.0) * _LEAST_WEIGHT
