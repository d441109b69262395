"""What a search is about, checked before any work: its rows, folds, metric and space, and its fingerprint."""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.fingerprint import fingerprint
from optsel.data.samples import CELLS_PER_SECOND, automatic_rows, quick_sample, stratified_sample
from optsel.data.seeds import derive_seed, resolve_seed
from optsel.data.splits import Fold, as_many_as_fit, describe_folds, is_fixed, make_folds
from optsel.models import Learner
from optsel.models.families.family import MOST_SETTLING_ROWS
from optsel.models.objective import Objective
from optsel.models.scoring import Scoring
from optsel.plugin.equivalence import Rule
from optsel.plugin.search_space import SearchSpace
from optsel.search.candidates import without
from optsel.search.options import Options, count_subsets
from optsel.search.ranking.votes import MOST_VOTED
from optsel.search.sizing import Sizing
from optsel.store.schema import Curve, Settings, pack_rows, unpack_rows
from optsel.structure.wild import tamed

# Raised whenever a change to the models or the rules would change scores, so that old ones are not mixed in.
_METHOD = 8
# The curve takes as few folds as validate this many rows. With more folds than this, it makes five of its own.
_ROWS_FOR_CURVE, _MOST_CURVE_FOLDS = 12_000, 10
# Predicting is cheap, and the validation rows decide how noisy a score is. Past so many, the noise of refitting does.
_VALIDATED_PER_FITTED, _AMPLY_VALIDATED = 3, 15_000
# Beside their columns, the steps of a search cost as much as so many more. With fewer rows, they get no quicker.
_OVERHEAD_COLUMNS, _FEWEST_HURRIED_ROWS = 40, 500
# Each rung trains on this many times the rows of the last. The most bounds the memory of one fit.
_FIRST_RUNG_ROWS, _RUNG_GROWTH, _MOST_RUNG_ROWS = 10_000, 4, 250_000


@dataclass(frozen=True, eq=False)
class Problem:
    """`data` is the part of the pool's table that `rows` names, or all of it.

    `splits` counts rows of `data`, while the folds that methods return count rows of the pool's table.
    """

    options: Options
    data: Dataset
    rows: np.ndarray | None
    seed: int
    cv: Any
    splits: list[Fold]
    splits_repeat: bool
    space: SearchSpace
    scoring: Scoring
    rule: Rule
    left_out: tuple[str, ...] = ()  # A sentence for each column that the user's estimator fails on.
    curve: Curve | None = None
    hurried_rows: int | None = None  # For each fit, where a timeout leaves no room for the usual number.
    memo: dict[Any, Any] = field(default_factory=dict)  # What later stages of this run may need again.

    @classmethod
    def of(cls, options: Options, whole: Dataset, rows: np.ndarray | None = None) -> Problem:
        data = whole if rows is None else whole.rows(rows)
        seed, unread = resolve_seed(options.random_state), options.learner.unread(whole)
        space = without(options.space(whole.table.names), {*data.label_columns, *unread})
        if clash := [
            name for name in data.adjusted_for if whole.table.names.index(name) in {*space.always, *space.switch_of}
        ]:
            raise ValueError(
                f"adjust_for names {clash[0]!r}, which is then never selected. It cannot also be in always or in a "
                "feature group, and other columns must be left to choose from."
            )
        if options.is_exhaustive and not options.has_own_filter:
            count_subsets(space)
        cv = options.cv if rows is None else as_many_as_fit(options.cv, data)
        splits = make_folds(cv, data, seed)
        # A splitter that draws on global randomness gives other folds each time: its first ones are stored.
        is_foreign = hasattr(cv, "split") and not type(cv).__module__.startswith("sklearn")
        repeat = not is_foreign or fingerprint(make_folds(cv, data, seed)) == fingerprint(splits)
        scoring = Scoring.of(options.scoring, data, options.learner, splits)
        if options.positive_class is not None:
            scoring.check_knows_positive()
        rule = Rule(options.tolerance, scoring.scale(data), scoring.top)
        problem = cls(
            options, data, rows, seed, cv, splits, repeat, space, scoring, rule, tuple(filter(None, unread.values()))
        )
        problem.learner.check(data)
        return problem

    def resumed(self, settings: Settings) -> Problem:
        """With the seed and folds that an earlier run drew."""
        splits = self.splits
        if settings.fold_rows is not None:
            splits = [(unpack_rows(train), unpack_rows(test)) for train, test in settings.fold_rows]
        elif settings.seed != self.seed:
            splits = make_folds(self.cv, self.data, settings.seed)
        return replace(self, seed=settings.seed, splits=splits, memo={})

    def hurried(self, seconds: float | None, workers: int) -> Problem:
        """With as many rows for each fit as let the ranking take these seconds."""
        if seconds is None:
            return self
        folds, width = self.curve_folds(), min(len(self.space), MOST_VOTED) + _OVERHEAD_COLUMNS
        n_rows = max(_FEWEST_HURRIED_ROWS, int(seconds * CELLS_PER_SECOND / width / -(-len(folds) // workers)))
        return self if n_rows >= len(folds[0][0]) else replace(self, hurried_rows=n_rows, memo={})

    def guided(self, curve: Curve | None, space: SearchSpace) -> Problem:
        """With the model and the first choice that the plan settled on."""
        return replace(self, curve=curve, rule=self.rule.anchored(curve, space))

    @property
    def learner(self) -> Learner:
        learner = replace(self.options.learner, seed=self.seed, balance=bool(self.options.balance))
        return learner.suited(self.data.target, min(len(self.splits[0][0]), self.most_rows or self.data.n_rows))

    def sizing(self) -> Sizing:
        # The smooth loss speaks only for the default metric, and the user's own model need not be calibrated.
        trusts_loss = self.options.scoring is None and self.learner.IS_BUILT_IN and self.data.target.LOSS_HELPS_SIZE
        return Sizing(
            self.rule, self.scoring.span(tamed(self.data)), self.data.n_rows, trusts_loss, self.data.target.COLUMN_PRICE
        )

    @cached_property
    def column_price(self) -> float:
        return self.sizing().price

    def objective(self, single_thread: bool = False) -> Objective:
        return Objective(replace(self.learner, single_thread=single_thread), self.scoring, self.options.tuning)

    def trial_objective(self, single_thread: bool = False) -> Objective:
        """With the members and weights that the curve chose for the trials."""
        objective = self.objective(single_thread)
        if self.curve is None:
            return objective
        return replace(objective, learner=objective.learner.as_stored(self.curve.families, self.curve.weights))

    def fingerprint(self) -> str:
        is_seeded = self.options.random_state is not None
        splits: Any = self.cv
        if self.splits_repeat:
            splits = self.splits if is_seeded else make_folds(self.cv, self.data, 0)
        options = self.options.identity() | {"random_state": self.seed if is_seeded else None}
        return fingerprint(self.data, splits, _METHOD, self.most_rows, options)

    def settings(self) -> Settings:
        data, target, options = self.data, self.data.target, self.options
        most_rows, relevance = self.most_rows, options.filter(0, 1)
        is_sampled = most_rows is not None and any(len(train) > most_rows for train, _ in self.splits)
        return Settings(
            target=target.name,
            task=target.task,
            classes=target.class_names,
            class_rows=target.class_rows,
            n_rows=data.n_rows,
            n_events=target.n_events,
            n_competing=None if (competing := target.of_competing_events()) is None else competing.n_events,
            adjusted_for=list(data.adjusted_for) or None,
            confounded=data.confounded,
            n_groups=None if data.groups is None else int(data.groups.max()) + 1,
            has_time=data.time is not None,
            n_columns=len(data.table.names),
            kinds=dict(Counter(data.table.kinds)),
            metric=self.scoring.name,
            estimator=options.learner.name,
            folds=describe_folds(options.cv, data, len(self.splits)),
            fold_rows=None if self.splits_repeat else [list(map(pack_rows, fold)) for fold in self.splits],
            rows_per_fit=most_rows if is_sampled else None,
            balance=bool(options.balance),
            tolerance=options.tolerance if isinstance(options.tolerance, str) else float(options.tolerance),
            scale=self.rule.scale,
            fdr=None if relevance is None else relevance.fdr,
            seed=self.seed,
        )

    def folds(self) -> list[Fold]:
        return self._kept("folds", lambda: self._placed(self.splits, self.most_rows))

    def curve_folds(self) -> list[Fold]:
        return self._kept("curve folds", lambda: self._placed(self._curve_splits(), self.most_rows))

    def whole_curve_folds(self) -> list[Fold]:
        """The same folds with the rows that the final model would get, unless the user has set a limit."""
        is_automatic = self.options.max_rows == "auto" and self.most_rows is not None and not self.hurried_rows
        n_ranked = len(self.curve.fold_orders) if self.curve and self.curve.fold_orders else None
        return self._placed(self._curve_splits()[:n_ranked], MOST_SETTLING_ROWS if is_automatic else self.most_rows)

    @cached_property
    def rung_sizes(self) -> list[int]:
        """The training rows of the folds on which close calls are decided. The largest comes once for each fold."""
        splits = self._curve_splits(every=True)
        is_automatic = self.options.max_rows == "auto" and self.options.learner.IS_BUILT_IN
        if not is_automatic or self.most_rows is None or len(splits[0][0]) < 2 * self.most_rows:
            return []
        sizes, top = [_FIRST_RUNG_ROWS], min(len(splits[0][0]), _MOST_RUNG_ROWS)
        while sizes[-1] < top:
            sizes.append(_RUNG_GROWTH * sizes[-1])
        return [size for size in sizes if 2 * size <= top] + [top] * len(splits)

    def rung(self, number: int) -> Fold:
        def drawn() -> Fold:
            size = self.rung_sizes[number]
            split = self._curve_splits(every=True)[number - self.rung_sizes.index(size)]
            return self._placed([split], size, is_rung=True)[0]

        return self._kept(("rung", number), drawn)

    def _kept[Result](self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]  # type: ignore[no-any-return]

    def _curve_splits(self, every: bool = False) -> list[Fold]:
        splits = self.splits
        if len(splits) > _MOST_CURVE_FOLDS and not is_fixed(self.cv):
            with contextlib.suppress(ValueError):  # The user's folds may fit a table that ours do not.
                splits = make_folds(as_many_as_fit(5, self.data), self.data, self.seed)
        splits = splits[::-1]  # In time, the last is most like the whole.
        validated = np.cumsum([len(test) for _, test in splits])
        return splits if every else splits[: max(2, int(np.searchsorted(validated, _ROWS_FOR_CURVE)) + 1)]

    def ranking_rows(self) -> np.ndarray:
        """Those that the final order reads."""
        rows = self.learning_rows()
        rows = np.arange(self.data.n_rows) if rows is None else rows
        if self.most_rows is None:
            return rows
        local = rows if self.rows is None else np.flatnonzero(np.isin(self.rows, rows))
        local = quick_sample(self.data, local, 2 * self.most_rows, self.seed)
        return local if self.rows is None else self.rows[local]

    def learning_rows(self) -> np.ndarray | None:
        """The rows that the filter and the ranking may see; None for all. A fixed test set stays unseen."""
        if not is_fixed(self.cv) and self.data.is_made is None:
            return self.rows
        trained = np.unique(np.concatenate([train for train, _ in self.splits]))
        return trained if self.rows is None else self.rows[trained]

    @property
    def most_rows(self) -> int | None:
        if self.hurried_rows is not None:
            return self.hurried_rows
        if self.options.max_rows != "auto":
            return self.options.max_rows  # type: ignore[no-any-return]
        is_sampled = self.options.learner.IS_BUILT_IN or self.data.table.is_at_hand is not None
        return automatic_rows(self.data.n_rows) if is_sampled else None

    def _placed(self, splits: list[Fold], most: int | None, is_rung: bool = False) -> list[Fold]:
        folds, sample = [], stratified_sample if is_rung else quick_sample
        for train, test in splits:
            seed = derive_seed(self.seed, int(test[0]), 0)
            if most is not None:
                validated = min(_VALIDATED_PER_FITTED * most, np.inf if is_rung else max(most, _AMPLY_VALIDATED))
                train, test = sample(self.data, train, most, seed), sample(self.data, test, int(validated), seed)
            folds.append((train, test) if self.rows is None else (self.rows[train], self.rows[test]))
        return folds
