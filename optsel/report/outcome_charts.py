"""Charts of how the predictions fared on held-out rows."""

from optsel.analysis.assessment import Assessment
from optsel.report.drawing import BLUE, ORANGE, RED, Chart, axis, blank, chart, series

_COLOURS = {"low risk": BLUE, "medium risk": ORANGE, "high risk": RED}


def survival(assessment: Assessment | None) -> Chart:
    title = "Survival of new rows, by third of the predicted risk"
    if assessment is None or (curves := assessment.survival_curves) is None:
        return blank(title, "This needs an assessment of a survival target.")
    traces = [
        series(group, curves.index, curves[group])
        | {"type": "scatter", "mode": "lines", "line": {"shape": "hv", "color": _COLOURS[group]}}
        for group in curves
    ]
    return chart(
        title, traces, xaxis=axis("Time"), yaxis=axis("Share with no event", range=[0, 1.02], tickformat=".0%")
    )
