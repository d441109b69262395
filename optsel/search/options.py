"""The settings of a search, checked, and the Optuna plugins that they ask for."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler, BruteForceSampler, GridSampler

from optsel.data.dataset import Dataset
from optsel.data.limits import MAX_EXHAUSTIVE_SUBSETS
from optsel.models import Learner, learner_for
from optsel.models.fitting import fresh
from optsel.models.tuning import Tuning
from optsel.plugin.building import build_space
from optsel.plugin.equivalence import Anchor, Rule
from optsel.plugin.internals import copy_of
from optsel.plugin.pruner import FoldPruner
from optsel.plugin.sampler.subset_sampler import SubsetSampler
from optsel.plugin.search_space import SearchSpace
from optsel.relevance.filter import RelevanceFilter
from optsel.search.incumbents import Incumbents
from optsel.store.schema import Budget, Prior
from optsel.structure.adjusting import adjusted
from optsel.structure.finding import examine

# The automatic budget before the choice. The curve has done most of the work, so it is a few trials for a large pick;
# the most where few switches or a small pick make alternatives easy to find; and the least where fits are costly.
_LEAST_TRIALS, _MOST_TRIALS, _FEW_SWITCHES, _CELLS_FOR_TRIALS = 12, 60, 8, 700_000
_SMALL_PICK, _TRIALS_PER_PARAMETER = 3, 15
# Of a stated budget, this much is kept back to examine the choice.
_TRIALS_PER_COLUMN, _MOST_FOR_EXAMINATION = 2, 0.4
# Limits that leave room for at most this many switches set the size, so the work is to find good columns.
# Otherwise it is to shed them. The shares are those of the trials spent on shedding.
_TIGHT, _SHARE_IF_TIGHT, _SHARE_IF_LOOSE = 12, 0.2, 0.85


@dataclass(frozen=True)
class Options:
    """The parameters of `SubsetSearch` that bear on its result."""

    estimator: Any
    scoring: Any
    cv: Any
    relevance: Any
    tolerance: Any
    n_trials: Any
    timeout: float | None
    min_features: int
    max_features: int | None
    always: Any
    feature_groups: Any
    costs: Any
    max_cost: float | None
    param_distributions: Mapping[str, BaseDistribution] | None
    sampler: Any
    pruner: Any
    random_state: Any
    task: str
    positive_class: Any
    balance: bool
    max_rows: Any
    select: Any
    callbacks: Any
    start_from: Any
    adjust_for: Any

    def __post_init__(self) -> None:
        Rule(self.tolerance)
        count = "a whole number of at least 1"
        checks = {
            "n_trials": (self.n_trials == "auto" or _is_count(self.n_trials), f"'auto' or {count}"),
            "timeout": (
                self.timeout is None or (isinstance(self.timeout, Real) and self.timeout > 0),
                "seconds or None",
            ),
            "relevance": (
                self.relevance in ("auto", None) or isinstance(self.relevance, RelevanceFilter | float),
                "'auto', a false discovery rate, None or a RelevanceFilter",
            ),
            "sampler": (
                self.sampler in ("exhaustive", None) or isinstance(self.sampler, BaseSampler),
                "None, 'exhaustive' or an Optuna sampler",
            ),
            "pruner": (self.pruner is None or isinstance(self.pruner, BasePruner), "None or an Optuna pruner"),
            "callbacks": (
                self.callbacks is None or (isinstance(self.callbacks, Sequence) and all(map(callable, self.callbacks))),
                "None or a list of functions of (study, trial)",
            ),
            "max_rows": (self.max_rows in ("auto", None) or _is_count(self.max_rows), f"'auto', None or {count}"),
            "select": (self.select in ("smallest", "best") or _is_count(self.select), f"'smallest', 'best' or {count}"),
        }
        for name, (is_valid, expected) in checks.items():
            if not is_valid:
                raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        learner_for(self.estimator)
        if self.start_from is not None and self.is_exhaustive:
            raise ValueError("An exhaustive search tries every subset, so it takes no start_from.")
        if isinstance(self.sampler, BruteForceSampler | GridSampler):
            raise ValueError(
                f"{type(self.sampler).__name__} cannot follow a space's limits. Pass sampler='exhaustive'."
            )

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Options:
        chosen = {field.name: params[field.name] for field in fields(cls)}
        if hasattr(chosen["cv"], "__next__"):
            chosen["cv"] = list(chosen["cv"])
        return cls(**chosen)

    @property
    def learner(self) -> Learner:
        return learner_for(self.estimator, is_tuned=bool(self.param_distributions))

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning.of(self.param_distributions, self.learner.parameter_names())

    @cached_property
    def incumbents(self) -> Incumbents | None:
        return None if self.start_from is None else Incumbents.of(self.start_from)

    @property
    def is_exhaustive(self) -> bool:
        return self.sampler == "exhaustive" or getattr(self.sampler, "exhaustive", False)

    @property
    def trials_decide(self) -> bool:
        """Whether the answer comes more from the trials than from the curve and its held-out score."""
        return self.sampler is not None or bool(self.param_distributions)

    @property
    def has_own_filter(self) -> bool:
        return isinstance(self.relevance, RelevanceFilter)

    def prepare(self, X: Any, y: Any, outer_cv: Any = None, **rows: Any) -> Dataset:
        cvs = [self.cv, getattr(self.relevance, "cv", None), outer_cv]
        hints = {"task": self.task, "metric": self.scoring, "estimator": self.estimator}
        data = examine(X, y, **rows, **hints, cvs=cvs, positive=self.positive_class)
        return adjusted(data, self.adjusted) if self.adjusted else data

    @property
    def adjusted(self) -> list[Any]:
        named = () if self.adjust_for is None else self.adjust_for
        return [named] if isinstance(named, str | Integral) else list(named)

    def budget(self) -> Budget:
        values: tuple[Any, ...] = (self.n_trials, self.timeout, self.select)
        return Budget(*(value.item() if hasattr(value, "item") else value for value in values))

    def identity(self) -> dict[str, Any]:
        """What must stay the same between runs of one study. The folds stand for `cv`."""
        free = {"cv", "callbacks", "start_from", *self.budget().stored()}
        chosen = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in free}
        if isinstance(self.sampler, SubsetSampler):  # Without a seed of its own, it holds a random one.
            chosen["sampler"] = self.sampler.guided(0, Prior({}, {}, True), Rule())
        return chosen | ({} if self.incumbents is None else {"start_from": self.incumbents})

    def space(self, names: Sequence[str]) -> SearchSpace:
        limits = (self.always, self.min_features, self.max_features, self.costs, self.max_cost)
        return build_space(list(names), self.feature_groups, *limits)

    def filter(self, seed: int, n_jobs: int, always: Sequence[str] = ()) -> RelevanceFilter | None:
        """It takes the columns of `always` and `adjust_for` as given."""
        always = [*always, *self.adjusted]
        if self.has_own_filter:
            own = [self.relevance.given] if isinstance(self.relevance.given, str) else self.relevance.given
            return fresh(self.relevance).set_params(given=tuple(dict.fromkeys([*own, *always])))  # type: ignore[no-any-return]
        rate = {} if self.relevance == "auto" else {"fdr": self.relevance}
        return (
            None
            if self.relevance is None
            else RelevanceFilter(**rate, random_state=seed, n_jobs=n_jobs, given=tuple(always))
        )

    def trial_counts(self, space: SearchSpace, anchor: Anchor | None, n_rows: int) -> tuple[int, int | None]:
        """The trials before the choice, and in all: None for as many more as its examination takes.

        `n_rows` is what each fit trains on.
        """
        if self.is_exhaustive:
            count = count_subsets(space) if self.n_trials == "auto" else min(count_subsets(space), int(self.n_trials))
            return count, count
        if self.n_trials == "auto":
            return self._automatic_trials(space, anchor, n_rows), None
        total, size = int(self.n_trials), len(space) if anchor is None else anchor.mask.bit_count()
        kept_back = min(int(_MOST_FOR_EXAMINATION * total), _TRIALS_PER_COLUMN * (size + 1))
        return total - kept_back * (len(space) > _SMALL_PICK), total  # The fewest switches are soon all tried anyway.

    def _automatic_trials(self, space: SearchSpace, anchor: Anchor | None, n_rows: int) -> int:
        trials = _MOST_TRIALS
        if anchor is not None:
            if len(space) > _FEW_SWITCHES and anchor.size > _SMALL_PICK:
                trials = min(trials, _LEAST_TRIALS + anchor.mask.bit_count() // 2)
            trials = min(trials, max(_LEAST_TRIALS, _CELLS_FOR_TRIALS // (n_rows * anchor.size)))
            if self.incumbents is not None and self.select == "smallest":  # They have met their rivals in the plan.
                trials = 1
        trials += _TRIALS_PER_PARAMETER * len(self.tuning.distributions)
        return trials if self.sampler is None or isinstance(self.sampler, SubsetSampler) else 2 * trials

    def make_sampler(self, seed: int, rule: Rule, space: SearchSpace, prior: Prior) -> BaseSampler:
        sampler = self.sampler
        if not isinstance(sampler, BaseSampler):
            is_tight = space.is_capped and space.nearest_allowed(range(len(space)), ()).bit_count() <= _TIGHT
            share = _SHARE_IF_TIGHT if is_tight else _SHARE_IF_LOOSE
            sampler = SubsetSampler(seed, simplify=share, exhaustive=self.is_exhaustive)
        return sampler.guided(seed, prior, rule) if isinstance(sampler, SubsetSampler) else copy_of(sampler)

    def make_pruner(self, rule: Rule) -> BasePruner:
        pruner = self.pruner or (NopPruner() if self.is_exhaustive else FoldPruner())
        return pruner.guided(rule) if isinstance(pruner, FoldPruner) else copy_of(pruner)


def count_subsets(space: SearchSpace) -> int:
    """Refuses past the limit of an exhaustive search."""
    if not space.is_capped and space.min_size == 1:
        n_empty = 0 if space.always else 1
        count = 2 ** len(space) - n_empty
    else:
        count = sum(1 for _ in itertools.islice(space.every_mask(), MAX_EXHAUSTIVE_SUBSETS + 1))
    if count > MAX_EXHAUSTIVE_SUBSETS:
        raise ValueError(
            f"An exhaustive search over {len(space):,} columns or groups is past the limit of "
            f"{MAX_EXHAUSTIVE_SUBSETS:,} subsets. Pass fewer columns, set max_features, or use the default sampler."
        )
    return int(count)


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
