"""Charts with one mark for each trial. Their scores guided the search, so every axis calls them optimistic."""

import textwrap

import numpy as np
import pandas as pd

from optsel.data.names import counted, listed, number
from optsel.landscape.landscape import Landscape
from optsel.report import drawing
from optsel.report.drawing import BLUE, GREY, INK, ORANGE, RED, SKY, Chart, axis, chart, dots, series
from optsel.report.metric_names import metric_name
from optsel.report.text import as_label, visible

_VERDICTS = {"worse": (GREY, "x"), "undecided": (ORANGE, "diamond"), "as good": (SKY, "circle")}


def front(landscape: Landscape) -> Chart:
    if not landscape.has_result:
        return drawing.blank("Score against size", "No trial has finished yet.")
    done, best_by_size = _complete(landscape), landscape.front()
    by = "cost" if "cost" in done else "size"
    edge = _thinned(best_by_size[best_by_size["pareto"]])
    errors = {"array": drawing.values(edge["score_se"]), "thickness": 1, "width": 2, "color": BLUE}
    line = {"type": "scatter", "mode": "lines", "line": {"color": BLUE, "width": 1.5}, "error_y": errors}
    low, high = done[by].min(), done[by].max()
    if low > 0 and high > 20 * low:
        ticks = [step * 10.0**power for power in range(int(np.log10(low)) - 1, 12) for step in (1, 2, 5)]
        scale: Chart = {"type": "log", "tickvals": [tick for tick in ticks if tick <= 2 * high]}
    else:
        scale = {"dtick": 1} if by == "size" and high - low < 12 else {}
    return chart(
        f"Score against {by}",
        [*_by_verdict(done, by), series("front", edge[by], edge["score"]) | line, _choice(landscape, by)],
        xaxis=axis("Cost" if by == "cost" else "Columns in the subset", **scale),
        yaxis=_score_axis(landscape),
    )


def progress(landscape: Landscape) -> Chart:
    title = "Search progress"
    if not landscape.has_result:
        return drawing.blank(title, "No trial has finished yet.")
    done = _complete(landscape)
    best = done["score"].cummax() if landscape.higher_is_better else done["score"].cummin()
    steps = _thinned(done.assign(best=best)[(best != best.shift()) | (done["trial"] == done["trial"].max())])
    line = {"type": "scatter", "mode": "lines", "line": {"color": BLUE, "shape": "hv", "width": 1.5}}
    stopped = len(landscape.subsets()) - len(done)
    return chart(
        title,
        [
            *_by_verdict(done, "trial"),
            series("best so far", steps["trial"], steps["best"]) | line,
            _choice(landscape, "trial"),
        ],
        xaxis=axis("Trial" + (f" ({stopped:,} pruned or failed are not shown)" if stopped else "")),
        yaxis=_score_axis(landscape),
    )


def _complete(landscape: Landscape) -> pd.DataFrame:
    subsets = landscape.subsets()
    return subsets[subsets["state"] == "complete"]


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    """Evenly spaced rows, the first and the last included."""
    return rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), drawing.MOST_POINTS // 2)).round().astype(int)]


def _by_verdict(done: pd.DataFrame, x: str) -> list[Chart]:
    traces = []
    for verdict, (colour, symbol) in _VERDICTS.items():
        every = done[done["verdict"] == verdict]
        rows = _thinned(every)
        label = verdict if len(rows) == len(every) else f"{verdict} ({len(rows)} of {len(every):,})"
        hover = map(_described, rows["trial"], rows["score"], rows["columns"])
        traces.append(dots(label, rows[x], rows["score"], hover, color=colour, symbol=symbol, size=7, opacity=0.8))
    return traces


def _choice(landscape: Landscape, x: str) -> Chart:
    row = landscape.chosen()
    hover = [_described(row["trial"], row["score"], row["columns"])]
    star = {"color": RED, "symbol": "star", "size": 17, "line": {"color": INK, "width": 1}}
    return dots(f"chosen: trial {row['trial']}", [row[x]], [row["score"]], hover, **star)


def _described(trial: int, score: float, columns: tuple[str, ...]) -> str:
    shown = listed([*(visible(column, 40) for column in columns[:8]), *columns[8:]], 8)
    head = f"<b>Trial {trial}</b>: {number(score, 4)} with {counted(len(columns), 'column')}"
    return "<br>".join([head, *(as_label(line, 60) for line in textwrap.wrap(shown, 60))])


def _score_axis(landscape: Landscape) -> Chart:
    worse = "lower" if landscape.higher_is_better else "higher"
    return axis(f"{as_label(metric_name(landscape.metric), 24)} (optimistic; {worse} is worse)")
