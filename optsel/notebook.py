"""A short summary for a notebook: a sentence, a bar chart and a table. It needs no script, and text stays text."""

from html import escape

import numpy as np
import pandas as pd

_MOST_SHOWN, _LONGEST_LABEL = 20, 28
_WIDTH, _LABELS_END, _BARS_WIDTH, _ROW = 560, 200, 290, 20


def summary(heading: str, sentence: str, bars: pd.Series, table: pd.DataFrame | None = None) -> str:
    """The name of `bars` is the chart's title."""
    parts = [f"<p><b>{escape(heading)}</b>: {escape(sentence)}</p>", _bar_chart(bars.dropna().head(_MOST_SHOWN))]
    if table is not None and len(table):
        parts.append(table.head(_MOST_SHOWN).to_html(float_format="{:.3g}".format, na_rep=""))
        parts += [f"<p>and {len(table) - _MOST_SHOWN:,} more</p>"] * (len(table) > _MOST_SHOWN)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _bar_chart(bars: pd.Series) -> str:
    bars = bars[np.isfinite(bars.to_numpy(float))]
    if bars.empty:
        return ""
    low, high = min(bars.min(), 0), max(bars.max(), 0)
    title = escape(str(bars.name))
    shapes = [f'<text x="{_LABELS_END}" y="14" font-weight="bold">{title}</text>']
    for row, (label, value) in enumerate(bars.items(), 1):
        start, end = (_LABELS_END + _BARS_WIDTH * (x - low) / (high - low or 1) for x in sorted((0, value)))
        text, y = str(label), row * _ROW
        short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
        shapes += [
            f'<text x="{_LABELS_END - 6}" y="{y + 14}" text-anchor="end">{escape(short)}</text>',
            f'<rect x="{start:.1f}" y="{y + 3}" width="{max(end - start, 1):.1f}" height="14" fill="#3b7dd8"/>',
            f'<text x="{end + 5:.1f}" y="{y + 14}">{value:.3g}</text>',
        ]
    return (
        f'<svg role="img" aria-label="{title}" viewBox="0 0 {_WIDTH} {(len(bars) + 1) * _ROW}" fill="currentColor" '
        f'font-family="sans-serif" font-size="12" style="width:100%;max-width:{_WIDTH}px">{"".join(shapes)}</svg>'
    )
