"""The self-contained HTML report, with its tables as CSV beside it."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined, Template
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from optsel.analysis.assessment import Assessment
from optsel.data.disk import write_whole
from optsel.data.names import counted, number
from optsel.landscape.landscape import Landscape
from optsel.report import column_charts, final_model, outcome_charts, text, trial_charts
from optsel.report.cautions import CAUTION
from optsel.report.csv_tables import TABLES, as_csv, tables
from optsel.report.drawing import Chart
from optsel.report.findings import findings, nothing_found, reason_for_choice, score_in_context, shown_subsets
from optsel.report.methods_text import methods_paragraph
from optsel.report.metric_names import metric_meaning, metric_name
from optsel.saved.description import versions
from optsel.store.secrets import check_is_path

_MOST_ROWS = 100


def write_report(
    landscape: Landscape, assessment: Assessment | None, folder: str | os.PathLike[str], notes: Iterable[str] = ()
) -> Path:
    """Write `report.html` and its `report-*.csv` tables into `folder`, and return the page's path.

    `notes` are lines about the data, shown as plain text.
    """
    check_is_path(folder, "The folder for the report")
    folder, found = Path(folder), tables(landscape, assessment)
    page = _render(landscape, assessment, found, [notes] if isinstance(notes, str) else list(notes))
    folder.mkdir(parents=True, exist_ok=True)
    for table in TABLES:
        if table in found:
            write_whole(folder / _file_name(table), as_csv(found[table]), "The report")
        else:  # An earlier run's table would pass for this one's.
            (folder / _file_name(table)).unlink(missing_ok=True)
    return write_whole(folder / "report.html", page.encode("utf-8", "backslashreplace"), "The report")


def remove_report(folder: str | os.PathLike[str]) -> None:
    for name in ("report.html", *map(_file_name, TABLES)):
        Path(folder, name).unlink(missing_ok=True)


def _file_name(table: str) -> str:
    """The prefix protects a user's own features.csv in the same folder."""
    return f"report-{table}.csv"


def _render(
    landscape: Landscape, assessment: Assessment | None, found: Mapping[str, pd.DataFrame], notes: list[str]
) -> str:
    charts = _charts(landscape, assessment)
    return _template().render(
        landscape=landscape,
        assessment=assessment,
        settings=landscape.search,
        findings=findings(landscape, assessment, notes),
        methods=methods_paragraph(landscape, assessment, notes),
        description=landscape.description,
        drawn_with=versions()["optsel"],
        tables=found,
        files=[_file_name(table) for table in found],
        notes=[note for note in notes if not note.startswith(CAUTION)],
        most_rows=_MOST_ROWS,
        charts=charts,
        plotly=Markup(get_plotlyjs()) if charts else "",
        **_columns(found["features"], assessment),
        **(_result(landscape, assessment) if landscape.has_result else {"nothing_found": False}),
    )


def _charts(landscape: Landscape, assessment: Assessment | None) -> dict[str, Chart]:
    charts = {"shadows": column_charts.shadows(landscape), "shap": column_charts.shap(landscape)}
    if landscape.has_result:
        charts |= {
            "front": trial_charts.front(landscape),
            "progress": trial_charts.progress(landscape),
            "frequencies": column_charts.frequencies(assessment, landscape.chosen()["columns"]),
            "subgroups": outcome_charts.subgroups(assessment),
            "learning": outcome_charts.learning_curve(assessment),
            "steadying": outcome_charts.learning_curve(assessment, "stability"),
        }
    if landscape.has_result and not nothing_found(landscape, assessment):  # A model of noise invites a reading.
        charts |= {
            "survival": outcome_charts.survival(assessment),
            "roc": outcome_charts.roc(assessment),
            "calibration": outcome_charts.calibration(assessment),
            "benefit": outcome_charts.net_benefit(assessment),
            **{f"effect-{i}": chart for i, chart in enumerate(final_model.effects(landscape).values())},
        }
        if len(shown_subsets(landscape)) > 1:
            charts["alternatives"] = column_charts.alternatives(landscape)
    return {key: chart for key, chart in charts.items() if chart["data"]}


def _columns(features: pd.DataFrame, assessment: Assessment | None) -> dict[str, Any]:
    if assessment is not None:
        features = features.join(assessment.frequencies, on="column")
    order = [field for field in ("selected", "evidence", "effect") if field in features]
    ranked = features.sort_values(order, ascending=False, kind="stable") if order else features
    is_selected = ranked.get("selected", pd.Series(False, ranked.index))
    return {"selected": ranked[is_selected], "others": ranked[~is_selected]}


def _result(landscape: Landscape, assessment: Assessment | None) -> dict[str, Any]:
    return {
        "chosen": landscape.chosen(),
        "reason": reason_for_choice(landscape),
        "nothing_found": nothing_found(landscape, assessment),
    }


def _within(value: float, error: float) -> float:
    """Without the digits that its error makes meaningless."""
    return round(value, 1 - math.floor(math.log10(error))) if 0 < error < math.inf else value


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else text.visible(value, 2000),
    )
    environment.filters |= {
        "sentence": lambda sentence: Markup(text.as_html(sentence)),
        "name": lambda name: Markup(text.as_html(text.name(name))),
        "names": lambda names, most: Markup(text.as_html(text.names(names, most))),
        "number": number,
        "within": _within,
        "precise": lambda value: "" if value != value else f"{value:.7g}",
        "percent": "{:.0%}".format,
        "counted": counted,
        "metric": metric_name,
        "meaning": metric_meaning,
        "in_context": score_in_context,
        "at_risk": outcome_charts.numbers_at_risk,
    }
    resources = files("optsel.report")
    environment.globals["style"] = Markup(resources.joinpath("page.css").read_text("utf-8"))
    environment.globals["script"] = Markup(resources.joinpath("page.js").read_text("utf-8"))
    return environment.from_string(resources.joinpath("page.html").read_text("utf-8"))
