"""The stored records, as types. A field's name is its key in the stored JSON; docs/format.md describes each."""

import base64
import zlib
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
    """By column name: how promising it is, and which others might stand in for it."""

    weights: dict[str, float]
    similar: dict[str, list[str]]
    complete: bool


@dataclass(frozen=True)
class Curve(Record):
    """What cross-validating the selection chose. `seeds` holds positions in the space's columns; the first is its pick.

    `scores` pairs each size with its mean score. `luck` is how much more the pick scores on the rows that ranked it.
    A larger subset must gain `price` for each unit by which the root of its size is larger.
    """

    ranking: str
    families: list[str]
    scores: list[list[float]]
    expected: float
    luck: float
    price: float
    shrink: float
    seeds: list[list[int]]
    widened: bool
    sets_size: bool
    started_from: list[str] | None = None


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
    """The choice lies among the first `of_trials` evaluations. `searched` is the budget that was spent by then."""

    of_trials: int
    trials: list[int]
    searched: int | None = None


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

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(**_with_parsed(stored, budget=Budget))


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

    @classmethod
    def parse(cls, stored: dict[str, Any]) -> Self:
        return cls(
            **_with_parsed(
                stored, settings=AssessmentSettings, outer=Outcome, halves=Outcome, permuted=Outcome, checks=Checks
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
