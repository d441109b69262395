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
from sklearn.base import clone

from optsel.data.dataset import Dataset, prepare
from optsel.data.limits import MAX_EXHAUSTIVE_SUBSETS
from optsel.relevance.filter import RelevanceFilter
from optsel.search.equivalence import Rule
from optsel.search.internals import copy_of
from optsel.search.pruner import FoldPruner
from optsel.search.sampler import SubsetSampler
from optsel.search.scoring import task_of
from optsel.search.space import FeatureSpace
from optsel.search.switches import Switches
from optsel.search.tuning import Tuning

# These say how far a search goes and what is read from it, so they may change between runs of one study.
_NOT_IDENTITY = ("n_trials", "timeout", "select")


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
                self.relevance in ("auto", None) or isinstance(self.relevance, RelevanceFilter),
                "'auto', None or a RelevanceFilter",
            ),
            "sampler": (
                self.sampler in ("exhaustive", None) or isinstance(self.sampler, BaseSampler),
                "None, 'exhaustive' or an Optuna sampler",
            ),
            "pruner": (self.pruner is None or isinstance(self.pruner, BasePruner), "None or an Optuna pruner"),
            "max_rows": (self.max_rows in ("auto", None) or _is_count(self.max_rows), f"'auto', None or {count}"),
            "select": (self.select in ("smallest", "best") or _is_count(self.select), f"'smallest', 'best' or {count}"),
        }
        for name, (is_valid, expected) in checks.items():
            if not is_valid:
                raise ValueError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        if self.estimator is not None and (isinstance(self.estimator, type) or not hasattr(self.estimator, "fit")):
            raise ValueError(f"estimator must be a scikit-learn estimator or pipeline, not {self.estimator!r}.")
        if isinstance(self.sampler, BruteForceSampler | GridSampler):
            raise ValueError(
                f"{type(self.sampler).__name__} cannot follow a space's limits. Pass sampler='exhaustive'."
            )

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "Options":
        chosen = {field.name: params[field.name] for field in fields(cls)}
        if hasattr(chosen["cv"], "__next__"):
            chosen["cv"] = list(chosen["cv"])
        return cls(**chosen)

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning.of(self.param_distributions, self.estimator)

    @property
    def is_exhaustive(self) -> bool:
        return self.sampler == "exhaustive" or getattr(self.sampler, "exhaustive", False)

    def prepare(self, X: Any, y: Any, outer_cv: Any = None, **rows: Any) -> Dataset:
        cvs = [self.cv, getattr(self.relevance, "cv", None), outer_cv]
        task = task_of(self.scoring) if self.task == "auto" else self.task
        return prepare(X, y, **rows, cv=cvs, task=task, estimator=self.estimator, positive=self.positive_class)

    def extent(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in _NOT_IDENTITY}
        return {name: value.item() if hasattr(value, "item") else value for name, value in chosen.items()}

    def identity(self) -> dict[str, Any]:
        chosen = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _NOT_IDENTITY}
        return chosen | {"sampler": self._own_sampler(0), "cv": None}

    def switches(self, names: Sequence[str]) -> Switches:
        limits = ("feature_groups", "always", "min_features", "max_features", "costs", "max_cost")
        return FeatureSpace(names, **{name: getattr(self, name) for name in limits}).switches

    def filter(self, seed: int, n_jobs: int) -> RelevanceFilter | None:
        if self.relevance == "auto":
            return RelevanceFilter(random_state=seed, n_jobs=n_jobs)
        return None if self.relevance is None else clone(self.relevance)

    def budget(self, switches: Switches) -> int:
        if self.is_exhaustive:
            count = count_subsets(switches)
            return count if self.n_trials == "auto" else min(count, int(self.n_trials))
        if self.n_trials != "auto":
            return int(self.n_trials)
        trials = min(80, 50 + len(switches)) + 15 * len(self.tuning.distributions)
        return trials if self.sampler is None or isinstance(self.sampler, SubsetSampler) else 2 * trials

    def _own_sampler(self, seed: int) -> Any:
        sampler = copy_of(self.sampler)
        if isinstance(sampler, SubsetSampler) and not sampler.is_seeded:
            sampler.seed = seed
        return sampler

    def make_sampler(self, seed: int, rule: Rule, switches: Switches, hints: Mapping[str, Any]) -> BaseSampler:
        sampler = self._own_sampler(seed)
        if not isinstance(sampler, BaseSampler):
            # Under a binding limit the work is to find good columns; without one, to shed them.
            simplify = 0.2 if _is_tight(switches) else 0.85
            sampler = SubsetSampler(seed, simplify=simplify, exhaustive=self.is_exhaustive)
        if isinstance(sampler, SubsetSampler):
            sampler.prior = (hints["weights"] or None) if sampler.prior is None else sampler.prior
            sampler.similar = sampler.similar or hints["similar"]
            sampler.rule = rule
        return sampler

    def make_pruner(self, rule: Rule) -> BasePruner:
        if self.pruner is None and self.is_exhaustive:
            return NopPruner()
        pruner: BasePruner = copy_of(self.pruner) or FoldPruner()
        if isinstance(pruner, FoldPruner):
            pruner.rule = rule
        return pruner


def count_subsets(switches: Switches) -> int:
    """Refuses past the limit of an exhaustive search."""
    if not switches.is_capped and switches.min_size == 1:
        count = 2 ** min(len(switches), 64) - (not switches.always)
    else:
        count = sum(1 for _ in itertools.islice(switches.every_mask(), MAX_EXHAUSTIVE_SUBSETS + 1))
    if count > MAX_EXHAUSTIVE_SUBSETS:
        raise ValueError(
            f"An exhaustive search over {len(switches):,} columns or groups is past the limit of "
            f"{MAX_EXHAUSTIVE_SUBSETS:,} subsets. Pass fewer columns, set max_features, or use the default sampler."
        )
    return int(count)


def _is_tight(switches: Switches) -> bool:
    """Whether the limits leave room for only a few columns, so that they, not the tolerance, set the size."""
    return switches.is_capped and switches.nearest_allowed(range(len(switches)), ()).bit_count() <= 12


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
