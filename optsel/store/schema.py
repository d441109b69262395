"""The stored records, as types. A field's name is its key in the stored JSON; docs/format.md describes each."""

import base64
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from optsel.data.structure import Structure


class Record:
    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**stored)

    def stored(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


@dataclass(frozen=True)
class Settings(Record):
    """What a search is about. It holds no row of the table."""

    target: str | None
    task: str
    classes: list[str] | None
    class_rows: list[int] | None
    n_rows: int
    n_groups: int | None
    has_time: bool
    n_columns: int
    kinds: dict[str, int]
    metric: str
    estimator: str
    folds: str
    fold_rows: list[list[str]] | None
    rows_per_fit: int | None
    balance: bool
    tolerance: float | str
    scale: float | None
    fdr: float | None
    seed: int
    n_events: int | None = None
    n_competing: int | None = None
    adjusted_for: list[str] | None = None
    confounded: float | None = None

    @property
    def rows_by_class(self) -> dict[str, int]:
        return dict(zip(self.classes or (), self.class_rows or ()))

    @property
    def positive_class(self) -> str | None:
        return self.classes[1] if self.classes and len(self.classes) == 2 else None


class Found(Structure, Record):
    """What was found in the rows."""


@dataclass(frozen=True)
class Relevance(Record):
    columns: list[str]
    report: dict[str, list[Any]]
    shadow_quantiles: dict[str, list[float]]
    complete: bool


@dataclass(frozen=True)
class Prior(Record):
    """By column name: how promising it is, and which others might stand in for it. `order` holds every position."""

    weights: dict[str, float]
    similar: dict[str, list[str]]
    complete: bool
    order: list[int] | None = None


@dataclass(frozen=True)
class Curve(Record):
    """What cross-validating the selection chose. `seeds` holds positions in the space's columns; the first is its pick.

    `scores` pairs each size with its mean score. A larger subset must gain `price` for each unit by which the root of
    its size is larger. `fold_orders` holds each fold's first switches, and `fold_sizes` how many of them the other
    folds chose. The `families` with their `weights` score the trials.
    Only version 4 sets `ranking`, `luck` and `shrink`.
    """

    families: list[str]
    scores: list[list[float]]
    expected: float
    price: float
    seeds: list[list[int]]
    sets_size: bool
    widened: bool = False
    started_from: list[str] | None = None
    weights: list[float] | None = None
    fold_orders: list[list[int]] | None = None
    fold_sizes: list[int] | None = None
    ranking: str = ""
    luck: float = 0.0
    shrink: float = 1.0


@dataclass(frozen=True)
class Space(Record):
    """`members` and `always` hold positions in `columns`. Sizes count columns, the `always` ones included."""

    columns: list[str]
    labels: list[str]
    members: list[list[int]]
    always: list[int]
    min_size: int
    max_size: int
    costs: list[float] | None = None
    always_cost: float = 0.0
    max_cost: float | None = None


@dataclass(frozen=True)
class Budget(Record):
    """How far a search goes and what is read from it. These may change between runs of one study."""

    n_trials: int | str
    timeout: float | None
    select: int | str


@dataclass(frozen=True)
class Finalists(Record):
    """The choice lies among the first `of_trials` evaluations. `searched` is the budget that was spent by then.

    `chosen` is its trial, unless the tolerance decides. Only versions up to 4 scored some `trials` again.
    """

    of_trials: int
    trials: list[int]
    searched: int | None = None
    chosen: int | None = None


@dataclass(frozen=True)
class KnownSubjects(Record):
    """The score on new subjects and on known ones. `were_found` says that the folds keep each subject whole."""

    column: str
    metric: str
    new: float
    known: float
    were_found: bool

    def describe(self, show: Callable[[str], str] = repr) -> str:
        scores = (
            f"Knowing the subject in {show(self.column)} raises {self.metric}: about {self.new:.2g} on new subjects, "
            f"and {self.known:.2g} on more rows of those in the table."
        )
        if not self.were_found:
            return f"{scores} The score given is for known ones. For new ones, pass it as groups (--groups)."
        return (
            f"{scores} The model is for new ones. For known ones, pass groups=False (--independent), with that column "
            "as a category (--categorical)."
        )


@dataclass(frozen=True)
class Swap(Record):
    """Another switch in place of a chosen one, and the share of the loss that it recovers."""

    switch: int
    recovers: float
    stands_in: bool


@dataclass(frozen=True)
class Finding(Record):
    """About one chosen switch. `effect` and its `error` are in the metric's units."""

    switch: int
    effect: float
    error: float
    is_needed: bool
    is_indispensable: bool
    swaps: list[Swap]
    is_minor: bool = False

    @property
    def stand_ins(self) -> list[Swap]:
        return [swap for swap in self.swaps if swap.stands_in]

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**_with_parsed(stored, swaps=Swap))


@dataclass(frozen=True)
class Examination(Record):
    """Of the subset of one `trial`. It holds for the finalists that have the same `of_trials`."""

    of_trials: int
    trial: int
    findings: list[Finding]
    complete: bool

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**_with_parsed(stored, findings=Finding))


@dataclass(frozen=True)
class Description(Record):
    """Of the final model on one `trial`'s subset. `ratio` names the exponential of a coefficient, if it has a name."""

    trial: int
    effects: dict[str, dict[str, Any]]
    coefficients: dict[str, list[Any]] | None
    ratio: str | None
    baseline: list[list[float]] | None
    versions: dict[str, str]
    families: list[str] | None = None
    terms: dict[str, dict[str, float]] | None = None
    words: dict[str, list[str]] | None = None  # In memory only: the model has them.


@dataclass(frozen=True)
class Checks(Record):
    """Of all held-out predictions together. `calibration` pairs each bin's mean prediction with its mean outcome."""

    slope: float
    intercept: float
    calibration: list[list[float]]
    roc: dict[str, list[float]] | None = None
    net_benefit: list[float] | None = None
    prevalence: float | None = None
    at_time: float | None = None
    cuts: list[list[float]] | None = None


@dataclass(frozen=True)
class HeldOut(Record):
    """One model on one fold's unseen rows. The sheet's totals are stored beside the score."""

    score: float
    sheet: dict[str, Any]

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["score"], {name: total for name, total in stored.items() if name != "score"})

    def stored(self) -> dict[str, Any]:
        return {"score": self.score, **self.sheet}


@dataclass(frozen=True)
class Outcome(Record):
    """One resample's selection. Only an outer fold has the fields from `selected` on."""

    columns: list[str]
    params: dict[str, Any]
    optimistic: float = np.nan
    metric: str | None = None
    found_signal: bool | None = None
    budget: Budget | None = None
    families: list[str] | None = None
    shrink: float = 1.0
    selected: HeldOut | None = None
    all: HeldOut | None = None
    none: HeldOut | None = None
    base: HeldOut | None = None
    gain_error: float | None = None
    n_train: int | None = None
    n_test: int | None = None
    lasso: HeldOut | None = None
    lasso_size: int | None = None
    error: float | None = None
    n_parts: int | None = None
    ran_out_of_time: bool | None = None
    slope: float | None = None

    @property
    def held_out_scores(self) -> list[float]:
        return [model.score for model in (self.selected, self.all) if model is not None]

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(
            **_with_parsed(
                stored, budget=Budget, selected=HeldOut, all=HeldOut, none=HeldOut, base=HeldOut, lasso=HeldOut
            )
        )


@dataclass(frozen=True)
class AssessmentSettings(Record):
    task: str
    classes: list[str] | None
    metric: str
    top_score: int | None
    folds: str
    budget: Budget | None
    own_model: bool
    repeats: int = 1
    ignored_start: bool = False
    in_time: bool = False
    is_one_pass: bool = False
    trials_decided: bool = False

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**_with_parsed(stored, budget=Budget))


@dataclass(frozen=True)
class Subgroups(Record):
    """Each of `rows` holds one value of the column `name`, and its figures."""

    name: str | None
    metric: str
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class Permutations(Record):
    """The real target's statistic, and for each shuffle so far whether it did as well."""

    observed: float
    as_good: list[bool]


@dataclass(frozen=True)
class Resamples(Record):
    """A finished assessment. `similar` lists two positions in `columns` and their correlation."""

    settings: AssessmentSettings
    columns: list[str]
    outer: list[Outcome]
    overlap: float
    similar: list[tuple[int, int, float]]
    halves: list[Outcome]
    permuted: list[Outcome]
    always: list[str] | None = None
    mechanisms: list[list[str]] | None = None
    checks: Checks | None = None
    n_units: int | None = None
    p_value: float | None = None
    n_permutations: int | None = None
    subgroups: Subgroups | None = None
    learning: list[Outcome] | None = None

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(
            **_with_parsed(
                stored,
                settings=AssessmentSettings,
                outer=Outcome,
                halves=Outcome,
                permuted=Outcome,
                checks=Checks,
                subgroups=Subgroups,
                learning=Outcome,
            )
        )


def _with_parsed(stored: dict[str, Any], **kinds: type[Record]) -> dict[str, Any]:
    """A field holds one record, or a list of them."""

    def parsed(part: Any, kind: type[Record]) -> Any:
        return list(map(kind.parse, part)) if isinstance(part, list) else kind.parse(part)

    return stored | {name: parsed(stored[name], kind) for name, kind in kinds.items() if stored.get(name)}


def pack_rows(rows: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.diff(rows, prepend=0).astype("<i4").tobytes())).decode()


def unpack_rows(text: str) -> np.ndarray:
    return np.cumsum(np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i4"), dtype=np.int64)
