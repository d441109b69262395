"""What a search is about, checked before any work: its rows, folds, metric and space, and its fingerprint."""

import base64
import zlib
from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np

from optsel.data.dataset import Dataset
from optsel.data.fingerprint import fingerprint
from optsel.data.selector import derive_seed, resolve_seed
from optsel.data.splits import Fold, as_many_as_fit, describe_folds, is_fixed, make_folds
from optsel.search.boosting import sized_params
from optsel.search.equivalence import Rule
from optsel.search.objective import Objective
from optsel.search.options import Options, count_subsets
from optsel.search.sampling import automatic_rows, sample_rows
from optsel.search.scoring import Scoring

# Below this many rows, the luck of the split is large enough to need two new ones.
_SMALL = 500


class Problem:
    """`rows` limits the search to part of `whole`. Folds that leave this class count rows of `whole`."""

    def __init__(self, options: Options, whole: Dataset, rows: np.ndarray | None = None) -> None:
        self.options, self.whole, self.rows = options, whole, rows
        self.data = whole if rows is None else whole.rows(rows)
        self.seed = resolve_seed(options.random_state)
        self.switches = options.switches(whole.table.names)
        if options.is_exhaustive and options.relevance in ("auto", None):
            count_subsets(self.switches)
        self._cv = options.cv if rows is None else as_many_as_fit(options.cv, self.data)
        self._folds = make_folds(self._cv, self.data, self.seed)
        self.scoring = Scoring.of(options.scoring, self.data, options.estimator, self._folds)
        self.objective().check(self.data)
        if options.positive_class is not None:
            self.scoring.check_knows_positive()
        self.rule = Rule(options.tolerance, self.scoring.scale(self.data))

        # A splitter that draws on global randomness gives other folds each time: its first ones are stored.
        is_foreign = hasattr(options.cv, "split") and not type(options.cv).__module__.startswith("sklearn")
        again = make_folds(self._cv, self.data, self.seed) if is_foreign else self._folds
        self._repeats = again is self._folds or fingerprint(again) == fingerprint(self._folds)

    def fingerprint(self) -> str:
        options = self.options
        splits: Any = self._folds if self._repeats else options.cv
        if self._repeats and options.random_state is None:
            splits = make_folds(self._cv, self.data, 0)
        model = sized_params(self.data.y, self.data.n_classes, 0) if options.estimator is None else None
        seed = None if options.random_state is None else self.seed
        return fingerprint(self.data, splits, model, self._most_rows, options.identity() | {"random_state": seed})

    def settings(self) -> dict[str, Any]:
        """What is stored about the problem. It holds no row of the table."""
        data, options = self.data, self.options
        return {
            "target": data.target_name,
            "task": data.task,
            "classes": None if data.classes is None else list(map(str, data.classes)),
            "class_rows": None if data.classes is None else np.bincount(data.y, minlength=data.n_classes).tolist(),
            "n_rows": data.n_rows,
            "n_groups": None if data.groups is None else int(data.groups.max()) + 1,
            "has_time": data.time is not None,
            "n_columns": len(data.table.names),
            "kinds": dict(Counter(data.table.kinds)),
            "metric": self.scoring.name,
            "estimator": "LightGBM" if options.estimator is None else type(options.estimator).__name__,
            "folds": describe_folds(options.cv, data, len(self._folds)),
            "fold_rows": None if self._repeats else [[_packed(part) for part in fold] for fold in self._folds],
            "rows_per_fit": self._most_rows
            if max(len(t) for t, _ in self._folds) > (self._most_rows or np.inf)
            else None,
            "balance": bool(options.balance),
            "tolerance": options.tolerance if options.tolerance == "auto" else float(options.tolerance),
            "scale": self.rule.scale,
            "fdr": None if (relevance := options.filter(0, 1)) is None else relevance.fdr,
            "seed": self.seed,
        }

    def resume(self, settings: dict[str, Any]) -> None:
        """Take over the seed and folds that an earlier run drew."""
        if settings["fold_rows"] is not None:
            self._folds = [(_unpacked(train), _unpacked(test)) for train, test in settings["fold_rows"]]
        elif settings["seed"] != self.seed:
            self._folds = make_folds(self._cv, self.data, settings["seed"])
        self.seed = settings["seed"]

    def objective(self, single_thread: bool = False) -> Objective:
        options = self.options
        return Objective(options.estimator, self.scoring, self.seed, options.balance, options.tuning, single_thread)

    def folds(self) -> list[Fold]:
        return self._placed(self._folds)

    def new_folds(self) -> list[Fold]:
        """Other splits of the same rows; none where the user or the time order fixed the folds."""
        if not isinstance(self.options.cv, Integral) or self.data.time is not None:
            return []
        seeds = [derive_seed(self.seed, repeat) for repeat in range(2 if self.data.n_rows < _SMALL else 1)]
        return self._placed([fold for seed in seeds for fold in make_folds(self._cv, self.data, seed)])

    def learning_rows(self) -> np.ndarray | None:
        """The rows of `whole` that the filter and the ranking may see; None for all. A fixed test set stays unseen."""
        if not is_fixed(self.options.cv):
            return self.rows
        trained = np.unique(np.concatenate([train for train, _ in self._folds]))
        return trained if self.rows is None else self.rows[trained]

    @property
    def _most_rows(self) -> int | None:
        if self.options.max_rows != "auto":
            return self.options.max_rows  # type: ignore[no-any-return]
        return automatic_rows(self.data.n_rows) if self.options.estimator is None else None

    def _placed(self, folds: list[Fold]) -> list[Fold]:
        def place(part: np.ndarray, most: int | None, seed: int) -> np.ndarray:
            sample = sample_rows(self.data, part, most, seed)
            return sample if self.rows is None else self.rows[sample]

        # Predicting is cheap, and the validation rows decide how noisy a score is.
        most, seeds = self._most_rows, (derive_seed(self.seed, number, 0) for number in range(len(folds)))
        return [(place(train, most, s), place(test, most and 3 * most, s)) for (train, test), s in zip(folds, seeds)]


def _packed(rows: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.diff(rows, prepend=0).astype("<i4").tobytes())).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.cumsum(np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i4"), dtype=np.int64)
