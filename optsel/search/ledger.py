"""Starting and ending trials in a study that other workers may share, and that any of them may have left in a crash."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from optuna import Study, Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from optsel.search.history import history_of, subset_of
from optsel.search.sampler import SubsetSampler, hyperparameters, seed_sampler
from optsel.search.space import draw_switches, readable_attrs
from optsel.search.switches import Switches
from optsel.store import records
from optsel.store.storage import Store
from optsel.store.studies import continue_trial, start_trial

_SWITCH = IntDistribution(0, 1)


@dataclass(eq=False)
class Claim:
    """A trial that this worker is evaluating."""

    trial: Trial
    mask: int
    params: dict[str, Any]
    scores: list[float] = field(default_factory=list)


class Ledger:
    def __init__(
        self,
        store: Store,
        study: Study,
        switches: Switches,
        distributions: Mapping[str, BaseDistribution],
        seed: int,
        worker: str,
    ) -> None:
        self._store, self._study, self._switches = store, study, switches
        self._distributions, self._seed, self._worker = distributions, seed, worker
        self.history = history_of(study)
        self.history.owners_are_watched = True
        self.history.use(switches)
        self.history.sync(study)

    @property
    def n_spent(self) -> int:
        """Trials that count against the budget: all but the interrupted."""
        return self.history.n_read - len(self.history.interrupted)

    def others_are_running(self) -> bool:
        owners = {trial.user_attrs.get(records.WORKER, "") for trial in self.history.running.values()}
        return any(owner != self._worker and self._store.locks.can_watch(owner) for owner in owners)

    def claim(self, n_trials: int, recover: bool) -> Claim | None:
        """The next trial, or None once the budget or the space is used up. `recover` looks for dead workers first."""
        with self._store.locks.hold(f"trials of {self._study.study_name}"):
            self.history.sync(self._study)
            if recover and (adopted := self._recover()) is not None:
                return adopted
            return self._start() if self.n_spent < n_trials else None

    def known_score(self, claim: Claim) -> float | None:
        """A stock sampler may repeat itself; the fit need not be repeated with it."""
        for row in self.history.rows_of.get(claim.mask, ()):
            earlier = self.history.trials[row]
            score = earlier.intermediate_values.get(len(claim.scores))
            if score is not None and hyperparameters(earlier.params, self._switches) == claim.params:
                return float(score)
        return None

    def record(self, claim: Claim, score: float, n_folds: int) -> bool:
        """Store one fold's score, and say whether the trial goes on."""
        self._store.locks.confirm()
        claim.trial.report(score, len(claim.scores))
        claim.scores.append(score)
        return self.settle(claim, n_folds)

    def settle(self, claim: Claim, n_folds: int) -> bool:
        """End the trial if its scores so far call for it, and say whether it goes on."""
        if len(claim.scores) == n_folds:
            self._study.tell(claim.trial, float(np.mean(claim.scores)))
        elif claim.scores and claim.trial.should_prune():
            self._study.tell(claim.trial, state=TrialState.PRUNED)
        else:
            return True
        return False

    def fail(self, trial: Trial, message: str) -> None:
        trial.set_user_attr(records.ERROR, message)
        self._study.tell(trial, state=TrialState.FAIL, skip_if_finished=True)

    def _recover(self) -> Claim | None:
        """Take over a dead worker's trial with the folds that it finished, or write it off if it was half drawn."""
        for number, frozen in list(self.history.running.items()):
            owner = frozen.user_attrs.get(records.WORKER)
            if owner == self._worker or (owner is not None and not self._store.locks.is_dead(owner)):
                continue
            # Its worker may have finished it just before leaving.
            if (latest := self.history.sync(self._study).running.get(number)) is None:
                continue
            trial, mask = continue_trial(self._store, self._study, number), subset_of(latest)
            if mask is not None and self._distributions.keys() <= latest.params.keys() and not _was_failing(latest):
                trial.set_user_attr(records.WORKER, self._worker)
                scores = [latest.intermediate_values[step] for step in sorted(latest.intermediate_values)]
                return Claim(trial, mask, hyperparameters(latest.params, self._switches), scores)
            self.fail(trial, latest.user_attrs.get(records.ERROR, records.INTERRUPTED))
            self.history.sync(self._study)
        return None

    def _start(self) -> Claim | None:
        sampler, switches, index = self._study.sampler, self._switches, self.n_spent
        attrs: dict[str, Any] = {records.WORKER: self._worker}
        if not isinstance(sampler, SubsetSampler):
            seed_sampler(sampler, self._seed, index)
            trial = start_trial(self._store, self._study, _template({}, {}, attrs))
            mask = draw_switches(trial, switches, index)
            for key, value in (readable_attrs(switches, mask) | {records.SUBSET: f"{mask:x}"}).items():
                trial.set_user_attr(key, value)
        else:
            if (proposal := sampler.propose(self.history, self.history.n_read)) is None:
                return None
            mask = proposal.mask
            params: dict[str, Any] = {name: mask >> i & 1 for i, name in enumerate(switches.params)}
            if proposal.goal == "simplify":
                # Whether a column can go is judged at the best trial's hyperparameters.
                best = self.history.trials[int(np.nanargmax(self.history.values[:, 0]))]
                params |= hyperparameters(best.params, switches)
            elif proposal.goal == "repeat":
                number = max(n for n, cut_off in self.history.interrupted.items() if cut_off == mask)
                params |= hyperparameters(self._study.get_trials(deepcopy=False)[number].params, switches)
            distributions = {name: self._distributions.get(name, _SWITCH) for name in params}
            attrs |= readable_attrs(switches, mask) | {records.SUBSET: f"{mask:x}"}
            trial = start_trial(self._store, self._study, _template(params, distributions, attrs))
        return Claim(trial, mask, {name: _suggest(trial, name, how) for name, how in self._distributions.items()})


def _was_failing(trial: FrozenTrial) -> bool:
    return records.ERROR in trial.user_attrs


def _template(params: dict[str, Any], distributions: dict[str, BaseDistribution], attrs: dict[str, Any]) -> FrozenTrial:
    template = create_trial(state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs=attrs)
    template.datetime_start = datetime.datetime.now()
    return template


def _suggest(trial: Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    suggest: Any = trial.suggest_int if isinstance(distribution, IntDistribution) else trial.suggest_float
    return suggest(name, distribution.low, distribution.high, step=distribution.step, log=distribution.log)
