import csv
import html
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import plotly.io
import pytest
from optuna.distributions import FloatDistribution
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit

from optsel import FeatureSpace, Landscape, SubsetSearch, assess
from optsel.data.names import number
from optsel.report import figures, text
from optsel.report.page import write_report
from tests.support.browser import visit
from tests.support.reported import (
    AWKWARD,
    CLASSES,
    FORMULA,
    HTML,
    MARKDOWN,
    SCRIPT,
    STUDY,
    TARGET,
    awkward_search,
    own_study,
)

OF_LANDSCAPE = [figures.plot_shadows, figures.plot_front, figures.plot_alternatives, figures.plot_progress]


@pytest.fixture(scope="module")
def awkward():
    search, assessment = awkward_search(None)
    return search.landscape_, assessment


def table(n_columns=5, n_rows=120):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("c")
    return X, X["c0"] + X["c1"] + rng.normal(scale=0.5, size=n_rows)


def section(page, name):
    markup = re.search(f'<section id="{name}">(.*?)</section>', page.read_text("utf-8"), re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def charts(page):
    return json.loads(re.search('id="charts">(.*?)</script>', page.read_text("utf-8"))[1])


def traces(figure, name):
    return [trace for trace in figure.data if trace.name.startswith(name)]


def test_the_opening_gives_the_columns_their_held_out_score_and_a_stand_in(awkward, tmp_path):
    landscape, assessment = awkward
    opening = section(page := write_report(landscape, assessment, tmp_path), "findings")
    low, high = assessment.score_interval
    assert opening.startswith("3 of 8 columns were chosen.")
    assert all(column in opening for column in landscape.chosen()["columns"])
    assert f"expect ROC AUC of about {assessment.score:.3g} (95% interval {low:.3g} to {high:.3g})" in opening
    assert f"{assessment.metrics['recall_positive']:.0%} of the {CLASSES[1]} rows" in section(page, "new-rows")
    assert "No check speaks against this score." in opening
    ((column, (other,), (share,)),) = (
        landscape.features().query("selected and role == 'replaceable'")[["stand_ins", "recovers"]].itertuples()
    )
    assert {column, other} == {FORMULA, SCRIPT}
    assert f"{other} (recovers {share:.0%}) in place of {column}" in opening


def test_without_an_assessment_the_opening_has_only_the_expected_score_and_old_tables_go(awkward, tmp_path):
    landscape, assessment = awkward
    (tmp_path / "metrics.csv").write_text("mine")
    write_report(landscape, assessment, tmp_path)
    opening = section(write_report(landscape, None, tmp_path), "findings")
    assert re.findall(r"0\.\d+", opening.replace("0.5 is", "")) == [number(landscape.expected_score())]
    assert not (tmp_path / "report-metrics.csv").exists()
    assert (tmp_path / "metrics.csv").read_text() == "mine"


def test_noise_opens_with_nothing_found(tmp_path):
    X, _ = table()
    y = np.arange(len(X)) % 2
    search = SubsetSearch(LogisticRegression(), cv=3, n_trials=6).fit(X, y)
    for assessment in (None, assess(search, X, y, cv=3)):
        opening = section(write_report(search.landscape_, assessment, tmp_path), "findings")
        assert opening.startswith("Nothing was found.")
        assert "You could use" not in opening


def test_a_leak_comes_first(tmp_path):
    X, y = table()
    search = SubsetSearch(LogisticRegression(), cv=3, n_trials=6).fit(X.assign(outcome=1.0 * (y > 0)), y > 0)
    opening = section(write_report(search.landscape_, None, tmp_path), "findings")
    assert opening.startswith("Possible leak.")
    assert "almost perfectly: outcome" in opening


def test_costs_hyperparameters_and_one_fold(tmp_path):
    X, y = table()
    once = ShuffleSplit(1, test_size=0.3, random_state=0)
    search = SubsetSearch(
        Ridge(), cv=once, n_trials=12, costs={"c0": 2.5}, param_distributions={"alpha": FloatDistribution(0.1, 1)}
    ).fit(X, y)
    page = write_report(search.landscape_, assess(search, X, y, cv=once), tmp_path)
    opening = section(page, "findings")
    assert f"at a cost of {search.landscape_.chosen()['cost']:g}" in opening
    assert "95% interval" in opening
    assert "alpha = 0." in section(page, "choice")
    assert not re.search(r"\bnan\b", opening + section(page, "choice") + section(page, "new-rows"))
    assert charts(page)["front"]["layout"]["xaxis"]["title"]["text"] == "Cost"
    assert "alpha" in json.loads(pd.read_csv(tmp_path / "report-subsets.csv")["params"][0])


def test_several_classes_and_another_rule_of_choice(tmp_path):
    X, y = table()
    y = pd.qcut(y, 3, labels=["low", "middle", "high"]).astype(str)
    search = SubsetSearch(LogisticRegression(), cv=3, n_trials=5, relevance=None, select="best").fit(X, y)
    page = write_report(search.landscape_, assess(search, X, y, cv=2), tmp_path)
    assert "named the right class" in section(page, "new-rows")
    assert "select='best'" in section(page, "findings")
    assert "shadows" not in charts(page)


def test_a_users_own_minimised_study(tmp_path):
    landscape = Landscape(own_study()[0])
    page = write_report(landscape, None, tmp_path / "new" / "folder")
    assert "A model on a, b is expected" in section(page, "findings")
    assert "lower is better" in section(page, "method")
    (best,) = traces(figures.plot_progress(landscape), "best so far")
    assert list(best.y) == sorted(best.y, reverse=True)
    assert best.y[-1] == -3
    assert pd.read_csv(page.with_name("report-front.csv"))["score"].min() == -3  # Still a number.


def test_an_unchecked_stand_in_is_shown_as_such(tmp_path):
    study, space = optuna.create_study(direction="maximize"), FeatureSpace("abcd")
    for columns in ("ab", "ac"):
        study.enqueue_trial(space.params_of(list(columns)))
    study.optimize(lambda trial: len(space.suggest(trial)), n_trials=2)
    page = write_report(Landscape(study), None, tmp_path)
    assert "c in place of b. The search did not check" in section(page, "findings")
    assert pd.read_csv(tmp_path / "report-alternatives.csv")["checked"].tolist() == [True, False]


def test_a_single_column(tmp_path):
    page = write_report(Landscape(own_study("a", n_trials=1)[0]), None, tmp_path)
    assert section(page, "findings").startswith("1 of 1 column was chosen.")


def test_a_study_with_no_finished_trial(tmp_path):
    study = optuna.create_study()
    FeatureSpace("abc").suggest(study.ask())
    landscape = Landscape(study)
    page = write_report(landscape, None, tmp_path)
    assert section(page, "findings").startswith("There is no result yet.")
    assert pd.read_csv(tmp_path / "report-features.csv")["column"].tolist() == ["a", "b", "c"]
    assert all(not plot(landscape).data and plot(landscape).layout.annotations for plot in OF_LANDSCAPE)


def test_running_failed_pruned_and_infinite_trials_leave_the_rest_readable(tmp_path):
    study, space = own_study("abcdef", n_trials=12)
    states = optuna.trial.TrialState
    for outcome in ({"state": states.FAIL}, {"state": states.PRUNED}, {"values": np.inf}, None):
        space.suggest(trial := study.ask())
        if outcome:
            study.tell(trial, **outcome)
    page = write_report(Landscape(study), None, tmp_path)
    assert "were chosen" in section(page, "findings")
    assert not re.search("NaN|Infinity", json.dumps(charts(page)))


def test_no_cell_or_header_is_a_formula(awkward, tmp_path):
    write_report(*awkward, tmp_path)
    files = sorted(tmp_path.glob("*.csv"))
    assert len(files) == 8
    for file in files:
        with file.open(encoding="utf-8-sig", newline="") as lines:
            cells = [cell for row in csv.reader(lines) for cell in row]
        risky = [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\t", "\r"))]
        assert all(re.fullmatch(r"-[\d.e-]+", cell) for cell in risky), file.name
    features = pd.read_csv(tmp_path / "report-features.csv")
    assert features["column"].str.removeprefix("'").tolist() == AWKWARD
    assert {"role", "status", "q_value", "why"} <= set(features)
    subsets = pd.read_csv(tmp_path / "report-alternatives.csv").query("checked")["columns"]
    assert [frozenset(json.loads(cell)) for cell in subsets] == awkward[0].alternatives()


def test_writers_at_once_leave_whole_files_and_no_drafts(awkward, tmp_path):
    page = write_report(*awkward, tmp_path)
    whole, before = page.read_bytes(), set(tmp_path.iterdir())
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: write_report(*awkward, tmp_path).read_bytes() == whole, range(6)))
    assert set(tmp_path.iterdir()) == before


def test_a_wide_table_gives_a_small_page_and_full_tables(tmp_path):
    X, y = table(1500, 60)
    search = SubsetSearch(Ridge(), cv=3, n_trials=8).fit(X, y)
    page = write_report(search.landscape_, None, tmp_path)
    assert page.read_text("utf-8").count("<tr") < 150
    assert sum(len(trace["x"]) for trace in charts(page)["shadows"]["data"]) <= 2000
    assert len(pd.read_csv(tmp_path / "report-features.csv")) == 1500


def test_the_cut_parts_confirmed_columns_from_the_rest(awkward):
    figure = figures.plot_shadows(awkward[0])
    cut = next(shape.y0 for shape in figure.layout.shapes if shape.type == "line")
    q_values = [trace for trace in figure.data if trace.yaxis == "y2"]
    assert sum(len(trace.y) for trace in q_values) == len(AWKWARD)
    assert all((q <= cut) == trace.name.startswith("confirmed") for trace in q_values for q in trace.y)


def test_the_front_marks_the_choice(awkward):
    chosen = awkward[0].chosen()
    (star,) = traces(figures.plot_front(awkward[0]), "chosen")
    assert (star.x[0], star.y[0]) == pytest.approx((chosen["size"], chosen["score"]))


def test_the_map_holds_each_alternative(awkward):
    figure = figures.plot_alternatives(awkward[0])
    labels = [html.unescape(label) for label in figure.layout.yaxis.ticktext]
    marks = [(x, labels[int(y) - 1]) for trace in figure.data for x, y in zip(trace.x, trace.y)]
    for i, subset in enumerate(awkward[0].alternatives(), 1):
        assert {column for x, column in marks if x == i} == subset


def test_a_short_map_keeps_the_columns_that_differ(awkward):
    labels = figures.plot_alternatives(awkward[0], max_columns=3).layout.yaxis.ticktext
    assert set(map(html.unescape, labels)) == {"(2 shared columns)", FORMULA, SCRIPT}


def test_frequencies_of_any_selector():
    X, y = table()
    assessment = assess(SelectKBest(k=2), X, y > 0, estimator=LogisticRegression(), cv=3)
    figure = figures.plot_frequencies(assessment)
    assert (figure.layout.yaxis.ticktext, figure.data[0].x) == (("c0", "c1"), (1, 1))
    with pytest.raises(ValueError, match="max_columns"):
        figures.plot_frequencies(assessment, max_columns=0)


def test_figures_neither_read_nor_change_plotlys_default(awkward, monkeypatch):
    before = [plot(awkward[0]).to_json() for plot in OF_LANDSCAPE]
    monkeypatch.setattr(plotly.io.templates, "default", "plotly_dark")
    assert [plot(awkward[0]).to_json() for plot in OF_LANDSCAPE] == before
    assert plotly.io.templates.default == "plotly_dark"


def test_long_names_keep_their_ends_and_controls_are_spelled_out():
    assert text.visible("a" * 50 + "_week12", 21) == "a" * 13 + "…_week12"
    assert text.visible("é\0\u202e\ud800") == r"é\x00\u202e\ud800"


def test_in_a_browser_names_stay_text_and_nothing_is_fetched(awkward, tmp_path):
    with visit(write_report(*awkward, tmp_path, notes=[HTML, SCRIPT]).as_uri()) as seen:
        page = seen.page
        page.wait_for_function("() => [...document.querySelectorAll('.chart')].every(c => c.querySelector('.trace'))")
        assert page.locator(".chart:not([id^=chart-effect])").count() == 9
        assert page.inner_text("h1") == f"Which columns predict {TARGET}?"
        assert STUDY in page.title()
        assert page.locator("#notes li").all_inner_texts() == [HTML, SCRIPT]
        ticks = page.locator("#chart-shadows .xtick text").all_text_contents()
        assert sorted(ticks) == sorted(text.visible(column, 24) for column in AWKWARD)
        page.locator("#chart-front .point").last.hover(force=True)
        page.wait_for_selector(".hovertext")
        hover = "".join(page.text_content(".hovertext").split())
        assert all("".join(column.split()) in hover for column in (HTML, MARKDOWN))
        assert page.locator("img, i, u, s, svg a, a:not([href^='report-'], .modebar-btn)").count() == 0
        assert (seen.errors, seen.outside_requests) == ([], [])


def test_on_a_dark_phone_and_on_paper_nothing_is_lost(awkward, tmp_path):
    with visit(write_report(*awkward, tmp_path).as_uri(), width=390) as seen:
        page = seen.page
        page.emulate_media(color_scheme="dark")
        page.wait_for_function("() => document.querySelector('#chart-front').layout.paper_bgcolor != 'white'")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.evaluate("document.querySelector('#chart-front').layout.dragmode") is False
        assert page.locator("#chart-front .nsewdrag").bounding_box()["width"] > 250
        assert page.locator(".modebar-btn").count() == 0
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("details:not([open])").count() == 0
        assert page.evaluate("document.querySelector('#chart-front').layout.paper_bgcolor") == "white"
        assert seen.errors == []


def test_a_caution_follows_the_score_and_the_methods_come_last(awkward, tmp_path):
    page = write_report(*awkward, tmp_path, notes=["Plain note.", "Caution: 'id' repeats."])
    assert "One marked finding limits what this score shows. Take care. 'id' rep" in section(page, "findings")
    assert f"held-out ROC AUC was {awkward[1].score:.3g}" in section(page, "paper")
    assert f"optuna {optuna.__version__}" in section(page, "paper")


def test_long_names_that_differ_in_the_middle_get_labels_of_their_own():
    names = [f"{'left ' * 9}{middle}{' right' * 9}" for middle in ("arm", "leg", "lip")]
    labels = text.as_labels([*names, "short"], 24)
    assert [middle in label for middle, label in zip(("arm", "leg", "lip", "short"), labels)] == [True] * 4


def test_under_another_size_only_that_subset_is_shown_as_chosen(tmp_path):
    search = SubsetSearch("linear", select=1).fit(*table())
    opening = section(write_report(search.landscape_, None, tmp_path), "findings")
    assert "is the best of its size, but not the best" in opening
    assert pd.read_csv(tmp_path / "report-alternatives.csv").query("chosen")["size"].tolist() == [1]
    assert search.landscape_.chosen()["trial"] in set(search.landscape_.front()["trial"])
