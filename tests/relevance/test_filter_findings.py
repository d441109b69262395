"""What the filter finds on tables whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from optsel import RelevanceFilter
from tests.support import filter_cases, known_truth

MAKERS = known_truth.CASES | filter_cases.CASES


def fitted(name, seed=0, **params):
    case = MAKERS[name](np.random.default_rng(seed))
    selector = RelevanceFilter(cv=TimeSeriesSplit() if case.ordered else None, **params)
    rows = {"groups": case.groups, "time": getattr(case, "time", None), "sample_weight": getattr(case, "weight", None)}
    return case, selector.fit(case.X, case.y, **rows)


def noise(n_rows=400, n_columns=10):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, n_columns))).add_prefix("c")


def test_xor_gives_every_relevant_column_and_nothing_else():
    case, selector = fitted("xor32")
    assert set(selector.get_feature_names_out()) == case.relevant


@pytest.mark.parametrize(
    "name",
    [
        *("masked", "xor_noise", "friedman", "mixed", "dominated", "three_way", "grouped", "serial"),
        *("rare_class", "label_pair", "skewed", "weighted", "walks", "tied_times", "panel", "visits", "few_groups"),
    ],
)
def test_finds_the_relevant_columns(name):
    case, selector = fitted(name, fdr=0.02)
    confirmed = set(selector.get_feature_names_out())
    assert case.relevant <= confirmed
    assert len(confirmed - case.relevant) <= 2


def test_a_glaring_pair_does_not_hide_a_faint_one():
    X = noise(6000, 150)
    y = 3 * X.c0 * X.c1 + 0.15 * X.c2 * X.c3 + np.random.default_rng(1).normal(size=6000)
    assert (RelevanceFilter().fit(X, y).report_["status"][:4] == "confirmed").all()


def test_neighbours_carry_weak_modules():
    case, selector = fitted("genes")
    assert len(case.relevant & set(selector.get_feature_names_out())) >= 27


def test_a_moderator_is_found_beside_its_two_partners():
    case = filter_cases.moderator(np.random.default_rng(0))
    verdict = RelevanceFilter().fit(case.X, case.y).report_.loc["s2"]
    assert (verdict["status"], verdict["test"]) == ("confirmed", "context")


def test_only_the_model_sees_a_pure_three_way_interaction():
    case, selector = fitted("parity", fdr=0.2)
    assert set(selector.report_.loc[list(case.relevant), "why"]) == {"beats its shadows in the model"}


@pytest.mark.parametrize(
    "name",
    ["null", "null_grouped", "null_serial", "null_blocks", "null_rare", "null_weighted", "null_walks", "null_slopes"],
)
def test_noise_is_seldom_confirmed(name):
    assert sum(fitted(name, seed)[1].support_.any() for seed in range(20)) <= 3


def test_dependent_rows_mislead_when_they_are_not_declared():
    case = known_truth.make("null_grouped", 0)
    assert RelevanceFilter().fit(case.X, case.y, groups=False).support_.sum() > 20


def test_little_of_a_wide_noise_table_is_tentative():
    assert (fitted("null_wide")[1].report_["status"] != "rejected").sum() < 40


def test_why_names_the_partner():
    X = noise()
    report = RelevanceFilter().fit(X, X.c2 * X.c5 > 0).report_
    assert report.loc["c2", "why"] == "beats its shadows together with c5"
    assert report.loc["c5", "why"] == "beats its shadows together with c2"


def test_missingness_alone_is_a_signal():
    X, y = noise(), np.arange(400) % 2
    X["gaps"] = np.where((y == 1) & (X.pop("c0") > 0), np.nan, 1.0)
    assert RelevanceFilter().fit(X, y).report_.loc["gaps", "status"] == "confirmed"


def test_weights_decide_which_rows_count():
    X, first = noise(800), np.arange(800) < 400
    y = np.where(first, X.c0, X.c1) > 0
    for weight, kept, dropped in [(first + 1e-4, "c0", "c1"), (1.0 * ~first, "c1", "c0")]:
        status = RelevanceFilter().fit(X, y, sample_weight=weight).report_["status"]
        assert status[kept] == "confirmed"
        assert status[dropped] != "confirmed"


def test_duplicates_share_one_verdict():
    X = noise().assign(twin=lambda X: X.c0, noise_twin=lambda X: X.c1)
    report = RelevanceFilter().fit(X, X.c0 > 0).report_
    for copy, original in [("twin", "c0"), ("noise_twin", "c1")]:
        assert report.drop(columns="why").loc[copy].equals(report.drop(columns="why").loc[original])
        assert report.loc[copy, "why"].endswith(f"a duplicate of {original}")
    assert report.loc["twin", "status"] == "confirmed"


def test_constants_and_row_ids_are_rejected_even_where_they_give_y_away():
    y = np.arange(400) >= 200
    ids = {"serial": np.arange(400), "key": [f"k{i}" for i in range(400)], "customerId": np.arange(400) * 977}
    X = noise().assign(**ids, one=1, empty=np.nan, amount=np.arange(400) ** 2)
    report = RelevanceFilter().fit(X, y).report_
    assert report.loc[list(ids), "why"].str.startswith("row id").all()
    assert report.loc[["one", "empty"], "why"].str.startswith("constant").all()
    assert list(report.index[report["evidence"] == -np.inf]) == [*ids, "one", "empty"]
    assert report.loc["amount", "status"] == "confirmed"


def test_a_table_of_ranks_is_not_a_table_of_ids():
    X = noise().rank()
    assert RelevanceFilter().fit(X, X.c3 > 200).report_.loc["c3", "status"] == "confirmed"


def test_evidence_ranks_by_status_and_then_by_strength():
    X = noise()
    report = RelevanceFilter().fit(X, 3 * X.c4 + X.c7).report_.sort_values("evidence", ascending=False)
    assert list(report.index[:2]) == ["c4", "c7"]
    assert report["evidence"].is_unique
    assert report["status"].map({"confirmed": 0, "tentative": 1, "rejected": 2}).is_monotonic_increasing
    assert report.loc["c4", "shap"] == pytest.approx(3 * X.c4.abs().mean(), rel=0.2)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    n_rows=st.integers(2, 60),
    pool=st.lists(st.sampled_from([0.0, 1.0, 2.0, -1e300, 1e-300, np.nan, np.inf, -np.inf]), min_size=1, max_size=6),
    task=st.sampled_from(["classification", "regression"]),
    given_rows=st.sets(st.sampled_from(["groups", "time", "sample_weight"])),
    n_values=st.integers(1, 40),
)
def test_any_small_table_gets_a_consistent_report(n_rows, pool, task, given_rows, n_values):
    rng = np.random.default_rng(n_rows)
    y = np.append([0, 1], rng.integers(4, size=n_rows - 2))
    X = pd.DataFrame(rng.choice(pool, size=(n_rows, 3)), columns=["a", "b", "c"])
    X = X.assign(label=rng.choice(["u", "v", "w", None], n_rows), answer=y)
    rows = {name: 1 + rng.integers(n_values, size=n_rows) for name in sorted(given_rows)}
    with np.errstate(all="raise", under="ignore"):
        report = RelevanceFilter(task=task, fdr=0.2).fit(X, y, **rows).report_
    assert list(report.index) == list(X.columns)
    assert not report.isna().any(axis=None)
    assert report["q_value"].between(0, 1).all()
    assert ((report["status"] == "confirmed") == (report["q_value"] <= 0.2)).all()


def test_a_column_that_tells_over_a_hundred_classes_apart_is_found():
    rng, y = np.random.default_rng(0), np.arange(1200) % 150
    X = noise(1200, 10)
    X.iloc[:, 3] += 3 * rng.normal(size=150)[y]
    assert np.flatnonzero(RelevanceFilter(task="classification").fit(X, y).support_).tolist() == [3]
