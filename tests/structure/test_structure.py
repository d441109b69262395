"""What the user did not declare is found and used, and nothing else is."""

import pickle
import warnings

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import KFold

from optsel import RelevanceFilter, StructureWarning, SubsetSearch, assess
from optsel.structure.finding import examine
from tests.support import traps
from tests.support.row_structures import TIED, UNTIED, normal, oversampled, visits

pytestmark = pytest.mark.filterwarnings("ignore::optsel.StructureWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("name", TIED)
def test_ties_between_rows_are_found(rng, name):
    make, right = TIED[name]
    found = examine(*make(rng), cvs=[5]).structure
    assert (found.copies > 0, found.subjects, found.time) == right


@pytest.mark.parametrize("name", UNTIED)
def test_rows_that_only_look_tied_are_left_alone(rng, name):
    assert examine(*UNTIED[name](rng), cvs=[5]).structure is None


@pytest.mark.parametrize("jitter", [0, 0.03])
def test_each_row_is_grouped_with_its_copies_and_no_other(rng, jitter):
    source = rng.permutation(np.r_[np.arange(3000), rng.integers(300, size=2000)])
    X = (normal(rng, 3000, 10).iloc[source] + jitter * rng.normal(size=(5000, 10))).assign(id=np.arange(5000))
    groups = examine(X, source < 300, cvs=[5]).groups
    assert len(set(zip(groups, source))) == groups.max() + 1 == pytest.approx(3000, abs=5)


@pytest.mark.parametrize("name", ["oversampled", "visits", "dated"])
def test_noise_stays_noise_in_the_filter_the_search_and_the_assessment(name):
    trap = traps.make(name, 3)
    with pytest.warns(StructureWarning, match="Found that") as caught:
        search = SubsetSearch().fit(trap.X, trap.y)
    assert len(caught) == 1 and not search.found_signal_
    assert "patient" not in search.get_feature_names_out()
    assert RelevanceFilter().fit(trap.X, trap.y).structure_ == pickle.loads(pickle.dumps(search)).structure_
    assert not assess(search, trap.X, trap.y, cv=3).found_signal
    assert not assess(SelectKBest(k=5), trap.X.select_dtypes("float"), trap.y).found_signal or name != "oversampled"


def test_real_columns_are_still_found_among_copies(rng):
    X, y = oversampled(rng, normal(rng, 400, 10).assign(x0=lambda X: X.x0 + 2 * (X.index < 40)), 40, 320)
    assert list(RelevanceFilter().fit(X, y).get_feature_names_out()) == ["x0"]


@pytest.mark.parametrize(("name", "off"), [("oversampled", "groups"), ("visits", "groups"), ("dated", "time")])
def test_false_says_that_the_rows_are_independent(name, off):
    trap = traps.make(name, 0)
    with warnings.catch_warnings(action="error", category=StructureWarning):
        selector = RelevanceFilter().fit(trap.X, trap.y, **{off: False})
    assert selector.structure_ is None and selector.support_.sum() > 5


def test_the_users_splitter_is_kept_while_the_filter_allows_for_subjects():
    trap, cv = traps.make("visits", 0), KFold(4, shuffle=True, random_state=0)
    with pytest.warns(StructureWarning, match="The folds that you passed are kept"):
        search = SubsetSearch(cv=cv).fit(trap.X, trap.y)
    assert (search.landscape_.settings["folds"], search.found_signal_) == ("4 from KFold", False)


def test_too_few_subjects_to_tell_from_a_category_are_asked_about(rng):
    X, _ = visits(rng, "mouse", [30] * 4)
    with pytest.warns(StructureWarning, match="'mouse'.*groups"):
        RelevanceFilter().fit(X, X.x0)


def test_subjects_that_leave_too_few_events_are_said(rng):
    X, _ = visits(rng, "mouse", [20] * 12)
    with pytest.warns(StructureWarning, match="too few groups or events"):
        search = SubsetSearch(scoring="roc_auc").fit(X, X.mouse == X.mouse[0])
    assert search.landscape_.settings["folds"] == "5 stratified"


@pytest.mark.parametrize("has_key", [False, True])
def test_what_knowing_the_subject_is_worth_is_said_with_both_scores(rng, has_key):
    who = np.repeat(np.arange(50), 10)
    X = normal(rng, 500, 5).assign(patient=[f"p{each}" for each in who], visit=np.tile(np.arange(10), 50) * has_key)
    y = X.x0 + 2 * rng.normal(size=50)[who]
    with pytest.warns(StructureWarning, match="Knowing the subject in 'patient'"):
        search = SubsetSearch().fit(X, y, time=False)
    scores = search.landscape_.known_subjects
    assert scores.new < 0.3 < 0.7 < scores.known
    assert (search.expected_score_ < 0.3) == has_key == ("patient" not in search.get_feature_names_out())
    assert SubsetSearch().fit(X, y, groups=False).expected_score_ > 0.7


@pytest.mark.parametrize(("value", "rows"), [(1000, [17]), (-999, list(range(0, 600, 40)))])
def test_wild_targets_are_named_and_do_not_hide_the_columns(rng, value, rows):
    X = normal(rng, 600, 12).set_axis(np.arange(600) + 1000)
    y = X.x0 + X.x1 + X.x2 + 0.5 * rng.normal(size=600)
    y.iloc[rows] = value
    with pytest.warns(StructureWarning, match=f"at row {1000 + rows[0]}"):
        search = SubsetSearch().fit(X, y)
    assert search.structure_.wild_rows == rows
    assert list(search.get_feature_names_out()) == ["x0", "x1", "x2"]
    assert not {"minor", "undecided"} & set(search.landscape_.features().query("selected")["role"])


@pytest.mark.parametrize("cause", ["flag", "level", "outlier"])
def test_a_far_value_that_a_column_explains_is_not_wild(rng, cause):
    X, is_far = normal(rng, 2000, 5), np.arange(2000) < (1 if cause == "outlier" else 4)
    X["c"] = {
        "flag": is_far,
        "level": np.where(is_far, "m", rng.choice(list("az"), 2000)),
        "outlier": X.x4 + 90 * is_far,
    }[cause]
    assert examine(X, X.x0 + 500 * is_far, cvs=[5]).structure is None
