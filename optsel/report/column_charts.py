"""Charts with one mark for each column."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from optsel.analysis.assessment import Assessment
from optsel.data.names import counted, number
from optsel.landscape.landscape import Landscape
from optsel.report import drawing
from optsel.report.drawing import BLUE, GREY, ORANGE, PALE, RED, Chart, axis, chart, dots, series
from optsel.report.findings import shown_subsets
from optsel.report.text import as_label

_STATUSES = {"confirmed": (BLUE, "circle"), "tentative": (ORANGE, "diamond"), "rejected": (GREY, "x")}
MOST_NAMES, MOST_ROWS = 60, 30
_MOST_SUBSETS = 15
_LEVELS = {0: "median shadow", 1: "top 1% of shadows", 2: "best shadow", 3: "2 × best", 4: "4 ×", 5: "8 × or more"}
_MOST_LEAD, _LEAST_SPREAD = 8, 1e-3


def shadows(landscape: Landscape, most: int = MOST_NAMES) -> Chart:
    title = "Columns against their shadows"
    if landscape.verdicts is None:
        return drawing.blank(title, "This study has no relevance filter.")
    report = landscape.verdicts.report.query("status != 'given'")
    heights = _heights(report, landscape.verdicts.shadow_quantiles)
    ranked = report.assign(height=heights, tier=report["status"].map(list(_STATUSES).index))
    ranked = ranked.sort_values(["tier", "q_value", "height"], ascending=[True, True, False])
    ranked = ranked.assign(rank=np.arange(1, len(ranked) + 1))
    if len(ranked) > drawing.MOST_POINTS:
        ranked = ranked.iloc[np.unique(np.geomspace(1, len(ranked), drawing.MOST_POINTS).round().astype(int)) - 1]

    traces = []
    for status, (colour, symbol) in _STATUSES.items():
        rows = ranked[ranked["status"] == status]
        hover = [
            f"<b>{as_label(row.Index, 60)}</b><br>{as_label(row.why, 90)}"
            f"<br>statistic {number(row.statistic)}, q-value {number(row.q_value)}"
            for row in rows.itertuples()
        ]
        label = f"{status} ({(report['status'] == status).sum():,})"
        marker = {"color": colour, "symbol": symbol, "size": 8 if len(report) <= most else 5}
        above, below = (dots(label, rows["rank"], rows[y], hover, **marker) for y in ("height", "q_value"))
        traces += [above | {"legendgroup": status}, below | {"legendgroup": status, "showlegend": False, "yaxis": "y2"}]

    if len(report) <= most:
        angle = -50 if len(report) <= most / 2 else -90
        xaxis = drawing.named_axis(ranked.index.tolist(), 24, tickangle=angle, tickfont={"size": 11}, showgrid=False)
    else:
        xaxis = axis("Columns, strongest first", **({"type": "log", "dtick": 1} if len(report) > 200 else {}))
    band = {"fillcolor": PALE, "line": {"width": 0}}
    return chart(
        title,
        traces,
        height=600,
        xaxis=xaxis | {"anchor": "y2"},
        yaxis=axis(domain=[0.42, 1], tickvals=list(_LEVELS), ticktext=list(_LEVELS.values()), gridcolor="#d5dadf"),
        yaxis2=axis(domain=[0, 0.36], type="log", autorange="reversed", dtick=1, tickprefix="q-value "),
        shapes=[_across("rect", "y", -1, 1, "99% of shadows") | band, *_cut(landscape.fdr)],
    )


def shap(landscape: Landscape, most: int = MOST_ROWS) -> Chart:
    title = "SHAP importance against the shadows"
    if landscape.relevance is None or "shadow_shap" not in landscape.relevance:
        return drawing.blank(title, "This study has no importances of shadows.")
    report = landscape.relevance.query("status != 'given'")
    if len(report) > most:
        title += f", top {most} of {len(report):,}"
    shown = report.sort_values(["shap", "evidence"], ascending=False).head(most)
    shown, traces = shown.assign(row=np.arange(1, len(shown) + 1)), []
    for status, (colour, _) in _STATUSES.items():
        rows = shown[shown["status"] == status]
        hover = [
            f"<b>{as_label(row.Index, 60)}</b>: {number(row.shap)}<br>{as_label(row.why, 90)}"
            for row in rows.itertuples()
        ]
        bars = {"type": "bar", "orientation": "h", "width": 0.7, "marker": {"color": colour}}
        traces += [series(status, rows["shap"], rows["row"], hover) | bars] if len(rows) else []
    best = float(np.nan_to_num(report["shadow_shap"].max()))
    line = {"type": "line", "xref": "x", "x0": best, "x1": best, "yref": "paper", "y0": 0, "y1": 1, "showlegend": True}
    line |= {"name": "best shadow", "line": {"color": RED, "dash": "dash", "width": 1.5}}
    layout = drawing.rows_layout(shown.index.tolist())
    return chart(title, traces, xaxis=axis("Mean absolute SHAP value", rangemode="tozero"), shapes=[line], **layout)


def _heights(report: pd.DataFrame, quantiles: dict[str, list[float]]) -> np.ndarray:
    """Tests have scales of their own, so each statistic is placed among its test's shadows, as `_LEVELS` says."""
    heights, statistics = np.full(len(report), np.nan), report["statistic"].to_numpy()
    for test, found in quantiles.items():
        rows = (report["test"] == test).to_numpy()
        middle, best = found[50], found[100]
        # Every shadow can have a SHAP value of exactly 0.
        lead = (statistics[rows] - middle) / (best - middle or _LEAST_SPREAD)
        marks = [found[0], middle, found[99], best]
        # Just to the left, so that a column tied with many shadows goes below them.
        among = np.interp(np.nextafter(statistics[rows], -np.inf), marks, [-1, 0, 1, 2])
        heights[rows] = among + np.log2(np.clip(lead, 1, _MOST_LEAD))
    return heights


def _across(kind: str, yref: str, y0: float, y1: float, name: str) -> Chart:
    span = {"xref": "paper", "x0": 0, "x1": 1, "yref": yref, "y0": y0, "y1": y1}
    return {"type": kind, **span, "layer": "below", "name": name, "showlegend": True}


def _cut(fdr: float | None) -> list[Chart]:
    line = {"color": RED, "dash": "dash", "width": 1.5}
    return [] if fdr is None else [_across("line", "y2", fdr, fdr, f"cut at {number(fdr)}") | {"line": line}]


def alternatives(landscape: Landscape, most: int = MOST_ROWS) -> Chart:
    title = "Subsets that do as well"
    if not landscape.has_result:
        return drawing.blank(title, "No trial has finished yet.")
    found = shown_subsets(landscape)
    subsets = list(found)[:_MOST_SUBSETS]
    uses = Counter(column for subset in subsets for column in subset)
    columns = sorted(
        (column for column in landscape.columns if column in uses),
        key=lambda column: (column not in subsets[0], -uses[column]),
    )
    rows = [(column, [column in subset for subset in subsets]) for column in columns]
    shared = [column for column in columns if uses[column] == len(subsets)]
    if len(rows) > most and len(subsets) > 1 and len(shared) > 1:
        rows = [(f"({len(shared):,} shared columns)", [True] * len(subsets)), *rows[len(shared) :]]
    cuts = [(_MOST_SUBSETS, len(found), "subsets"), (most, len(rows), "rows")]
    title += "".join(f", {shown} of {total:,} {noun}" for shown, total, noun in cuts if total > shown)
    rows = rows[:most]

    traces = []
    for label, colour, in_choice in (("in the chosen subset", BLUE, True), ("stands in", ORANGE, False)):
        marks = [
            (x, y, as_label(column, 60))
            for y, (column, held) in enumerate(rows, 1)
            for x, is_held in enumerate(held, 1)
            if is_held and held[0] == in_choice
        ]
        if marks:
            traces.append(dots(label, *zip(*marks), color=colour, symbol="square", size=13))
    heads = ["chosen", *(f"{i}{'' if found[subset] else '*'}" for i, subset in enumerate(subsets[1:], 2))]
    key = "Subset" if all(map(found.get, subsets)) else "Subset (* might do with fewer columns)"
    xaxis = drawing.named_axis(heads, title=key, range=[0.4, max(len(subsets), 6) + 0.6], tickangle=0)
    return chart(title, traces, xaxis=xaxis, **drawing.rows_layout([row[0] for row in rows]))


def frequencies(assessment: Assessment | None, chosen: Collection[str], most: int = MOST_ROWS) -> Chart:
    title = "How often each column was selected"
    if assessment is None:
        return drawing.blank(title, "This search has not been assessed.")
    table = assessment.frequencies.to_frame("share").assign(chosen=assessment.frequencies.index.isin(list(chosen)))
    table = table[(table["share"] > 0) | table["chosen"]].sort_values(["share", "chosen"], ascending=False)
    if len(table) > most:
        title += f", top {most} of {len(table):,}"
    table = table.head(most).assign(row=lambda shown: np.arange(1, len(shown) + 1))
    n_resamples = len(assessment.selections)

    traces = []
    for label, colour, in_choice in (("in the chosen subset", BLUE, True), ("not in it", GREY, False)):
        rows = table[table["chosen"] == in_choice]
        hover = [f"{as_label(column, 60)}: {share:.0%}" for column, share in rows["share"].items()]
        bars = {"type": "bar", "orientation": "h", "width": 0.7, "marker": {"color": colour if chosen else BLUE}}
        traces.append(series(label, rows["share"], rows["row"], hover) | bars)
    return chart(
        title,
        traces,
        showlegend=bool(chosen),
        xaxis=axis(f"Share of {counted(n_resamples, 'resample')}", range=[0, 1.01], tickformat=".0%"),
        **drawing.rows_layout(table.index.tolist()),
    )
