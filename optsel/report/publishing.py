"""Storing the figures and a note on a study, where optuna-dashboard shows them."""

import hashlib

from optuna import Study
from optuna_dashboard import get_note, save_note, save_plotly_graph_object
from plotly.graph_objects import Figure

from optsel.analysis.assessment import Assessment
from optsel.landscape.landscape import Landscape
from optsel.report import figures
from optsel.report.findings import findings, reason_for_choice
from optsel.report.text import as_markdown
from optsel.store.records import PUBLISHED, Records

_NOTE = "note"
# The dashboard gives each figure half the window's width, and this height.
_HEIGHT, _MOST_ROWS, _MOST_NAMES = 450, 20, 30


def publish_on(study: Study, assessment: Assessment | None) -> None:
    landscape, records = Landscape(study), Records(study)
    # Of what was last written: they tell our note from a user's, and spare a journal the same lines again.
    digests = records.get(PUBLISHED) or {}
    for key, figure in _figures(landscape, assessment).items():
        digest = _digest(figure.update_layout(height=_HEIGHT).to_json())
        # A figure cannot be taken down, so one that no longer applies gives way to a blank.
        if digest != digests.get(key) and (figure.data or key in digests):
            save_plotly_graph_object(study, figure, graph_object_id=f"optsel-{key}")
            digests[key] = digest
    old, new = get_note(study), _note(landscape, assessment)
    if not old.strip() or old == new or _digest(old) == digests.get(_NOTE):
        if old != new:
            save_note(study, new)
        digests[_NOTE] = _digest(new)
    records.put(PUBLISHED, digests)


def _figures(landscape: Landscape, assessment: Assessment | None) -> dict[str, Figure]:
    chosen = landscape.chosen()["columns"] if landscape.has_result else ()
    return {
        "front": figures.plot_front(landscape),
        "alternatives": figures.plot_alternatives(landscape, max_columns=_MOST_ROWS),
        "shap": figures.plot_shap(landscape, max_columns=_MOST_ROWS),
        "shadows": figures.plot_shadows(landscape, max_columns=_MOST_NAMES),
        "frequencies": figures.plot_frequencies(assessment, chosen=chosen, max_columns=_MOST_ROWS),
        "survival": figures.plot_survival(assessment),
        "progress": figures.plot_progress(landscape),
    }


def _note(landscape: Landscape, assessment: Assessment | None) -> str:
    paragraphs = [f"**{finding.lead}** {finding.detail}" for finding in findings(landscape, assessment)]
    if landscape.has_result:
        differs = 'The dashboard\'s "Best Trial" goes by that value alone.'
        paragraphs += ["### Why this trial", f"{reason_for_choice(landscape)} {differs}"]
        paragraphs.insert(0, f"## optsel chose trial {landscape.chosen()['trial']}")
    paragraphs.append("*optsel renews this note when it publishes again, unless you have edited it.*")
    return "\n\n".join(map(as_markdown, paragraphs))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:12]
