"""The command's output, as lines of text or as JSON."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from optsel.analysis.assessment import Assessment
from optsel.analysis.validation import Validation
from optsel.data.degenerate import RANKING, ROW_ID
from optsel.data.names import counted, listed, number, signed
from optsel.landscape.landscape import WIDENED, Landscape
from optsel.report.findings import shown_subsets, stand_in_lines, start_in_words
from optsel.report.text import visible
from optsel.store.schema import Settings

NOT_ASSESSED = "Not assessed, so no score on new data is known."
_MOST_ALTERNATIVES = 3
_ROLES = {
    "indispensable": "Indispensable",
    "needed": "Needed, with no single stand-in",
    "minor": "Minor, as the others do nearly as well without it",
    "undecided": "Undecided, with the 90% interval of the effect",
    "not examined": "Not examined, for lack of trials or time",
}


def inferred(settings: Settings) -> list[str]:
    counts = [f"{rows:,} rows of {label}" for label, rows in settings.rows_by_class.items()]
    counts += [] if settings.n_events is None else [f"{settings.n_events:,} events"]
    counts += [f"{settings.n_competing:,} competing events"] if settings.n_competing else []
    positive = "" if settings.positive_class is None else f"; positive class {settings.positive_class}"
    task = settings.task + (f" ({listed(counts, 6)}{positive})" if counts else "")
    groups = "" if settings.n_groups is None else f" in {settings.n_groups:,} groups"
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in settings.kinds.items())
    sampled = f"; each fit samples {settings.rows_per_fit:,} rows" if settings.rows_per_fit else ""
    return [
        f"Data: {settings.n_rows:,} rows{groups}, {settings.n_columns:,} columns ({kinds})",
        f"Task: {task}. Metric: {settings.metric}. Folds: {settings.folds}{sampled}.",
        *([f"Adjusted for: {listed(settings.adjusted_for)}"] if settings.adjusted_for else []),
    ]


def selection(landscape: Landscape) -> list[str]:
    chosen, total = landscape.chosen(), len(landscape.columns)
    relevant, tentative = (_with_status(landscape, status) for status in ("confirmed", "tentative"))
    lines = [
        "",
        *(
            []
            if landscape.found_signal is not False
            else ["No signal was found by the filter, so the selected columns may be chance."]
        ),
        *landscape.remarks(),
        f"Relevant: {len(relevant):,} of {total:,} columns at a false discovery rate of {landscape.fdr:.3g}"
        + (f", beyond {listed(given)}" if (given := _with_status(landscape, "given")) else "")
        + (f": {listed(relevant)}" if relevant else ""),
        *([f"Tentative, so neither shown to matter nor ruled out: {listed(tentative)}"] if tentative else []),
        *_settled_by_name(landscape),
        f"Selected {chosen['size']}: {listed(chosen['columns'], 60)}",
        f"Model: {landscape.model}, after {counted(len(landscape.subsets()), 'trial')}",
    ]
    if landscape.curve is not None and landscape.curve.widened:
        lines.append(WIDENED)
    lines += [*_roles(landscape), *(f"Stand-in: {line}" for line in stand_in_lines(landscape))]
    first, *others = (subset for subset, is_checked in shown_subsets(landscape).items() if is_checked)
    others = [other for other in others if len(other ^ first) > 2 or not landscape.is_examined]
    for other in others[:_MOST_ALTERNATIVES]:
        lines.append(f"As good: {listed(sorted(other - first))} in place of {listed(sorted(first - other))}")
    close = landscape.subsets().query("state == 'complete' and verdict == 'undecided'")
    close = close[(close["size"] < chosen["size"]) & (close["gap"] <= landscape.tolerance)]
    for row in close.sort_values(["size", "gap"]).head(1).itertuples():
        lines.append(
            f"Smaller, but too noisy to call as good: {listed(row.columns)} "
            f"({number(row.gap, 2)} ± {number(row.gap_se, 2)} behind)"
        )
    lines += filter(None, [start_in_words(landscape)])
    for name, score in landscape.leaks.items():
        lines.append(
            f"Possible leak: {name} alone predicts the target almost perfectly ({score}). "
            "If it would not be known in advance, leave it out with --drop."
        )
    return lines


def _roles(landscape: Landscape) -> list[str]:
    chosen, lines = landscape.features().query("selected"), []
    for role, heading in _ROLES.items() if landscape.is_examined else ():
        rows = chosen[chosen["role"] == role]
        shown = [
            row.Index
            + (
                f" ({signed(row.effect_low)} to {signed(row.effect_high)})"
                if role == "undecided" and row.effect_se > 0
                else ""
            )
            for row in rows.itertuples()
        ]
        lines += [f"{heading}: {listed(shown)}"] if shown else []
    return lines


def review_tables(assessment: Assessment) -> list[str]:
    tables = [] if assessment.subgroups is None else [assessment.subgroups.rename(index=visible).reset_index()]
    tables += [] if assessment.learning_curve is None else [assessment.learning_curve]
    texts = (table.to_string(float_format=number, index=False, na_rep="–") for table in tables)
    return [line for text in texts for line in ("", *text.splitlines())]


def row_ids(landscape: Landscape) -> list[str]:
    whys = {} if landscape.relevance is None else landscape.relevance["why"].to_dict()
    return [name for name, why in whys.items() if why.startswith(ROW_ID) and name not in landscape.chosen()["columns"]]


def scores_beside(assessments: Sequence[Assessment | None]) -> list[str]:
    return [
        f"{when}: {one.metric} {number(one.score)}{one.interval_in_words()}"
        for when, one in zip(("Assessed before", "Assessed now"), assessments)
        if one is not None
    ]


def validation_lines(result: Validation) -> list[str]:
    tables = [result.metrics.to_frame("value"), result.calibration]
    tables += [] if result.shift is None or not result.moved else [result.shift.loc[result.moved].rename(index=visible)]
    texts = [
        table.to_string(float_format=number, index=table is not tables[1]) for table in tables if table is not None
    ]
    return [result.summary(), *(line for text in texts for line in ("", *text.splitlines()))]


def validation_as_json(result: Validation) -> dict[str, Any]:
    return {
        "metric": result.metric,
        "score": _finite(result.score),
        "score_interval": list(map(_finite, result.score_interval)),
        "metrics": {name: _finite(value) for name, value in result.metrics.items()},
        "calibration": None if result.calibration is None else result.calibration.to_dict("records"),
        "moved": result.moved,
        "shift": None if result.shift is None else result.shift.to_dict("index"),
        "summary": result.summary(),
    }


def _settled_by_name(landscape: Landscape) -> list[str]:
    whys, ids = {} if landscape.relevance is None else landscape.relevance["why"].to_dict(), row_ids(landscape)
    rankings = [name for name in landscape.chosen()["columns"] if whys.get(name, "").endswith(RANKING)]
    lines = [f"Left out as row ids, by their values, order or name (--always keeps one): {listed(ids)}"] if ids else []
    return lines + ([f"Taken for rankings, as no name marks them as ids: {listed(rankings)}"] if rankings else [])


def as_json(landscape: Landscape, assessment: Assessment | None, extra: Mapping[str, Any]) -> str:
    chosen, settings = landscape.chosen(), landscape.search
    features = landscape.features().query("selected")
    assert settings is not None
    result = {
        "selected": list(chosen["columns"]),
        "relevant": _with_status(landscape, "confirmed"),
        "tentative": _with_status(landscape, "tentative"),
        "alternatives": [sorted(subset) for subset in landscape.alternatives()],
        "roles": features["role"].to_dict(),
        "stand_ins": features["stand_ins"].to_dict(),
        "found_signal": landscape.found_signal,
        "structure": landscape.structure and vars(landscape.structure),
        "possible_leaks": list(landscape.leaks),
        "n_rows": settings.n_rows,
        "n_columns": settings.n_columns,
        "task": settings.task,
        "metric": settings.metric,
        "n_trials": len(landscape.subsets()),
        "tolerance": landscape.tolerance,
        "model": landscape.model,
        "widened": landscape.curve is not None and landscape.curve.widened,
        "expected_score": _finite(landscape.expected_score()),
        "optimistic_score": float(chosen["score"]),
        "assessment": None if assessment is None else _assessed(assessment),
        "study_name": landscape.study_name,
        **extra,
    }
    return json.dumps(result, allow_nan=False)


def _assessed(assessment: Assessment) -> dict[str, Any]:
    names = ("score", "score_all", "score_none", "score_lasso", "stability", "mechanism_stability", "gain")
    figures: dict[str, Any] = {name: _finite(getattr(assessment, name)) for name in names}
    figures["gain_interval"] = assessment.gain_interval and list(map(_finite, assessment.gain_interval))
    figures["p_value"] = assessment.p_value
    for name in ("subgroups", "learning_curve"):
        table = getattr(assessment, name)
        table = table.rename_axis("value").reset_index() if name == "subgroups" and table is not None else table
        figures[name] = None if table is None else json.loads(table.to_json(orient="records"))
    return figures | {"score_interval": list(map(_finite, assessment.score_interval)), "summary": assessment.summary()}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _with_status(landscape: Landscape, status: str) -> list[str]:
    report = landscape.relevance
    return [] if report is None else report.index[report["status"] == status].tolist()
