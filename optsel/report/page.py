"""The self-contained HTML report."""

import html
import os
from collections.abc import Iterable
from pathlib import Path

from optsel.analysis.assessment import Assessment
from optsel.analysis.landscape import Landscape


def write_report(
    landscape: Landscape, assessment: Assessment | None, folder: str | os.PathLike[str], notes: Iterable[str] = ()
) -> Path:
    """Write `report.html` into `folder`, and return its path."""
    found = "Selected: " + ", ".join(landscape.chosen()["columns"]) if landscape.has_result else "No trial has finished."
    score = assessment.summary() if assessment else "No score on new data is known."
    page = Path(folder) / "report.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    body = "".join(f"<p>{html.escape(line)}</p>" for line in (found, score, *notes))
    page.write_text(f'<!doctype html><meta charset="utf-8">{body}', encoding="utf-8")
    return page
