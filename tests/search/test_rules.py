"""Each rule of the search, on input with a known answer. studies/breakages.py breaks each to show that these fail."""

from dataclasses import replace

import numpy as np
import optuna
import pandas as pd
import pytest
from scipy.stats import t as student
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from optsel import SubsetSearch
from optsel.analysis.intervals import reach_of_rows
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.models.families.mixtures import best_mixture, mixtures
from optsel.parallel.pools import Pool
from optsel.parallel.progress import Stages
from optsel.parallel.threads import TimedExecutor
from optsel.plugin.equivalence import Rule
from optsel.search.curve import Tracer, stack_weights
from optsel.search.examining.contrasts import PairedFits, Run
from optsel.search.problem import Problem
from optsel.search.ranking.order import merged_order, rank_fold
from optsel.search.seeding import guide
from optsel.search.sizing import Point, Sizing
from tests.support.row_structures import normal


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def curve(scores, losses=None):
    """From a score for each size, or one for each size and fold."""
    losses = losses or {size: 1 - np.array(score) for size, score in scores.items()}
    return {size: Point(np.atleast_1d(scores[size]), np.atleast_1d(losses[size])) for size in scores}


def sizing(n_rows=500, tolerance="auto"):
    return Sizing(Rule(tolerance), span=1.0, n_rows=n_rows, trusts_loss=True)


def order_of(X, y, given=()):
    rows, columns = np.arange(len(X)), [j for j in range(X.shape[1]) if j not in given]
    return list(X.columns[rank_fold(prepare(X, y), (rows, rows[:0]), columns, list(given), learner_for(None))[1]])


def problem_of(X, y, groups=False, **params):
    options = SubsetSearch(**params).options()
    return Problem.of(options, options.prepare(X, y, groups=groups))


def test_more_columns_must_pay_for_themselves():
    assert sizing().best_size(curve({2: 0.5, 4: 0.6, 8: 0.605})) == 4
    assert sizing().best_size(curve({2: 0.5, 4: 0.6, 8: 0.65})) == 8


def test_more_rows_let_a_smaller_gain_pay():
    assert sizing(n_rows=100_000).best_size(curve({2: 0.5, 4: 0.6, 8: 0.605})) == 8


def test_columns_that_use_up_the_rows_must_gain_more():
    points = curve({30: 0.5, 60: 0.53})
    assert [sizing(n_rows).best_size(points) for n_rows in (60, 600)] == [30, 60]


def test_the_users_tolerance_replaces_the_price():
    scores = curve({2: 0.5, 4: 0.6, 8: 0.605})
    assert [sizing(tolerance=tolerance).best_size(scores) for tolerance in (0, 0.01, 0.2)] == [8, 4, 2]


def test_the_loss_tells_sizes_apart_where_the_metric_is_perfect():
    points = curve({1: 1.0, 2: 1.0}, {1: 0.3, 2: 0.1})
    assert (sizing().best_size(points), replace(sizing(), trusts_loss=False).best_size(points)) == (2, 1)


def test_a_fold_has_no_say_in_its_own_size():
    points = curve({1: [0.5, 0.5, 0.5], 2: [0.9, 0.5, 0.5]})
    tracer = Tracer(None, [None] * 3, None, [], None, sizing(), None, points)
    assert tracer.sizes_by_fold() == [1, 2, 2]


def test_a_fold_has_no_say_in_its_own_weights(rng):
    X, rows = normal(rng, 600, 1), np.arange(600)
    folds = [(rows[:200], rows[200:400]), (rows[:200], rows[400:])]
    smooth = X.x0 + 0.1 * rng.normal(size=600)
    steps = np.where((rows >= 200) & (rows < 400), np.sign(X.x0), smooth)

    def weights(y):
        problem = problem_of(X, y)
        return [each.tolist() for each in stack_weights(Pool(problem.data), problem.objective(), [[0]] * 2, folds)[0]]

    assert weights(smooth)[0] == weights(steps)[0] and weights(smooth)[1] != weights(steps)[1]


def test_a_folds_own_rows_and_the_filter_have_no_say_in_its_order(rng):
    X, folds = normal(rng, 100, 40), list(KFold(2).split(range(100)))
    y = (X.x0 + 2 * rng.normal(size=100)).to_numpy()
    other = np.where(np.arange(100) >= 50, 9 * X.x39, y)
    first, second = (SubsetSearch(cv=folds, n_trials=1).fit(X, each).landscape_.curve for each in (y, other))
    assert first.fold_orders[0][:11] == second.fold_orders[0][:11]  # The curve takes the last fold first.
    assert second.fold_orders[1][0] == 39


def test_weights_lean_toward_equal_on_few_rows():
    grid = mixtures(2, 4)
    losses = 1 + 0.05 * grid[:, 0]
    assert [grid[best_mixture(grid, losses, n_rows)].tolist() for n_rows in (40, 40_000)] == [[0.5, 0.5], [0, 1]]


def test_shap_values_rank_what_no_line_shows(rng):
    X = normal(rng, 600, 30)
    assert order_of(X, np.cos(3 * X.x17) + 0.1 * X.x0)[0] == "x17"


def test_the_ridge_ranks_weak_columns_that_short_trees_never_reach(rng):
    X, weak = normal(rng, 600, 40), [f"x{j}" for j in range(20, 40)]
    y = 30 * X.x0 + X[weak].sum(axis=1) + rng.normal(size=600)
    rows = np.arange(600)
    votes = rank_fold(prepare(X, y), (rows, rows[:0]), list(range(40)), [], learner_for(None))[0]
    assert set(np.argsort(-votes)[:21]) == {0, *range(20, 40)}


def test_columns_that_share_a_signal_keep_their_votes_beside_a_lone_weaker_one(rng):
    X, rows = normal(rng, 600, 11), np.arange(600)
    X.iloc[:, :10] = X.iloc[:, :10] / 2 + (hidden := rng.normal(size=(600, 1)))
    y = hidden[:, 0] + X.x10 / 3 + rng.normal(size=600) / 4
    votes = rank_fold(prepare(X, y), (rows, rows[:0]), list(range(11)), [], learner_for("linear"))[0]
    assert votes[:10].mean() > 0.45 * votes[10]  # A joint fit splits one vote among the ten.


def test_near_copies_pool_their_votes(rng):
    X = normal(rng, 600, 3).assign(twin=lambda X: X.x0 + rng.normal(size=600) / 20)
    votes = np.array([0.3, 0.45, 0.0, 0.25])
    assert merged_order(prepare(X, X.x2), np.arange(600), votes, [], learner_for(None)) == [0, 1, 3]


def test_a_column_that_others_determine_comes_after_a_weaker_one_that_is_new(rng):
    X = normal(rng, 600, 4).assign(both=lambda X: X.x0 + X.x1)
    votes, rows = np.array([0.3, 0.3, 0.1, 0.0, 0.2]), np.arange(600)
    assert merged_order(prepare(X, X.x3), rows, votes, [], learner_for(None))[2:] == [2, 4]


def test_a_near_copy_on_another_scale_comes_after_every_useful_column(rng):
    X = normal(rng, 600, 4).assign(twin=lambda X: np.exp(2 * X.x0.rank(pct=True)))
    votes, rows = np.array([0.5, 0.02, 0.02, 0.0, 0.4]), np.arange(600)
    assert merged_order(prepare(X, X.x3), rows, votes, [], learner_for(None))[-1] == 4


def test_a_column_that_only_adds_beside_another_comes_next(rng):
    X = normal(rng, 300, 30) + 100 * rng.normal(size=(300, 1))
    data = prepare(X, X.x3 - X.x17 + 0.1 * rng.normal(size=300))
    assert set(merged_order(data, np.arange(300), np.full(30, 1 / 30), [], learner_for(None))[:3]) >= {3, 17}


def test_an_order_leads_with_what_adds_to_the_given_columns(rng):
    X = normal(rng, 400, 6).assign(copy=lambda X: 2 * X.x0)
    assert order_of(X, 3 * X.x0 + X.x1, given=[0])[0] == "x1"


def test_a_pair_is_found_among_thousands(rng):
    X = normal(rng, 800, 2048)
    assert set(order_of(X, X.x700 * X.x1500 > 0)[:2]) == {"x700", "x1500"}


@pytest.mark.parametrize("confirmed", [0, 1])
def test_the_filters_verdict_decides_between_columns_with_like_votes(rng, confirmed):
    X = normal(rng, 400, 4).assign(x1=lambda X: X.x0 + 0.01 * X.x1)
    problem = problem_of(X, X.x0 + X.x1 + rng.normal(size=400), estimator="linear")
    report = pd.DataFrame({"evidence": 1.0, "status": np.where(np.arange(4) == confirmed, "confirmed", "rejected")})
    assert guide(problem, report, Pool(problem.data), None, Stages()).prior.order[0] == confirmed


def test_the_luckiest_of_many_trials_does_not_replace_the_pick():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, sampler = normal(rng, 120, 20), optuna.samplers.TPESampler(seed=0)
        search = SubsetSearch("linear", relevance=None, sampler=sampler, n_trials=80, max_features=3, min_features=3)
        landscape = search.fit(X, X.x0 + rng.normal(size=120)).landscape_
        assert landscape.is_pick


def test_a_trial_that_clearly_wins_replaces_the_pick(rng):
    X = normal(rng, 600, 4).assign(x1=lambda X: X.x0 + 0.1 * X.x1)
    cheap = SubsetSearch("linear", costs={"x0": 99}).fit(X, X.x0 + 0.2 * rng.normal(size=600))
    assert not cheap.landscape_.is_pick and "x0" not in cheap.get_feature_names_out()
    assert "trials had a say" in cheap.assessment_.summary()


def test_one_member_scores_the_trials_only_where_it_does_as_well_alone(rng):
    X, noise = normal(rng, 600, 6), 0.3 * rng.normal(size=600)
    targets = (X.sum(axis=1), X.sum(axis=1) + 3 * X.x0 * X.x1, np.sign(X.x0))
    families = [SubsetSearch(n_trials=1).fit(X, y + noise).landscape_.curve.families for y in targets]
    assert families == [["linear"], ["kernel"], ["trees"]]


def test_copies_of_a_row_add_no_evidence_to_the_examination(rng):
    X = normal(rng, 100, 2)
    y = X.x0 + 0.3 * X.x1 + rng.normal(size=100)

    def error(times):
        groups = np.repeat(np.arange(100), times)
        problem = problem_of(X.iloc[groups], y.iloc[groups], groups, estimator=Ridge())
        fits = PairedFits(Pool(problem.data), problem.objective(), {}, problem.folds(), TimedExecutor(), False)
        fits.run(runs := [Run([0]), Run([0, 1])])
        return fits.contrast(*runs).error

    assert error(16) == pytest.approx(error(1), rel=0.2)


def test_an_interval_is_wider_where_folds_trained_on_each_others_rows():
    errors, n_parts = np.full(5, 0.1), np.full(5, 20)
    independent, on_many, on_few = (reach_of_rows(errors, n_parts, 5, n_rows) for n_rows in (None, 10**9, 300))
    assert independent == pytest.approx(student.ppf(0.975, 95) * 0.1 / np.sqrt(5))
    assert np.square([on_many / independent, on_few / independent]) == pytest.approx([1.3, 1.8])


def test_a_voter_that_predicts_nothing_has_little_say(rng):
    X, rows = normal(rng, 900, 12), np.arange(900)
    y = X.x0.abs() + X.x1.abs() + 0.2 * rng.normal(size=900)
    assert rank_fold(prepare(X, y), (rows, rows[:0]), list(range(12)), [], learner_for(None))[0][:2].sum() > 0.9
