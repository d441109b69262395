"""The examination of a search's choice, as trials and a record of its study."""

from dataclasses import dataclass, replace

import numpy as np
from optuna import Study

from optsel.data.names import positions
from optsel.landscape.landscape import Landscape
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.pruner import FoldPruner
from optsel.plugin.search_space import SearchSpace
from optsel.search.examining.contrasts import PairedFits, Run
from optsel.search.examining.examination import Examiner
from optsel.search.examining.likeness import likeness_to
from optsel.search.growing.ladder import Ladder
from optsel.search.plan import Workplace
from optsel.search.problem import Problem
from optsel.search.trials.trial_queue import TrialQueue
from optsel.store import records
from optsel.store.records import Records
from optsel.store.schema import Examination


@dataclass(frozen=True)
class _Trials:
    """The examination's subsets become trials, unless they are already, or lie outside the user's limits."""

    queue: TrialQueue
    space: SearchSpace
    params: dict[str, object]
    n_trials: int | None

    def _is_new(self, mask: int) -> bool:
        return bool(self.space.allows(self.space.on(mask))) and not self.queue.holds(mask, self.params)

    def admitted(self, masks: list[int]) -> list[int]:
        new = list(filter(self._is_new, masks))
        refused = [] if (room := self.queue.room(self.n_trials)) is None else new[room:]
        return [mask for mask in masks if mask not in refused]

    def enter(self, mask: int, run: Run) -> None:
        if self._is_new(mask):
            self.queue.add(mask, self.params, run.scores, run.failure, self.n_trials)


def examine_choice(
    problem: Problem,
    study: Study,
    place: Workplace,
    queue: TrialQueue,
    n_trials: int | None,
    clock: TimedExecutor,
    seconds_per_fit: float,
) -> None:
    with place.store.guarded():
        stored, landscape = Records(study), Landscape(study)
    space, names = SearchSpace.of(stored[records.SPACE]), problem.data.table.names
    of_trials, earlier = stored[records.FINALISTS].of_trials, stored.get(records.EXAMINATION)
    chosen = landscape.chosen()
    if (
        earlier is not None
        and earlier.of_trials == of_trials
        and (earlier.complete or earlier.trial != chosen["trial"] or queue.room(n_trials) == 0)
    ):
        return
    mask, params = space.mask_of_columns(positions(chosen["columns"], names, "The study")), chosen.get("params", {})
    order = positions(stored[records.PRIOR].weights, names, "The study")
    likeness = place.pool.run(likeness_to, problem.ranking_rows(), space, mask, order, problem.seed)
    own = set(map(tuple, problem.space.members))
    blocks = frozenset(i for i, members in enumerate(space.members) if len(members) > 1 and tuple(members) not in own)
    report = landscape.relevance
    is_sure = np.full(len(names), bool(landscape.found_signal)) if report is None else report["status"] == "confirmed"
    objective, stops_early = problem.trial_objective(not place.pool.is_local), isinstance(study.pruner, FoldPruner)
    examiner = Examiner(
        PairedFits(place.pool, objective, params, problem.folds(), clock, stops_early, seconds_per_fit),
        space,
        mask,
        replace(likeness, blocks=blocks),
        set(space.switches_of(np.flatnonzero(is_sure).tolist())),
        _Trials(queue, space, params, n_trials),
        Ladder.of(problem, place.pool, order, clock) if stops_early else None,
    )
    findings = examiner.findings(lets_others_in=problem.options.incumbents is None or n_trials is not None)
    with place.store.guarded():
        stored.put(records.EXAMINATION, Examination(of_trials, int(chosen["trial"]), findings, examiner.is_complete))
