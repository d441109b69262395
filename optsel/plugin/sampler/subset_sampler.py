"""An Optuna sampler made for subsets."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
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
from optsel.plugin.history import History, history_of, history_on
from optsel.plugin.internals import copy_of, enqueued_params, generators_of, set_constraints, unwrapped, whole_study
from optsel.plugin.pins import Pins
from optsel.plugin.sampler.combinations import choices_of, used_up
from optsel.plugin.sampler.guide import Guide
from optsel.plugin.sampler.settings import Settings
from optsel.plugin.sampler.strategy import Proposal, Strategy
from optsel.plugin.search_space import SearchSpace
from optsel.store.schema import Prior
from optsel.store.trial_attrs import subset_of

# With hyperparameters, one trial in this many tunes them on a leading subset.
_RETUNE_EVERY = 3
_NO_PINS = Pins()

# Set while a space draws through a wrapped trial: only the sampler then gets to see the study.
SPACE_IN_USE: ContextVar[SearchSpace | None] = ContextVar("space", default=None)


@dataclass
class _Progress:
    """All of it can be worked out again from the study."""

    guide: Guide
    unvisited: Iterator[int]
    next_unvisited: int | None


@dataclass
class _Memory:
    """Of one study: the progress under each set of pins, and what its running trials were given, by number."""

    progress: dict[Pins, _Progress] = field(default_factory=dict)
    proposals: dict[int, int] = field(default_factory=dict)
    settings: dict[int, Settings] = field(default_factory=dict)


class SubsetSampler(BaseSampler):
    """Draws the switches of a `FeatureSpace`, and tunes the other parameters along with them.

    Args:
        seed: With the study's trials, it decides every draw.
        prior: Importance by column name, or in the order of the space's columns. Higher is more promising.
        similar: For a column, the names of others that might stand in for it.
        simplify: The share of trials spent on shrinking good subsets and finding alternatives to them.
        tolerance: How much worse than the best still counts as good, in the objective's units.
        exhaustive: Try every subset once, in a fixed order.
        fallback: A sampler to leave all other parameters to.
        constraints_func: Gives a finished trial's constraints, in place of `trial.set_constraint`.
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
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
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
        self.constraints_func = constraints_func
        self.tunes = fallback is None
        self._memories: WeakKeyDictionary[History, _Memory] = WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memories"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"tunes": False, "constraints_func": None} | state, _memories=WeakKeyDictionary())

    def guided(self, seed: int, prior: Prior, rule: Rule) -> SubsetSampler:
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
        pins: Pins = _NO_PINS,
    ) -> Proposal | None:
        """The subset for trial `number`, given the hyperparameters `drawn` so far; None if none is left.

        `abandoned` holds the subsets of trials that nobody will finish, by trial number.
        """
        with history.lock:
            memory = self._memories.setdefault(history, _Memory())
            live = [n for n in history.running if n != number and n not in abandoned]
            memory.proposals = {n: mask for n, mask in memory.proposals.items() if n in live}
            pending = {*avoid, *memory.proposals.values(), *(subset_of(history.running[n]) for n in live)}
            retries = [mask for mask in abandoned.values() if mask is not None and pins.admit(mask)]
            progress = self._progress_of(history, pins)
            proposal = self._choose(history, progress, number - len(abandoned), retries, pending, drawn or {})
            if proposal is not None:
                memory.proposals[number] = proposal.mask
            return proposal

    def _choose(
        self,
        history: History,
        progress: _Progress,
        index: int,
        retries: list[int],
        pending: Collection[int | None],
        drawn: Mapping[str, Any],
    ) -> Proposal | None:
        def taken(mask: int) -> bool:
            return mask in history.rows_of or mask in pending

        def repeatable(mask: int) -> bool:
            space = progress.guide.space
            return mask not in pending and space.allows(space.on(mask)) and not self._used_up(history, mask, drawn)

        for mask in retries:
            if not taken(mask):
                return Proposal(mask, "repeat")
        if not self.exhaustive:
            strategy = Strategy(progress.guide, history, taken, np.random.default_rng([self.seed, index]), drawn)
            if history.has_other_params and index % _RETUNE_EVERY == 0:
                for mask in filter(repeatable, strategy.leaders()):
                    return Proposal(mask, "retune")
            if (proposal := strategy.propose(index)) is not None:
                return proposal
        if (unvisited := self._unvisited(progress, taken)) is not None:
            return Proposal(unvisited, "fill")
        if self.exhaustive:
            return None
        known = [history.masks[row] for row in np.argsort(-history.values[:, 0], kind="stable")]
        for mask in filter(repeatable, known) if history.has_other_params or drawn else ():
            return Proposal(mask, "retune")
        space = progress.guide.space
        running = (mask for mask in pending if mask is not None and space.allows(space.on(mask)))
        if _has_endless_settings(history) and (shared := min(running, default=None)) is not None:
            return Proposal(shared, "share")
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

    def _progress_of(self, history: History, pins: Pins = _NO_PINS) -> _Progress:
        known = self._memories.setdefault(history, _Memory()).progress
        if pins not in known:
            assert history.space is not None
            for other in [other for other in known if other]:  # Each enqueued trial may bring its own.
                del known[other]
            guide = Guide.of(pins.narrow(history.space), self.prior, self.similar, self.rule, self.simplify)
            unvisited = guide.space.every_mask()
            known[pins] = _Progress(guide, unvisited, next(unvisited, None))
        return known[pins]

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        history = _history(study)
        if history.space is not None and (self.tunes or not history.has_other_params):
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
        history = _history(study)
        if history.space is not None and param_name in history.space.index_of:
            return self._mask_for(study, history, trial) >> history.space.index_of[param_name] & 1
        planned = self._settings_for(study, history, trial).get(param_name)
        if planned is not None and planned.distribution == param_distribution:
            value = planned.value
        else:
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
        assert history.space is not None
        with history.lock:
            proposed = self._memories.setdefault(history, _Memory()).proposals.get(trial.number)
        mask = subset_of(trial) if proposed is None else proposed
        if mask is not None:
            return mask
        drawn = history.space.hyperparameters(trial.params)
        proposal = self.propose(history, trial.number, history.abandoned(), drawn)
        return give_up(study) if proposal is None else proposal.mask

    def _settings_for(self, study: Study, history: History, trial: FrozenTrial) -> Settings:
        """All of a trial's other parameters are planned together, when the first is asked for."""
        if not self.tunes:
            return {}
        with history.lock:
            memory = self._memories.setdefault(history, _Memory())
            if trial.number not in memory.settings:
                if history.sync(whole_study(study)).space is None:
                    return {}
                rng = np.random.default_rng([self.seed, trial.number - len(history.abandoned()), 1])
                drawn = {**unwrapped(study.sampler)[1], **(enqueued_params(trial) or {}), **trial.params}
                strategy = Strategy(self._progress_of(history).guide, history, history.rows_of.__contains__, rng, drawn)
                is_alone = history.running.keys() <= {trial.number, *history.abandoned()}
                memory.settings = {n: known for n, known in memory.settings.items() if n in history.running}
                memory.settings[trial.number] = strategy.settings(subset_of(trial), is_alone)
            return memory.settings[trial.number]

    def _seeded_fallback(self, study: Study, trial: FrozenTrial) -> BaseSampler:
        history = history_of(whole_study(study)).sync(whole_study(study))
        seed_sampler(self.fallback, derive_seed(self.seed, len(trial.params)), trial.number - len(history.abandoned()))
        return self.fallback

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self.fallback.before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if self.constraints_func is not None and state != TrialState.FAIL:
            set_constraints(study, trial, self.constraints_func(trial))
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
                and not history.waiting
                and all(other in history.rows_of for other in retries)
                and (is_plain or self._all_used_up(history, {}, trial))
            ):
                _stop(study)


def _has_endless_settings(history: History) -> bool:
    """Whether two trials can run on one subset at once, with next to no chance of being the same."""
    trials = (*history.trials[-1:], *history.running.values())
    return any(choices_of(how) is None for trial in trials for how in trial.distributions.values())


def _history(study: Study) -> History:
    whole, space = whole_study(study), SPACE_IN_USE.get()
    return history_of(whole) if space is None else history_on(whole, space)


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
