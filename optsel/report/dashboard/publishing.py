"""Storing the figures and a note on a study, where optuna-dashboard shows them."""

import hashlib
from textwrap import wrap

from optuna import Study
from optuna_dashboard import get_note, save_note, save_plotly_graph_object
from plotly.graph_objects import Figure

from optsel.analysis.assessment import Assessment
from optsel.landscape.landscape import Landscape
from optsel.report import figures
from optsel.report.drawing import INK, RED, blank
from optsel.report.findings import findings, nothing_found, reason_for_choice, score_in_context
from optsel.report.text import as_label, as_markdown, as_plain
from optsel.store.records import PUBLISHED, Records
from optsel.store.storage import Store
from optsel.store.studies import continue_trial

_NOTE, _TRIAL, _MARK = "note", "trial", "**optsel chose this trial.** The study's note says why."
# The dashboard gives each figure half the window's width, and this height.
_HEIGHT, _MOST_ROWS, _MOST_NAMES = 450, 20, 30
_WIDTH, _MOST_FINDINGS = 60, 5


def publish_on(store: Store, study: Study, assessment: Assessment | None) -> None:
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
    if landscape.has_result:
        digests[_TRIAL] = _mark(store, study, digests.get(_TRIAL), str(landscape.chosen()["trial"]))
    records.put(PUBLISHED, digests)


def _mark(store: Store, study: Study, earlier: str | None, chosen: str) -> str:
    """Move our note to the chosen trial."""
    for number, old, new in ((earlier, _MARK, ""), (chosen, "", _MARK)) if earlier != chosen else ():
        if number is not None and get_note(trial := continue_trial(store, study, int(number))) == old:
            save_note(trial, new)
    return chosen


def _card(landscape: Landscape, assessment: Assessment | None) -> Figure:
    """The first page shows figures but no note, so the main findings come as one."""
    found = findings(landscape, assessment)
    lines = [line for finding in found[:_MOST_FINDINGS] for line in ("", *wrap(as_plain(finding.lead), _WIDTH))]
    lines = [*(wrap(landscape.headline(), _WIDTH, max_lines=6) if landscape.has_result else ()), *lines]
    text = {"text": "<br>".join(as_label(line, 2 * _WIDTH) for line in lines), "showarrow": False, "align": "left"}
    text |= {"font": {"size": 15, "color": RED if any(finding.is_warning for finding in found) else INK}}
    layout = blank("optsel's result", "")["layout"] | {"annotations": [text], "template": {}}
    return Figure([{"type": "scatter", "x": [], "y": []}], layout)


def _figures(landscape: Landscape, assessment: Assessment | None) -> dict[str, Figure]:
    chosen = landscape.chosen()["columns"] if landscape.has_result else ()
    return {
        "result": _card(landscape, assessment),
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
    if assessment is not None and not nothing_found(landscape, assessment):
        paragraphs.append(score_in_context(assessment))
    if landscape.has_result:
        differs = (
            'Outside `optsel dashboard`, "Best Trial" goes by that value alone, and "Hyperparameter Importance" says '
            "nothing about the columns."
        )
        paragraphs += ["### Why this trial", f"{reason_for_choice(landscape)} {differs}"]
        paragraphs.insert(0, f"## optsel chose trial {landscape.chosen()['trial']}")
    paragraphs.append("*optsel renews this note when it publishes again, unless you have edited it.*")
    return "\n\n".join(map(as_markdown, paragraphs))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:12]
