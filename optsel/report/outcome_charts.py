"""Charts of how the predictions fared on held-out rows."""

import numpy as np
import pandas as pd

from optsel.analysis.assessment import Assessment
from optsel.data.names import number
from optsel.report.drawing import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    RED,
    Chart,
    axis,
    blank,
    chart,
    dots,
    line,
    rows_layout,
    values,
)
from optsel.report.metric_names import metric_name
from optsel.report.text import as_label
from optsel.store.schema import Checks
from optsel.targets.checks import FALSE_ALARMS, THRESHOLDS

_COLOURS = {"low risk": BLUE, "medium risk": ORANGE, "high risk": RED}
_TIMES_AT_RISK, _MOST_SUBGROUPS = 4, 30
_GUIDE = {"color": GREY, "dash": "dash", "width": 1.5}
_THRESHOLDS_PER_PREVALENCE = 8  # With a rare outcome, nobody waits for a high risk.


def survival(assessment: Assessment | None) -> Chart:
    """With competing events, the cumulative incidence. Kaplan and Meier's curve would overstate the risk."""
    title = "Survival of new rows, by third of the risk"
    if assessment is None or (table := assessment.life_table) is None:
        return blank(title, "This needs an assessment of a survival target.")
    shares, label = table[["incidence", "low", "high"]], "Share with the event (higher is worse)"
    scale: Chart = {"rangemode": "tozero"}
    if assessment.has_competing_events:
        title = "Cumulative incidence, by third of the risk"
    else:
        shares, label, scale = 1 - shares, "Share with no event (lower is worse)", {"range": [0, 1.02]}
    traces = []
    for group, own in shares.groupby(table["group"], sort=False):
        times, colour = table["time"][own.index], _COLOURS[group]
        edges = [line("", times, own[end], shape="hv", width=0) | {"showlegend": False} for end in ("low", "high")]
        band = {"fill": "tonexty", "fillcolor": f"rgba({', '.join(map(str, bytes.fromhex(colour[1:])))}, 0.18)"}
        traces += [edges[0], edges[1] | band, line(group, times, own["incidence"], shape="hv", color=colour)]
    ticks = {"tickvals": values(numbers_at_risk(assessment).columns)}
    return chart(title, traces, xaxis=axis("Time", **ticks), yaxis=axis(label, tickformat=".0%", **scale))


def numbers_at_risk(assessment: Assessment) -> pd.DataFrame:
    """Risk groups by a few times."""
    table = assessment.life_table
    assert table is not None
    wide = table.pivot(index="group", columns="time", values="at_risk").loc[table["group"].unique()]
    return wide.iloc[:, :: (wide.shape[1] - 1) // _TIMES_AT_RISK]


def subgroups(assessment: Assessment | None) -> Chart:
    title = "The score in each subgroup"
    if assessment is None or assessment.subgroups is None or assessment.record.subgroups is None:
        return blank(title, "This needs an assessment with `by`.")
    scored = assessment.subgroups.dropna(subset="score")
    table = scored.nsmallest(_MOST_SUBGROUPS, "score") if len(scored) > _MOST_SUBGROUPS else scored
    title += f", lowest {len(table)} of {len(scored)}" if len(table) < len(scored) else ""
    reach = {"array": values(table["high"] - table["score"]), "arrayminus": values(table["score"] - table["low"])}
    marks = dots("", table["score"], np.arange(len(table)) + 1, map(number, table["score"]), color=BLUE, size=9)
    return chart(
        title,
        [marks | {"error_x": reach | {"color": BLUE, "thickness": 1.5}}],
        showlegend=False,
        xaxis=_score_axis(assessment.record.subgroups.metric),
        **rows_layout(list(map(str, table.index))),
    )


def learning_curve(assessment: Assessment | None, figure: str = "score") -> Chart:
    """`figure` is "score" or "stability"."""
    title = f"{figure.capitalize()} against the rows"
    if assessment is None or (curve := assessment.learning_curve) is None:
        return blank(title, "This needs an assessment with learning_curve=True.")
    trace = line(figure, curve["n_rows"], curve[figure], color=BLUE) | {"mode": "lines+markers"}
    errors = {"error_y": {"array": values(curve["error"]), "color": BLUE, "thickness": 1}} if figure == "score" else {}
    yaxis = _score_axis(assessment.metric) if figure == "score" else axis("Stability (lower is worse)")
    return chart(
        title, [trace | errors], showlegend=False, xaxis=axis("Training rows", rangemode="tozero"), yaxis=yaxis
    )


def _score_axis(metric: str) -> Chart:
    return axis(f"{as_label(metric_name(metric), 24)} (lower is worse)")


def roc(assessment: Assessment | None) -> Chart:
    if (checks := _checks(assessment)) is None or checks.roc is None:
        return blank("ROC curve", "This needs an assessment of a model that gives probabilities.")
    traces = [
        line(as_label(label) or "model", [0, *FALSE_ALARMS], [0, *found], color=colour)
        for (label, found), colour in zip(checks.roc.items(), COLOURS)
    ]
    return chart(
        f"ROC curve{_when(checks)}",
        [*traces, line("chance", [0, 1], [0, 1], **_GUIDE)],
        xaxis=axis("1 − specificity (higher is worse)", range=[-0.01, 1]),
        yaxis=axis("Sensitivity (lower is worse)", range=[0, 1.01]),
    )


def calibration(assessment: Assessment | None) -> Chart:
    if (checks := _checks(assessment)) is None:
        return blank("Calibration", "This needs an assessment of a model that gives probabilities or means.")
    predicted, observed = np.array(checks.calibration).T
    ends = [min(predicted.min(), observed.min()), max(predicted.max(), observed.max())]
    return chart(
        f"Calibration{_when(checks)}",
        [
            line("model", predicted, observed, color=BLUE) | {"mode": "lines+markers"},
            line("ideal", ends, ends, **_GUIDE),
        ],
        xaxis=axis("Mean prediction"),
        yaxis=axis("Mean outcome (off the line is worse)"),
    )


def net_benefit(assessment: Assessment | None) -> Chart:
    if (checks := _checks(assessment)) is None or checks.net_benefit is None or checks.prevalence is None:
        return blank("Net benefit", "This needs an assessment of two classes or of survival.")
    share = checks.prevalence
    traces = [
        line("model", THRESHOLDS, checks.net_benefit, color=BLUE),
        line("treat all", THRESHOLDS, share - (1 - share) * THRESHOLDS / (1 - THRESHOLDS), color=ORANGE),
        line("treat none", [0, 1], [0, 0], **_GUIDE),
    ]
    return chart(
        f"Net benefit{_when(checks)}",
        traces,
        xaxis=axis(
            "Risk at which you would act", range=[0, min(1, _THRESHOLDS_PER_PREVALENCE * share)], tickformat=".0%"
        ),
        yaxis=axis("Net benefit (lower is worse)", range=[-0.15 * share, 1.05 * share]),
    )


def _checks(assessment: Assessment | None) -> Checks | None:
    return None if assessment is None else assessment.record.checks


def _when(checks: Checks) -> str:
    return "" if checks.at_time is None else f" at time {checks.at_time:g}"
