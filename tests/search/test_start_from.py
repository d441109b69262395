import numpy as np
import pandas as pd
import pytest

from optsel import SubsetSearch, assess, compare

TRUE = [f"x{j}" for j in range(4)]


def sample(seed, extra=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(500, 15))).add_prefix("x")
    X["twin"] = X["x0"] + 0.05 * rng.normal(size=500)
    return X, X[TRUE].sum(axis=1) + extra * X["x9"] + rng.normal(size=500)


def refit(start, X, y, **options):
    return SubsetSearch("linear", start_from=start, **options).fit(X, y)


@pytest.mark.parametrize("first", ["x0", "twin"])
def test_a_column_is_not_swapped_for_one_as_good(first):
    start = [first, *TRUE[1:]]
    assert all(set(refit(start, *sample(seed)).get_feature_names_out()) == set(start) for seed in range(3))


@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_turned_to_noise_goes(seed, tmp_path):
    X, y = sample(seed + 1)
    earlier = SubsetSearch("linear").fit(*sample(0))
    start = [earlier, earlier.get_feature_names_out(), earlier.save(tmp_path), earlier.model_][seed]
    later = refit(start, X.assign(x2=np.random.default_rng(99 + seed).normal(size=500)), y)
    changes = compare(earlier, later)
    assert (changes.went, changes.came, len(changes.kept)) == (["x2"], [], 3)


def test_a_strong_column_that_shows_nothing_alone_goes_too():
    def with_baseline(seed):
        X, y = sample(seed)
        return X[["x4", "x5", "x6"]].assign(reading=y / 2 + 3 * X["x4"]), y + X["x5"] / 2

    earlier, (X, y) = SubsetSearch("linear").fit(*with_baseline(0)), with_baseline(1)
    weights = earlier.landscape_.features()["effect"]
    assert weights["x4"] > weights["x5"] and "x4" not in earlier.model_.weak
    assert "x4" not in refit(earlier, X.assign(x4=X["x4"].to_numpy()[::-1]), y).get_feature_names_out()


def test_a_new_signal_comes_in_within_the_limits():
    X, y = sample(1, extra=2.0)
    assert set(refit(TRUE, X, y).get_feature_names_out()) == {*TRUE, "x9"}
    limited = refit(TRUE, X, y, max_features=4).get_feature_names_out()
    assert len(limited) == 4 and "x9" in limited


def test_a_comparison_tells_stand_ins_from_real_changes():
    changes = compare(refit(TRUE, *sample(0)), refit(["twin", *TRUE[1:]], *sample(1, extra=2.0)))
    assert changes.swaps == [("x0", "twin")]
    assert changes.lines()[1:] == ["Only stand-ins: twin in place of x0", "Came: x9", "Went: none"]


def test_columns_that_the_table_lacks_are_named():
    with pytest.warns(UserWarning, match="lacks gone"):
        assert set(refit([*TRUE, "gone"], *sample(0)).get_feature_names_out()) == set(TRUE)
    with pytest.raises(ValueError, match="start_from names 'gone'"):
        refit(["gone"], *sample(0))


def test_the_assessment_ignores_it_and_says_so(tmp_path):
    X, y = sample(0)
    search = refit(["twin", *TRUE[1:], "x12"], X, y, storage=tmp_path)
    with pytest.warns(UserWarning, match="ignores start_from"):
        result = assess(search, X, y, cv=2)
    assert result.selections == assess(SubsetSearch("linear"), X, y, cv=2).selections
    assert "ignores start_from" in type(result).of_search(tmp_path, search.study_name_).summary()
    assert np.isnan(search.expected_score_)


@pytest.mark.parametrize("start", [["x10", "x11"], ["x12", "x13"], ["x14"]])
def test_with_nothing_left_it_starts_afresh(start):
    assert not set(refit(start, *sample(0)).get_feature_names_out()) & set(start)


@pytest.mark.parametrize("estimator", [None, "linear"])
def test_out_of_time_the_earlier_columns_stand(estimator):
    assert set(SubsetSearch(estimator, start_from=TRUE, timeout=0.001).fit(*sample(0)).get_feature_names_out()) == set(
        TRUE
    )
