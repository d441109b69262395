"""A study's trials as arrays, brought up to date at the cost of the new trials alone."""

import threading
from weakref import WeakKeyDictionary

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from optsel.plugin.equivalence import Anchor, Comparison, Rule, mean_and_error
from optsel.plugin.reports import Reports
from optsel.plugin.search_space import SearchSpace
from optsel.store.records import FAILED_RUN, SPACE, Records, Snapshot
from optsel.store.trial_attrs import INTERRUPTED, error_of, subset_of, worker_of
from optsel.store.workers import process_has_ended

# Each fold costs every trial a cell, and more steps than this are hardly folds.
_MOST_FOLDS = 200
_histories: WeakKeyDictionary[Study, History] = WeakKeyDictionary()


def history_of(study: Study) -> History:
    """A cache that the space, the sampler and the pruner share. All that it holds comes from the study."""
    if study not in _histories:
        _histories.setdefault(study, History(study))
    return _histories[study]


def history_on(study: Study, space: SearchSpace) -> History:
    """Up to date, in a study that holds this space from now on."""
    history = history_of(study)
    with history.lock:
        if history.sync(study).space is None:
            Records(study).put(SPACE, space)
            history.sync(study)
        if history.space != space:
            raise ValueError(
                f"Study {study.study_name!r} was started with other columns or limits than this "
                "FeatureSpace has. Its trials would be misread: use a new study."
            )
    return history


def added_at(cost: np.ndarray | float, costs: np.ndarray, added: np.ndarray) -> np.ndarray:
    """What the objective adds to the mean of its reported scores at `cost`, such as a price for each column."""
    centred = costs - costs.mean()
    return np.asarray(added.mean() + (centred @ added) / max(centred @ centred, 1e-12) * (cost - costs.mean()))


class _Rows:
    """An array that grows by a row at a time."""

    def __init__(self, width: int, dtype: type = float) -> None:
        self._buffer: np.ndarray = np.zeros((64, width), dtype)
        self._count = 0

    def append(self, row: object) -> None:
        if self._count == len(self._buffer):
            self._buffer = np.concatenate([self._buffer, self._buffer])
        self._buffer[self._count] = row
        self._count += 1

    def widen(self, width: int) -> None:
        self._buffer = np.pad(self._buffer, ((0, 0), (0, width - self._buffer.shape[1])), constant_values=np.nan)

    @property
    def array(self) -> np.ndarray:
        return self._buffer[: self._count]


class History:
    """One row for each evaluation that ended. Values and fold scores are signed so that higher is better.

    Of several objectives, `first` is put before the others.
    """

    def __init__(self, study: Study | Snapshot, first: int = 0) -> None:
        self.lock = threading.RLock()
        self._order = sorted(range(len(study.directions)), key=lambda objective: objective != first)
        self.signs = np.array([-1.0 if study.directions[i] == StudyDirection.MINIMIZE else 1.0 for i in self._order])
        self._retried_below = Records(study).get(FAILED_RUN) or 0
        self._start(None)

    def _start(self, space: SearchSpace | None) -> None:
        self.space = space
        self.trials: list[FrozenTrial] = []
        self.masks: list[int] = []
        self.rows_of: dict[int, list[int]] = {}
        self._steps: dict[int, int] = {}
        self._reports = Reports()
        self._constraint_keys: dict[str, int] = {}
        self._constraints = _Rows(0)
        self._measured = _Rows(len(self.signs))
        self.running: dict[int, FrozenTrial] = {}
        self.interrupted: dict[int, int | None] = {}
        self.has_other_params = False
        self.n_read = 0
        self.waiting: set[int] = set()
        self._compared: tuple[object, int, Comparison] | None = None
        self._facts = _Rows(4)
        self._values = _Rows(len(self.signs))
        self._scores = _Rows(0)
        self._packed = _Rows((len(self.space or ()) + 63) // 64, np.uint64)

    def sync(self, study: Study | Snapshot) -> History:
        with self.lock:
            if self.space is None and (record := Records(study).get(SPACE)) is not None:
                self._start(SearchSpace.of(record))
            trials = study.get_trials(deepcopy=False)
            unsettled = sorted([*self.running, *self.waiting, *range(self.n_read, len(trials))])
            self.running, self.waiting, self.n_read = {}, set(), len(trials)
            for number in unsettled:
                self._read(trials[number])
        return self

    def _read(self, trial: FrozenTrial) -> None:
        mask = subset_of(trial) if self.space is not None else 0
        if trial.state == TrialState.WAITING:
            self.waiting.add(trial.number)
        elif trial.state == TrialState.RUNNING:
            self.running[trial.number] = trial
        elif trial.state == TrialState.FAIL and not self._failed_for_good(trial, mask):
            self.interrupted[trial.number] = mask
        elif mask is not None:
            self._add(trial, mask)
        elif self.space is not None and trial.state == TrialState.COMPLETE:
            self._add(trial, self.space.mask_meant_by(trial.params))  # Added by hand, or older than the space.
        elif self.space is not None and (mask := self.space.mask_of_params(trial.params)):
            self._add(trial, mask)

    def _failed_for_good(self, trial: FrozenTrial, mask: int | None) -> bool:
        """A user's objective does not say why it failed, so its subset gets a second try before that is believed."""
        if trial.number < self._retried_below:
            return False
        if (error := error_of(trial)) is not None:
            return error != INTERRUPTED
        return mask is not None and mask in self.interrupted.values()

    def _add(self, trial: FrozenTrial, mask: int) -> None:
        self.rows_of.setdefault(mask, []).append(len(self.trials))
        self.trials.append(trial)
        self.masks.append(mask)
        size, cost, is_feasible = 0, 0, self._add_constraints(trial.constraints)
        if self.space is not None:
            on = self.space.on(mask)
            size, cost = self.space.size(on), self.space.cost(on)
            is_feasible &= bool(self.space.allows(on))
            self.has_other_params |= not trial.params.keys() <= self.space.index_of.keys()
        values = np.full(len(self.signs), np.nan)
        if trial.state == TrialState.COMPLETE and np.isfinite(trial.values).all():
            values = self.signs * np.array(trial.values)[self._order]
            self._reports.add(trial.intermediate_values, trial.values[0], self.signs[0], size, cost)
        self._measured.append(values)
        self._values.append(values if is_feasible else np.nan)
        scores = self._by_step(trial)
        self._scores.append(scores if is_feasible and trial.state != TrialState.FAIL else np.nan)
        self._facts.append((size, cost, is_feasible and np.isfinite(values).all(), is_feasible))
        self._packed.append(self._pack(mask))

    def _add_constraints(self, constraints: dict[str, float]) -> bool:
        for key in sorted(constraints.keys() - self._constraint_keys.keys()):
            self._constraint_keys[key] = len(self._constraint_keys)
            self._constraints.widen(len(self._constraint_keys))
        self._constraints.append([constraints.get(key, np.nan) for key in self._constraint_keys])
        return all(value <= 0 for value in constraints.values())

    def _by_step(self, trial: FrozenTrial) -> np.ndarray:
        if new := sorted(trial.intermediate_values.keys() - self._steps.keys())[: _MOST_FOLDS - len(self._steps)]:
            self._steps |= {step: at for at, step in enumerate(new, len(self._steps))}
            self._scores.widen(len(self._steps))
        return self.signs[0] * np.array([trial.intermediate_values.get(step, np.nan) for step in self._steps])

    def fold_scores(self, trial: FrozenTrial) -> np.ndarray:
        return self._by_step(trial)[: len(self.steps)]

    @property
    def steps(self) -> dict[int, int]:
        """The place in `scores` of each step; none unless the reports are shown to be folds."""
        return self._steps if self._reports.are_folds else {}

    def _pack(self, mask: int) -> np.ndarray:
        return np.frombuffer(mask.to_bytes(8 * self._packed.array.shape[1], "little"), np.uint64)

    @property
    def sizes(self) -> np.ndarray:
        return self._facts.array[:, 0]

    @property
    def costs(self) -> np.ndarray:
        return self._facts.array[:, 1]

    @property
    def complete(self) -> np.ndarray:
        """Finished, and feasible: those that can be chosen."""
        return self._facts.array[:, 2] > 0

    @property
    def feasible(self) -> np.ndarray:
        return self._facts.array[:, 3] > 0

    @property
    def constraints(self) -> np.ndarray:
        """Rows by constraints; NaN where a trial set none."""
        return self._constraints.array

    @property
    def measured(self) -> np.ndarray:
        """`values`, with those of infeasible trials."""
        return self._measured.array

    @property
    def values(self) -> np.ndarray:
        """Rows by objectives; NaN unless complete."""
        return self._values.array

    @property
    def scores(self) -> np.ndarray:
        return self._scores.array[:, : len(self.steps)]

    def switched_on(self, rows: np.ndarray) -> np.ndarray:
        packed = self._packed.array[rows].view(np.uint8)
        return np.unpackbits(packed, axis=1, count=len(self.space or ()), bitorder="little").astype(bool)

    def distances(self, mask: int) -> np.ndarray:
        return np.bitwise_count(self._packed.array ^ self._pack(mask)).sum(axis=1)

    def luck(self, anchor: Anchor | None, values: np.ndarray, scores: np.ndarray) -> np.ndarray | None:
        """By row, how far luck alone might put it ahead of the anchor; None until that has finished."""
        rows = [row for row in self.rows_of.get(anchor.mask, ()) if self.complete[row]] if anchor else []
        if anchor is None or not rows:
            return None
        own = scores[max(rows, key=values.__getitem__)]
        return anchor.luck_of(own, scores, self.distances(anchor.mask), len(self.steps))

    def merits(self, anchor: Anchor | None, values: np.ndarray, luck: np.ndarray | None) -> np.ndarray:
        """Values less luck, and less the price of any columns beyond the anchor's."""
        if anchor is None or luck is None:
            return values
        return np.asarray(values - luck - anchor.price * np.maximum(np.sqrt(self.sizes) - np.sqrt(anchor.size), 0))

    def against(
        self,
        rule: Rule,
        values: np.ndarray,
        scores: np.ndarray,
        eligible: np.ndarray,
        best: int,
        luck: np.ndarray | None,
    ) -> Comparison:
        is_smaller = self.sizes < (0 if rule.anchor is None or luck is None else rule.anchor.size)
        luck = np.zeros(len(values)) if luck is None else luck
        return rule.compare(values, scores, self.costs, eligible, best, len(self.steps), luck, is_smaller)

    def best(self, values: np.ndarray) -> int:
        tied = np.flatnonzero(values == np.nanmax(values))
        return int(tied[np.argmin(self.costs[tied])])

    def compare(self, rule: Rule, values: np.ndarray) -> tuple[int, Comparison]:
        """The best row, and how the others stand against it."""
        # The sampler and then the pruner, at every fold, ask the same question.
        question = (rule, len(values))
        if self._compared is None or self._compared[0] != question or len(self.signs) > 1:
            luck = self.luck(rule.anchor, values, self.scores)
            best = self.best(self.merits(rule.anchor, values, luck))
            self._compared = question, best, self.against(rule, values, self.scores, self.complete, best, luck)
        return self._compared[1:]

    def estimates(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`values` of these rows, with a pruned trial's filled in from how it fared on the steps that it ran."""
        estimates, done = values[rows], self.complete[rows]
        is_open = np.isnan(estimates)
        if not is_open.any() or not done.any() or not self._steps:
            return estimates
        if not self.steps:
            return np.array(
                [
                    self._by_last_report(row, rows[done], values) if is_open[i] else values[row]
                    for i, row in enumerate(rows)
                ]
            )
        scores, costs = self.scores[rows], self.costs[rows]
        means, _ = mean_and_error(scores[done], len(self.steps))
        if not (reported := np.isfinite(means)).any():
            return estimates
        fold_effects, _ = mean_and_error((scores[done] - means[:, None]).T, len(self.steps))
        adjusted, _ = mean_and_error(scores - fold_effects, len(self.steps))
        added = added_at(costs, costs[done][reported], (estimates[done] - means)[reported])
        return np.where(is_open, adjusted + added, estimates)

    def errors(self, rows: np.ndarray) -> np.ndarray:
        """How far off the estimates of these rows may be for the folds that they lack; NaN where that is unknown."""
        scores, n_folds = self.scores[rows], len(self.steps)
        counts = np.isfinite(scores).sum(axis=1)
        if n_folds < 2 or len(whole := scores[counts == n_folds]) < 2:
            return np.full(len(rows), np.nan)
        noise = (whole - whole.mean(axis=1, keepdims=True)).var(axis=0, ddof=1).sum() / (n_folds - 1)
        return np.sqrt(noise * (1 / np.where(counts > 0, counts, np.nan) - 1 / n_folds))

    def _by_last_report(self, row: int, finished: np.ndarray, values: np.ndarray) -> float:
        """On a learning curve: the last report, plus what finished trials went on to gain from that step."""
        trial = self.trials[row]
        if trial.state != TrialState.PRUNED or (step := trial.last_step) is None:
            return np.nan
        theirs = self.signs[0] * np.array([self.trials[r].intermediate_values.get(step, np.nan) for r in finished])
        if not (known := np.isfinite(theirs)).any():
            return np.nan
        gain = added_at(self.costs[row], self.costs[finished][known], (values[finished] - theirs)[known])
        return float(self.signs[0] * trial.intermediate_values[step] + gain)

    def abandoned(self) -> dict[int, int | None]:
        """The subsets of trials that were cut off, by trial number: failed once, or left by a dead process."""
        ended = set(filter(process_has_ended, {worker_of(trial) or "" for trial in self.running.values()}))
        dead = [trial for trial in self.running.values() if worker_of(trial) in ended]
        return self.interrupted | {trial.number: subset_of(trial) for trial in dead}
