"""Starting and ending trials in a study that other workers may share, and that any of them may have left in a crash.

A trial goes through the steps of a user's own objective: suggest, then report and ask the pruner after each fold.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna import Study, Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from optsel.models.objective import Failure
from optsel.plugin.history import history_of
from optsel.plugin.internals import copy_of, enqueued_params
from optsel.plugin.sampler.strategy import Proposal
from optsel.plugin.sampler.subset_sampler import SubsetSampler, seed_sampler
from optsel.plugin.search_space import SearchSpace
from optsel.plugin.suggesting import subset_attrs, suggest_subset
from optsel.search.trials.callbacks import Callback, Callbacks
from optsel.search.trials.enqueued import renamed_switches
from optsel.store import trial_attrs
from optsel.store.storage import Store
from optsel.store.studies import add_trial, continue_trial, prune_trial, start_trial
from optsel.store.trial_attrs import INTERRUPTED, error_of, subset_of, worker_of

_SWITCH, _SETTLED = IntDistribution(0, 1), (IntDistribution(0, 0), IntDistribution(1, 1))


type Guesses = Callable[[int], list[int]]  # The masks of the next so many trials.


@dataclass(eq=False)
class OpenTrial:
    trial: Trial
    mask: int
    columns: list[int]
    params: dict[str, Any]
    scores: list[float] = field(default_factory=list)


class TrialQueue:
    def __init__(
        self,
        store: Store,
        study: Study,
        space: SearchSpace,
        seeds: Sequence[int],
        distributions: Mapping[str, BaseDistribution],
        n_folds: int,
        seed: int,
        worker: str,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._store, self._study, self.space, self._n_folds = store, study, space, n_folds
        self._seeds, self._distributions, self._seed, self._worker = seeds, distributions, seed, worker
        self._guesser: Any = None
        with store.guarded():
            self.history = history_of(study).sync(study)
            self.callbacks = Callbacks(callbacks, store, study)

    @property
    def n_spent(self) -> int:
        """Trials that count against the budget: all but the interrupted and the waiting."""
        return self.history.n_read - len(self.history.interrupted) - len(self.history.waiting)

    def room(self, n_trials: int | None) -> int | None:
        """How many more trials may start; None for any number."""
        if self.callbacks.have_stopped:
            return 0
        return None if n_trials is None else max(0, n_trials - self.n_spent)

    def others_are_running(self) -> bool:
        owners = {worker_of(trial) or "" for trial in self.history.running.values()}
        return any(owner != self._worker and self._store.locks.can_watch(owner) for owner in owners)

    def take(self, n_trials: int) -> OpenTrial | None:
        """The next trial, or None once the budget or the space is used up."""
        with self._turn():
            while self.history.waiting and not self.callbacks.have_stopped:  # They were asked for, whatever the budget.
                if (enqueued := self._suggest_enqueued(self._study.ask())) is not None:
                    self.history.sync(self._study)
                    return enqueued
            trial = self._start() if self.room(n_trials) else None
            current = None if trial is None else self._suggest(trial)
            self.history.sync(self._study)
            return current

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._store.guarded(), self._store.locks.hold(f"trials of {self._study.study_name}"):
            self.history.sync(self._study)
            yield

    def guesses(self, n_trials: int) -> Guesses:
        """What the sampler would draw next, if the open trials taught it nothing. It is left as it is."""
        sampler, masks = self._study.sampler, list[int]()

        def first(count: int) -> list[int]:
            if not isinstance(sampler, SubsetSampler) or self._distributions:
                return []
            self._guesser = self._guesser or copy_of(sampler)
            history = self.history
            while len(masks) < min(count, self.room(n_trials) or 0):
                seed = None if masks else self._next_seed()
                proposal = seed or self._guesser.propose(
                    history, history.n_read + len(masks), history.interrupted, avoid=masks
                )
                if proposal is None:
                    break
                masks.append(proposal.mask)
            return masks[:count]

        return first

    def holds(self, mask: int, params: Mapping[str, Any]) -> bool:
        earlier = (self.history.trials[row] for row in self.history.rows_of.get(mask, ()))
        return any(self.space.hyperparameters(trial.params) == params for trial in earlier)

    def add(
        self, mask: int, params: Mapping[str, Any], scores: list[float], failure: Failure | None, n_trials: int | None
    ) -> None:
        """A subset that has been scored already, in one write. One that ended before the last fold counts as pruned."""
        params = self._switches(mask) | dict(params)
        attrs = subset_attrs(self.space, mask) | trial_attrs.for_worker(self._worker)
        state = TrialState.COMPLETE if len(scores) == self._n_folds else TrialState.PRUNED
        if failure is not None:
            state, attrs = TrialState.FAIL, attrs | trial_attrs.for_error(failure.summary)
        with self._turn():
            if self.room(n_trials) == 0:  # Another worker may have spent the last one.
                return
            add_trial(self._study, state, scores, params, self._ranges(params), attrs)
            self.history.sync(self._study)
        self.callbacks.after(self.history.trials[-1].number)

    def _ranges(self, params: Mapping[str, Any]) -> dict[str, BaseDistribution]:
        """A switch is stored as settled, unless a stock sampler or a callback may want to model it.

        Optuna would else rank the columns by how much they vary among the best trials, and put the strongest last.
        """
        is_settled = isinstance(self._study.sampler, SubsetSampler) and not self.callbacks
        return {
            name: self._distributions.get(name) or (_SETTLED[value] if is_settled else _SWITCH)
            for name, value in params.items()
        }

    def _switches(self, mask: int) -> dict[str, Any]:
        return {name: mask >> i & 1 for i, name in enumerate(self.space.params)}

    def known_score(self, current: OpenTrial) -> float | None:
        """A stock sampler may repeat itself; the fit need not be repeated with it."""
        for row in self.history.rows_of.get(current.mask, ()):
            earlier = self.history.trials[row]
            score = earlier.intermediate_values.get(len(current.scores))
            if score is not None and self.space.hyperparameters(earlier.params) == current.params:
                return float(score)
        return None

    def report(self, current: OpenTrial, score: float) -> None:
        with self._store.guarded():
            self._store.locks.confirm()
            current.trial.report(score, len(current.scores))
        current.scores.append(score)

    def is_pruned(self, current: OpenTrial) -> bool:
        """Ask the pruner, and end the trial if it says so."""
        with self._store.guarded():
            if not (0 < len(current.scores) < self._n_folds and current.trial.should_prune()):
                return False
            prune_trial(self._store, self._study, current.trial.number)
        self.callbacks.after(current.trial.number)
        return True

    def complete(self, current: OpenTrial) -> None:
        with self._store.guarded():
            self._study.tell(current.trial, float(np.mean(current.scores)))
            self.history.sync(self._study)
        self.callbacks.after(current.trial.number)

    def fail(self, trial: Trial, message: str) -> None:
        with self._store.guarded():
            trial_attrs.write(trial, trial_attrs.for_error(message))
            self._study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)

    def _suggest(self, trial: Trial) -> OpenTrial:
        mask = suggest_subset(trial, self.space, self.n_spent)
        params = {name: _suggest_value(trial, name, how) for name, how in self._distributions.items()}
        return OpenTrial(trial, mask, self.space.positions(mask), params)

    def _suggest_enqueued(self, trial: Trial) -> OpenTrial | None:
        """One that cannot be run fails with a warning, and does not hold up the search."""
        trial_attrs.write(trial, trial_attrs.for_worker(self._worker))
        try:
            wanted = enqueued_params(self.history.sync(self._study).running[trial.number]) or {}
            for name, value in renamed_switches(wanted, self.space, self._distributions).items():
                trial.suggest_int(name, value, value)
            current = self._suggest(trial)
        except ValueError as error:
            warnings.warn(f"Enqueued trial {trial.number} was not run. {error}", stacklevel=2)
            trial_attrs.write(trial, trial_attrs.for_subset(None))
            self.fail(trial, INTERRUPTED)
            self.history.sync(self._study)
            return None
        trial_attrs.write(trial, trial_attrs.for_worker(self._worker))  # A draw names only the process.
        return current

    def adopt(self) -> OpenTrial | None:
        """Take over a dead worker's trial with the folds that it finished, or write it off if it was half drawn."""
        with self._turn():
            return self._recover()

    def _recover(self) -> OpenTrial | None:
        for number, frozen in list(self.history.running.items()):
            owner = worker_of(frozen)
            if owner == self._worker or (owner is not None and not self._store.locks.is_dead(owner)):
                continue
            # Its worker may have finished it just before leaving.
            if (latest := self.history.sync(self._study).running.get(number)) is None:
                continue
            trial = continue_trial(self._store, self._study, number)
            is_drawn = subset_of(latest) is not None and self._distributions.keys() <= latest.params.keys()
            if (is_drawn or enqueued_params(latest) is not None) and error_of(latest) is None:
                trial_attrs.write(trial, trial_attrs.for_worker(self._worker))
                if (adopted := self._suggest(trial) if is_drawn else self._suggest_enqueued(trial)) is None:
                    continue
                adopted.scores += [score for _, score in sorted(latest.intermediate_values.items())]
                return adopted
            self.fail(trial, error_of(latest) or INTERRUPTED)
            self.history.sync(self._study)
        return None

    def _start(self) -> Trial | None:
        """A subset that is known beforehand is written with the trial, instead of switch by switch."""
        sampler, history = self._study.sampler, self.history
        params, attrs, proposal = {}, trial_attrs.for_worker(self._worker), self._next_seed()
        if not isinstance(sampler, SubsetSampler):
            seed_sampler(sampler, self._seed, self.n_spent)
        # A dead worker's trial is not abandoned, since `_recover` takes it over.
        elif (proposal := proposal or sampler.propose(history, history.n_read, history.interrupted)) is None:
            return None
        if proposal is not None:
            params = self._switches(proposal.mask)
            params |= self.space.hyperparameters(self._inherited_params(proposal))
            attrs |= subset_attrs(self.space, proposal.mask)
        return start_trial(self._store, self._study, params, self._ranges(params), attrs)

    def _next_seed(self) -> Proposal | None:
        running = {subset_of(trial) for trial in self.history.running.values()}
        waiting = (mask for mask in self._seeds if mask not in self.history.rows_of and mask not in running)
        return next((Proposal(mask, "open") for mask in waiting), None)

    def _inherited_params(self, proposal: Proposal) -> dict[str, Any]:
        if proposal.goal == "simplify":  # Whether a column can go is judged at the best trial's hyperparameters.
            return self.history.trials[int(np.nanargmax(self.history.values[:, 0]))].params
        if proposal.goal == "repeat":
            number = max(number for number, mask in self.history.interrupted.items() if mask == proposal.mask)
            return self._study.get_trials(deepcopy=False)[number].params
        return {}


def _suggest_value(trial: Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    suggest: Any = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
    return suggest(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
