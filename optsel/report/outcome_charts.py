"""Charts of how the predictions fared on held-out rows."""

import numpy as np

from optsel.analysis.assessment import Assessment
from optsel.report.drawing import BLUE, COLOURS, GREY, ORANGE, RED, Chart, axis, blank, chart, line
from optsel.report.text import as_label
from optsel.store.schema import Checks
from optsel.targets.checks import FALSE_ALARMS, THRESHOLDS

_COLOURS = {"low risk": BLUE, "medium risk": ORANGE, "high risk": RED}
_GUIDE = {"color": GREY, "dash": "dash", "width": 1.5}
_THRESHOLDS_PER_PREVALENCE = 8  # With a rare outcome, nobody waits for a high risk.


def survival(assessment: Assessment | None) -> Chart:
    title = "Survival of new rows, by third of the predicted risk"
    if assessment is None or (curves := assessment.survival_curves) is None:
        return blank(title, "This needs an assessment of a survival target.")
    traces = [line(group, curves.index, curves[group], shape="hv", color=_COLOURS[group]) for group in curves]
    return chart(
        title, traces, xaxis=axis("Time"), yaxis=axis("Share with no event", range=[0, 1.02], tickformat=".0%")
    )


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
        xaxis=axis("1 − specificity", range=[-0.01, 1]),
        yaxis=axis("Sensitivity", range=[0, 1.01]),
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
        yaxis=axis("Mean outcome"),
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
        yaxis=axis("Net benefit", range=[-0.15 * share, 1.05 * share]),
    )


def _checks(assessment: Assessment | None) -> Checks | None:
    return None if assessment is None else assessment.record.checks


def _when(checks: Checks) -> str:
    return "" if checks.at_time is None else f" at time {checks.at_time:g}"
