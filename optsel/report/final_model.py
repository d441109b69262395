"""The final model in the report: each column's effect as a chart, and the coefficients as a table."""

import numpy as np
import pandas as pd

from optsel.landscape.landscape import Landscape
from optsel.report.drawing import COLOURS, Chart, axis, chart, line, named_axis
from optsel.report.text import as_label, as_labels

_HEIGHT, _LEGEND, _MARGIN = 250, 50, 0.08


def effects(landscape: Landscape) -> dict[str, Chart]:
    """By column. All share one scale, so that a flat line means a small effect."""
    found = {} if landscape.description is None else landscape.description.effects
    means = [mean for effect in found.values() for own in effect["predictions"].values() for mean in own]
    if not means:
        return {}
    scale = np.array([min(means), max(means)]) + _MARGIN * (np.ptp(means) or 1) * np.array([-1, 1])
    charts: dict[str, Chart] = {}
    for (column, effect), title in zip(found.items(), as_labels(list(found), 30)):
        at, outcome = effect["at"], axis(_outcome(landscape), range=scale.tolist())
        has_levels, n_levels = isinstance(at[0], str), effect.get("n_levels", 0)
        # Levels go down the side, where each label has room.
        traces = [
            line(as_label(label, 12), *((own, range(1, len(at) + 1)) if has_levels else (at, own)), color=colour)
            | {"mode": "markers" if has_levels else "lines+markers"}
            for (label, own), colour in zip(effect["predictions"].items(), COLOURS)
        ]
        shown = f"The commonest {len(at)} of {n_levels:,}" if n_levels > len(at) else ""
        has_legend = len(traces) > 1
        charts[column] = chart(
            title,
            traces,
            height=_HEIGHT + _LEGEND * has_legend,
            margin={"l": 45, "r": 10, "t": 36 + _LEGEND * has_legend, "b": 30},
            showlegend=has_legend,
            xaxis=outcome if has_levels else axis(),
            yaxis=named_axis(at, 16, title=shown, range=[len(at) + 0.6, 0.4]) if has_levels else outcome,
        )
    return charts


def _outcome(landscape: Landscape) -> str:
    """What the model predicts. Only for survival is it known which way is worse."""
    if (settings := landscape.search) is None or settings.n_events is not None:
        return "Hazard (higher is worse)"
    if settings.classes:
        return "Probability" + (
            "" if settings.positive_class is None else f" of {as_label(settings.positive_class, 14)}"
        )
    return f"Predicted {as_label(settings.target or 'value', 16)}"


def coefficients(landscape: Landscape) -> pd.DataFrame | None:
    """With their ratios, where those have a name. There is no interval, since any usual one ignores the selection."""
    if (found := landscape.description) is None or found.coefficients is None:
        return None
    table = pd.DataFrame(found.coefficients)
    if found.ratio is not None:
        # Every level has a coefficient, so only its difference from another means anything. The first is the reference.
        columns = sorted(landscape.chosen()["columns"], key=len, reverse=True)
        owner = table["term"].map(lambda term: term if term in columns else _owner(term, columns))
        is_level = owner != table["term"]
        first = table.groupby(owner)[["term", "coefficient"]].transform("first")
        with np.errstate(over="ignore"):
            ratios = np.exp(table["coefficient"] - first["coefficient"].where(is_level, 0))
        table.insert(2, found.ratio, ratios.where(table.index > 0))
        if is_level.any():
            table.insert(3, "against", first["term"].where(is_level & (first["term"] != table["term"]), ""))
            table.loc[is_level & (first["term"] == table["term"]), "against"] = "(reference)"
    return table


def _owner(term: str, columns: list[str]) -> str:
    """The column of a level's term, such as `ward=east` or `day: weekday=Monday`; else the term."""
    own = next((column for column in columns if term.startswith((f"{column}=", f"{column}: "))), None)
    return term if own is None or "=" not in term[len(own) :] else term[: term.index("=", len(own))]
