"""The final model in the report: each column's effect as a chart, and the coefficients as a table."""

import numpy as np
import pandas as pd

from optsel.landscape.landscape import Landscape
from optsel.report.drawing import COLOURS, Chart, axis, chart, line, named_axis
from optsel.report.text import as_label, as_labels

_HEIGHT, _MARGIN = 230, 0.08


def effects(landscape: Landscape) -> dict[str, Chart]:
    """By column. All share one scale, so that a flat line means a small effect."""
    found = {} if landscape.description is None else landscape.description.effects
    means = [mean for effect in found.values() for own in effect["predictions"].values() for mean in own]
    if not means:
        return {}
    scale = np.array([min(means), max(means)]) + _MARGIN * (np.ptp(means) or 1) * np.array([-1, 1])
    charts: dict[str, Chart] = {}
    for (column, effect), title in zip(found.items(), as_labels(list(found), 30)):
        has_levels = isinstance(effect["at"][0], str)
        x = range(1, len(effect["at"]) + 1) if has_levels else effect["at"]
        traces = [
            line(as_label(label, 12), x, own, color=colour) | {"mode": "markers" if has_levels else "lines+markers"}
            for (label, own), colour in zip(effect["predictions"].items(), COLOURS)
        ]
        is_first = len(traces) > 1 and not charts
        charts[column] = chart(
            title,
            traces,
            height=_HEIGHT,
            margin={"l": 45, "r": 10, "t": 70 if is_first else 36, "b": 30},
            showlegend=is_first,
            xaxis=named_axis(effect["at"], 14) if has_levels else axis(),
            yaxis=axis(range=scale.tolist()),
        )
    return charts


def coefficients(landscape: Landscape) -> pd.DataFrame | None:
    """With their ratios, where those have a name. There is no interval, since any usual one ignores the selection."""
    if (found := landscape.description) is None or found.coefficients is None:
        return None
    table = pd.DataFrame(found.coefficients)
    if found.ratio is not None:
        with np.errstate(over="ignore"):
            table.insert(2, found.ratio, np.exp(table["coefficient"]).where(table.index > 0))
    return table
