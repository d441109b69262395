"""Reference values are those of Nogueira's stabilityDemo notebook and of the R package stabm's manual."""

import numpy as np
import pytest

from optsel.analysis.stability import adjusted_stability, jaccard, nogueira


def selections(*subsets, n_columns=10):
    """Features are numbered from 1, as in the sources."""
    return np.array([np.isin(np.arange(1, n_columns + 1), list(subset)) for subset in subsets])


DEMO = selections(
    *({1, 2, 3, 4}, {4, 6, 7, 8}, {2, 6, 7, 8}, {1, 2, 5, 7}, {2, 3, 5, 6}),
    *({2, 3, 4, 7}, {1, 4, 9, 10}, {4, 6, 7, 8}, {3, 4, 5, 6}, {5, 8, 9, 10}),
)
NESTED = selections({1, 2, 3}, {1, 2, 3, 4}, {1, 2, 3, 4, 5})
BRANCHING = selections({1, 2, 3}, {1, 2, 3, 4}, {1, 2, 3, 5, 6, 7})
NEIGHBOURS = {(j, j + 1): 0.92 for j in range(9)}


@pytest.mark.parametrize(
    ("Z", "expected"),
    [
        (selections({1, 2}, {1, 2}, {1, 2}, n_columns=3), 1.0),
        (selections({1, 2}, {2, 3}, {1, 3}, n_columns=3), -0.5),
        (DEMO, -0.037037037037),
        (NESTED, 0.7222222),
        (BRANCHING, 0.4570136),
    ],
)
def test_nogueira(Z, expected):
    assert nogueira(Z) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("Z", "plain", "adjusted"), [(NESTED, 0.7166667, 0.7603667), (BRANCHING, 0.5595238, 0.6078968)]
)
def test_jaccard_and_zucknick(Z, plain, adjusted):
    assert jaccard(Z) == pytest.approx(plain, abs=1e-7)
    assert adjusted_stability(Z, NEIGHBOURS) == pytest.approx(adjusted, abs=1e-7)


def test_swapping_a_column_for_its_copy_in_a_wide_table_is_credited():
    Z = selections({1}, {50_000}, n_columns=50_000)
    assert jaccard(Z) == 0
    assert adjusted_stability(Z, {(0, 49_999): 1.0}) == 1


@pytest.mark.parametrize("Z", [selections((), ()), selections({1, 2})])
def test_undefined_without_a_pair_or_a_selection(Z):
    assert np.isnan([nogueira(Z), jaccard(Z), adjusted_stability(Z, NEIGHBOURS)]).all()


def test_all_columns_or_one_empty_selection():
    assert np.isnan(nogueira(np.ones((3, 4), dtype=bool)))
    assert jaccard(np.ones((3, 4), dtype=bool)) == 1
    assert adjusted_stability(selections((), {1}), NEIGHBOURS) == 0


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="resamples by columns"):
        jaccard(np.ones(3))
