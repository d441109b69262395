"""Shadow copies keep what they must, and counting them gives the right p-values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from optsel.relevance.counting import ShadowCounts, q_values
from optsel.relevance.dependence import against_changes, steps
from optsel.relevance.evidence import Evidence
from optsel.relevance.shadows import Shadows
from optsel.relevance.terms import normal_scores


def test_independent_rows_are_permuted_and_a_name_repeats_the_copies():
    shadows = Shadows(50, np.arange(50), None, seed=0)
    copies = shadows.draw(4, 7)
    assert (np.sort(copies) == np.arange(50)).all()
    assert (copies == shadows.draw(4, 7)).all()
    assert (copies != shadows.draw(4, 8)).any()


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(2, 20), min_size=2, max_size=30))
def test_whole_groups_change_places(sizes):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    for copy in Shadows(len(groups), groups, None, seed=0).draw(5, 0):
        pairs = set(zip(groups, groups[copy]))
        assert len(pairs) == len({partner for _, partner in pairs}) == len(sizes)


def test_groups_keep_to_their_own_size_if_it_has_enough_of_them():
    sizes = np.array([300] + [40] * 12 + [3] * 12)
    groups = np.repeat(np.arange(25), sizes)
    partners = sizes[groups[Shadows(len(groups), groups, None, seed=0).draw(200, 0)]]
    assert (partners[:, sizes[groups] == 3] == 3).all()
    assert (partners[:, 0] == 300).mean() < 0.2


def test_a_series_keeps_its_neighbours_whatever_the_order_of_the_rows():
    time = np.random.default_rng(0).permutation(40)
    for copy in Shadows(40, None, time, seed=0).draw(10, 0):
        assert set(np.diff(time[copy][np.argsort(time)]) % 40) in ({1}, {39})


def test_a_panel_keeps_its_groups_and_its_moments():
    groups, time = np.divmod(np.arange(120), 20)
    for copy in Shadows(120, groups, time, seed=0).draw(10, 0):
        assert len(set(zip(groups, groups[copy]))) == 6
        assert len(set(zip(time, time[copy]))) == 20


def test_against_changes_is_the_transpose_of_taking_steps():
    shadows = Shadows(120, *np.divmod(np.arange(120), 20), seed=0)
    x, y = np.random.default_rng(0).normal(size=(2, 120, 1))
    stepped = steps(steps(x, shadows, 0.9), shadows, 0.3)
    assert (x * against_changes(y, shadows, (0.9, 0.3))).sum() == pytest.approx((stepped * y).sum())


def test_p_values_count_shadows_and_real_columns_and_ties_count_against():
    counts = ShadowCounts(np.array([5.0, 2.0, 0.0]))
    counts.add(np.array([[2.0, 1.0, 0.0], [3.0, 0.0, 0.0], [1.0, 1.0, 1.0]]))
    np.testing.assert_allclose(counts.p_values(), [1 / 12, 4 / 12, 1])


def test_a_block_of_equal_columns_cannot_be_confirmed_on_a_few_copies():
    counts, evidence = ShadowCounts(np.full(100, 3.0)), Evidence(np.ones(100, int), {"alone": 1.0}, fdr=0.05)
    counts.add(np.zeros((18, 100)))
    evidence.enter("alone", np.arange(100), counts)
    assert not evidence.confirmed.any()
    counts.add(np.zeros((2, 100)))
    evidence.enter("alone", np.arange(100), counts)
    assert evidence.confirmed.all()


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_equal_scipys(p_values):
    np.testing.assert_allclose(q_values(np.array(p_values)), stats.false_discovery_control(p_values), atol=1e-12)


def test_normal_scores_share_ties_and_put_missing_values_in_the_middle():
    values = np.array([[np.inf, 1, 1, np.nan, -2], [5, 5, 5, 5, 5]]).T
    expected = stats.norm.ppf([[7 / 8, 0.5, 0.5, 0.5, 1 / 8], [0.5] * 5]).T
    np.testing.assert_allclose(normal_scores(values), expected, atol=0.002)
