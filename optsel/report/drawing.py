"""What the charts share. A chart is a plain plotly dict: building a `Figure` would cost more than the whole report."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from optsel.report.text import as_labels

type Chart = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, SKY, ORANGE, RED = "#0072b2", "#56b4e9", "#e69f00", "#d55e00"
GREY, PALE, INK = "#9aa3ad", "#e9ecef", "#1f2933"
COLOURS = (BLUE, ORANGE, "#009e73", RED, SKY, "#cc79a7", "#b8a900", GREY)
HEIGHT = 450
MOST_POINTS = 1000
_ROW_HEIGHT = 20


def chart(title: str, traces: Iterable[Chart], **layout: Any) -> Chart:
    return {
        "data": [trace for trace in traces if trace["x"]],
        "layout": {
            "title": {"text": title, "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 10}, "font": {"size": 16}},
            "height": HEIGHT,
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "margin": {"l": 60, "r": 20, "t": 86, "b": 50},
            "showlegend": True,
            "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1.01, "yanchor": "bottom"},
            "hovermode": "closest",
            "hoverlabel": {"align": "left"},
            **layout,
        },
    }


def blank(title: str, reason: str) -> Chart:
    hidden = {"visible": False}
    return chart(title, [], xaxis=hidden, yaxis=hidden, annotations=[{"text": reason, "showarrow": False}])


def axis(title: str = "", **options: Any) -> Chart:
    return {
        "title": {"text": title, "standoff": 8},
        "gridcolor": PALE,
        "zeroline": False,
        "automargin": True,
        **options,
    }


def named_axis(labels: Sequence[str], longest: int = 32, **options: Any) -> Chart:
    """Positions from 1 with a label each. As categories, two names that shorten alike would merge."""
    ticks = {"tickvals": list(range(1, len(labels) + 1)), "ticktext": as_labels(labels, longest)}
    return axis(**options) | ticks | {"range": options.get("range", [0.4, len(labels) + 0.6])}


def rows_layout(labels: Sequence[str]) -> Chart:
    """One labelled row for each, from the top."""
    return {
        "yaxis": named_axis(labels, range=[len(labels) + 0.6, 0.4], ticklabelstandoff=6),
        "height": 160 + _ROW_HEIGHT * max(len(labels), 4),
    }


def dots(name: str, x: Any, y: Any, hover: Iterable[str], **marker: Any) -> Chart:
    return {"type": "scatter", "mode": "markers", **series(name, x, y, hover), "marker": marker}


def line(name: str, x: Any, y: Any, **style: Any) -> Chart:
    return {"type": "scatter", "mode": "lines", **series(name, x, y), "line": style}


def series(name: str, x: Any, y: Any, hover: Iterable[str] = ()) -> Chart:
    texts = list(hover)
    return {"name": name, "x": values(x), "y": values(y), "hovertext": texts, "hoverinfo": "text" if texts else "skip"}


def values(numbers: Any) -> list[float | None]:
    """JSON has no NaN or infinity."""
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in np.asarray(numbers, dtype=float)]
