"""Plotly figures of a `Landscape` or an `Assessment`. One with nothing to show says why."""

from collections.abc import Collection

import plotly.graph_objects as go

from optsel.analysis.assessment import Assessment
from optsel.landscape.landscape import Landscape
from optsel.report import column_charts, final_model, outcome_charts, trial_charts
from optsel.report.drawing import Chart, blank

__all__ = [
    "plot_alternatives",
    "plot_calibration",
    "plot_effect",
    "plot_frequencies",
    "plot_front",
    "plot_learning_curve",
    "plot_net_benefit",
    "plot_progress",
    "plot_roc",
    "plot_shadows",
    "plot_shap",
    "plot_subgroups",
    "plot_survival",
]


def plot_shadows(landscape: Landscape, *, max_columns: int = column_charts.MOST_NAMES) -> go.Figure:
    """Each column's deciding statistic against its shadows, and its q-value. Past `max_columns`, names are on hover."""
    return _figure(column_charts.shadows(landscape, _checked(max_columns)))


def plot_shap(landscape: Landscape, *, max_columns: int = column_charts.MOST_ROWS) -> go.Figure:
    """The columns with the largest SHAP importance, against that of the best shadow."""
    return _figure(column_charts.shap(landscape, _checked(max_columns)))


def plot_front(landscape: Landscape) -> go.Figure:
    """The search's score against size, or against cost, with the chosen subset marked."""
    return _figure(trial_charts.front(landscape))


def plot_alternatives(landscape: Landscape, *, max_columns: int = column_charts.MOST_ROWS) -> go.Figure:
    """Which columns make up each minimal subset that is as good as the best."""
    return _figure(column_charts.alternatives(landscape, _checked(max_columns)))


def plot_frequencies(
    assessment: Assessment | None, *, chosen: Collection[str] = (), max_columns: int = column_charts.MOST_ROWS
) -> go.Figure:
    """The share of resamples that selected each column. Those of `chosen` stand out."""
    return _figure(column_charts.frequencies(assessment, list(chosen), _checked(max_columns)))


def plot_survival(assessment: Assessment | None) -> go.Figure:
    """Kaplan-Meier curves of the held-out rows, or their cumulative incidence, by third of the predicted risk."""
    return _figure(outcome_charts.survival(assessment))


def plot_subgroups(assessment: Assessment | None) -> go.Figure:
    """The held-out score for each value of `by`, with its interval."""
    return _figure(outcome_charts.subgroups(assessment))


def plot_learning_curve(assessment: Assessment | None) -> go.Figure:
    """The held-out score against the number of training rows."""
    return _figure(outcome_charts.learning_curve(assessment))


def plot_roc(assessment: Assessment | None) -> go.Figure:
    """Of the held-out rows; of each class against the rest, if there are several."""
    return _figure(outcome_charts.roc(assessment))


def plot_calibration(assessment: Assessment | None) -> go.Figure:
    """Held-out outcomes against their predictions, in bins."""
    return _figure(outcome_charts.calibration(assessment))


def plot_net_benefit(assessment: Assessment | None) -> go.Figure:
    """The decision curve of the held-out rows, against treating all and none."""
    return _figure(outcome_charts.net_benefit(assessment))


def plot_effect(landscape: Landscape, column: str) -> go.Figure:
    """The final model's mean prediction as one chosen column varies."""
    return _figure(final_model.effects(landscape).get(column) or blank("Effect", "None is stored for this column."))


def plot_progress(landscape: Landscape) -> go.Figure:
    """Each complete trial's score, and the best so far."""
    return _figure(trial_charts.progress(landscape))


def _checked(max_columns: int) -> int:
    if max_columns < 1:
        raise ValueError(f"max_columns must be at least 1, not {max_columns!r}.")
    return max_columns


def _figure(chart: Chart) -> go.Figure:
    # An empty template, so that a figure looks the same whatever the user's default is.
    return go.Figure(chart["data"], chart["layout"] | {"template": {}})
