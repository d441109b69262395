"""The report as a reader meets it, for each kind of target: on a phone and a desktop, dark and on paper."""

import numpy as np
import pandas as pd
import pytest

from optsel import SubsetSearch, assess
from optsel.report import terminal
from optsel.report.final_model import coefficients
from optsel.report.page import write_report
from tests.report.test_report import charts, section
from tests.support.browser import visit

LONG = "a_rather_long_biomarker_name_as_exported_in_mg_per_dl"
KINDS = ["classes", "quantity", "survival", "noise"]

# Whatever stands outside the page or its chart, and each tick that was asked for but not drawn.
FAULTS = """width => {
  const faults = [], place = element => element.getBoundingClientRect();
  const isBeside = (own, frame) => own.width && (own.left < frame.left - 1 || own.right > frame.right + 1);
  const isAbove = (own, frame) => own.width && (own.top < frame.top - 1 || own.bottom > frame.bottom + 1);
  for (const cell of document.querySelectorAll("td, th, p, dd, .main-svg"))
    if (isBeside(place(cell), {left: 0, right: width})) faults.push(cell.textContent.slice(0, 50));
  for (const box of document.querySelectorAll(".chart")) {
    const frame = place(box.querySelector(".main-svg"));
    for (const text of box.querySelectorAll("text"))
      if (isBeside(place(text), frame) || isAbove(place(text), frame)) faults.push(`${box.id}: ${text.textContent}`);
    for (const side of ["x", "y"]) {
      const {ticktext, tickvals, range} = box.layout[`${side}axis`];
      const wanted = ticktext ? tickvals.filter(at => at >= Math.min(...range) && at <= Math.max(...range)) : [];
      if (wanted.length > box.querySelectorAll(`.${side}tick`).length) faults.push(`${box.id}: ${side} ticks`);
    }
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    rng, n = np.random.default_rng(0), 420
    X = pd.DataFrame({LONG: rng.normal(size=n), "stage": rng.choice(["I", "II", "III"], n), "lot": rng.normal(size=n)})
    X["ward"], site = rng.choice([f"ward number {i}" for i in range(14)], n), rng.choice(["Oslo", "Lima"], n)
    signal = X[LONG] + X.stage.str.len() - 3 + 2 * (X.ward.str[12:].astype(int) % 2)
    times = rng.exponential(1 / np.column_stack([np.full(n, 0.05), 0.1 * np.exp(signal), np.full(n, 0.1)]))
    targets = {
        "classes": (np.digitize(signal + rng.logistic(size=n), [-1, 1]), {"balance": True}),
        "quantity": (4800 * (signal + rng.normal(size=n)), {"adjust_for": ["lot"]}),
        "survival": (pd.DataFrame({"event": times.argmin(axis=1), "days": times.min(axis=1)}), {"positive_class": 1}),
        "noise": (rng.integers(2, size=n), {}),
    }
    found = {}
    for kind, (y, options) in targets.items():
        search = SubsetSearch("linear", cv=2, n_trials=5, **options).fit(X, y)
        asked = {"by": site, "permutations": 3, "learning_curve": True}
        assessment = assess(search, X, y, cv=2, **asked) if kind == "quantity" else search.assessment_
        notes = ["Left out 7 rows with no value for 'y'."]
        page = write_report(search.landscape_, assessment, tmp_path_factory.mktemp(kind), notes)
        found[kind] = search, assessment, page
    return found


def test_nothing_is_cut_off_or_dropped(results):
    folder, faults = results["noise"][2].parent.parent.as_uri(), {}
    with visit(results["noise"][2].as_uri(), allowed=folder, width=390) as seen:
        page = seen.page
        for kind, (_, _, report) in reversed(results.items()):
            page.emulate_media(color_scheme="dark" if kind in KINDS[::2] else "light", media="screen")
            if page.url != report.as_uri():
                page.goto(report.as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(own => own.open = true); fitTables(false)")
            faults[kind, "phone"] = page.evaluate(FAULTS, 390)
            page.set_viewport_size({"width": 1280, "height": 900})
            page.wait_for_function("() => document.querySelector('#chart-front').layout.font.size == 12")
            faults[kind, "desktop"] = page.evaluate(FAULTS, 1280)
            page.set_viewport_size({"width": 700, "height": 900})  # As wide as a sheet within its margins.
            page.evaluate("dispatchEvent(new Event('beforeprint'))")
            page.emulate_media(media="print")
            faults[kind, "paper"] = page.evaluate(FAULTS, 700)
            page.goto("about:blank")
            page.set_viewport_size({"width": 390, "height": 900})
        assert seen.errors == []
    assert {view: own for view, own in faults.items() if own} == {}


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_and_the_terminal_agree(results, kind):
    search, assessment, page = results[kind]
    opening, printed = section(page, "findings"), " ".join([*terminal.selection(search.landscape_), str(assessment)])
    interval = f"{assessment.score:.3g}{assessment.interval_in_words()}"
    assert interval in opening and interval in printed and "e+0" not in printed + opening + section(page, "new-rows")
    assert all(column in opening and column in printed for column in search.get_feature_names_out())
    assert ("Nothing was found" in opening) == ("Nothing was found" in printed) == (kind == "noise")


def test_noise_shows_no_model(results):
    page = results["noise"][2]
    assert 'id="model"' not in page.read_text() and not (page.parent / "report-coefficients.csv").exists()
    assert not {"roc", "calibration", "benefit", "effect-0"} & charts(page).keys()
    assert "Effect on score" not in page.read_text() and "The model recognised" not in page.read_text()


@pytest.mark.parametrize("kind", ["quantity", "survival"])
def test_the_charts_go_the_way_of_the_coefficients(results, kind):
    search, _, page = results[kind]
    by_title = {chart["layout"]["title"]["text"][:5]: chart for chart in charts(page).values()}
    terms = coefficients(search.landscape_).set_index("term")["coefficient"]
    assert terms[LONG] > 0 and (np.diff(by_title[LONG[:5]]["data"][0]["y"]) > 0).all()
    stage = by_title["stage"]
    in_order = [f"stage={label}" for label in stage["layout"]["yaxis"]["ticktext"]]
    assert np.argsort(stage["data"][0]["x"]).tolist() == np.argsort(terms[in_order].to_numpy()).tolist()


def test_a_chart_of_some_levels_says_so(results):
    assert "The commonest 8 of 14" in str(charts(results["survival"][2]))


def test_survival_says_which_way_is_worse_and_names_a_reference(results):
    search, _, page = results["survival"]
    drawn = charts(page)
    assert "higher is worse" in drawn["survival"]["layout"]["yaxis"]["title"]["text"]
    last = {trace["name"]: trace["y"][10] for trace in drawn["survival"]["data"]}
    assert last["high risk"] > last["medium risk"] > last["low risk"]
    assert "Hazard (higher is worse)" in str(drawn["effect-0"]["layout"])
    assert "At risk at time" in (text := section(page, "new-rows")) and "low risk140" in text
    terms = coefficients(search.landscape_).set_index("term")
    assert terms.loc["stage=I", ["hazard ratio", "against"]].tolist() == [1, "(reference)"]
    assert terms.loc["stage=III", "against"] == "stage=I" and 4 < terms.loc["stage=III", "hazard ratio"] < 14


def test_each_score_has_one_row_and_a_meaning(results):
    metrics = pd.read_csv(results["classes"][2].parent / "report-metrics.csv")["metric"]
    assert metrics.str.startswith("roc_auc").sum() == 1
    assert "How often a case ranks above a non-case" in section(results["classes"][2], "new-rows")


@pytest.mark.parametrize(
    ("kind", "phrases"),
    [
        ("classes", ["multinomial logistic regression", "Classes were weighted equally", "2 stratified", "optuna "]),
        ("quantity", ["linear regression", "first adjusted for lot", "3 permutations; p = 0.25", "7 rows with no"]),
        ("survival", ["Cox regression", "right-censored", "competing events", "cause-specific hazard"]),
    ],
)
def test_the_methods_say_what_a_paper_needs(results, kind, phrases):
    assert [phrase for phrase in phrases if phrase not in section(results[kind][2], "paper")] == []
