import itertools
import pickle
import time

import numpy as np
import optuna
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from optsel import SubsetSearch, assess
from tests.support import known_truth
from tests.support.interruption import interrupted_after
from tests.support.tables import make_table

SOLUTIONS = ({"a", "b"}, {"copy", "b"})


class Recorder(LinearRegression):
    fits, rows = [], []

    def fit(self, X, y):
        Recorder.fits.append(tuple(X.columns))
        Recorder.rows.append(len(X))
        return super().fit(X, y)


class Fussy(LogisticRegression):
    def fit(self, X, y):
        if "n0" in X:
            raise ValueError("n0 is not welcome")
        return super().fit(X, y)


def chosen(search):
    return set(search.get_feature_names_out())


def test_defaults_give_the_smallest_subset(table):
    search = SubsetSearch().fit(*table)
    assert chosen(search) in SOLUTIONS
    assert search.found_signal_
    assert search.best_estimator_.score(search.transform(table[0]), table[1]) > 0.9
    assert search.best_params_ == {}


def test_the_same_seed_gives_the_same_study(table):
    first, second = (SubsetSearch(n_trials=20, relevance=None).fit(*table).landscape_.subsets() for _ in range(2))
    pd.testing.assert_frame_equal(first, second)


def test_the_default_model_learns_from_32_rows_even_when_refitted():
    case = known_truth.make("xor32", 0)
    search = SubsetSearch().fit(case.X, case.y)
    assert len(chosen(search)) == 2
    assert search.best_estimator_.score(search.transform(case.X), case.y) == 1


@pytest.mark.parametrize("relevance", ["auto", None])
def test_pure_noise_is_called_noise(relevance):
    case = known_truth.make("null", 0)
    search = SubsetSearch(n_trials=8, min_features=4, relevance=relevance).fit(case.X, case.y)
    assert not search.found_signal_
    assert len(chosen(search)) >= 4


def test_tentative_noise_stays_out_when_there_are_rows_enough():
    X, y = make_table(600, n_noise=80)
    search = SubsetSearch(n_trials=10).fit(X, y)
    assert len(set(search.landscape_.subsets()["columns"].explode()) - {"a", "b", "copy"}) <= 1  # The next in order.


def test_a_trial_holds_its_subset_and_its_real_fold_scores(table):
    X, y = table
    cv = KFold(4, shuffle=True, random_state=1)
    search = SubsetSearch(LogisticRegression(), cv=cv, scoring="f1", relevance=None, n_trials=6).fit(X, y)
    for trial in search.study_.get_trials(states=[optuna.trial.TrialState.COMPLETE]):
        columns = [name.split(":")[1] for name, on in trial.params.items() if on]
        expected = cross_val_score(LogisticRegression(), X[columns], y, cv=cv, scoring="f1")
        assert list(trial.intermediate_values.values()) == pytest.approx(expected)
        assert trial.value == pytest.approx(expected.mean())
        assert (len(trial.params), trial.user_attrs["size"]) == (8, len(columns))


def test_a_smaller_subset_is_tried_at_the_best_hyperparameters(table):
    X, _ = table
    distributions = {"alpha": FloatDistribution(1e-2, 1e5, log=True)}
    search = SubsetSearch(Ridge(), param_distributions=distributions, relevance=None, n_trials=30)
    alphas = search.fit(X, X["a"] + X["b"]).study_.trials_dataframe()["params_alpha"]
    assert alphas.duplicated().any()


def test_failed_fits_are_marked_and_the_search_goes_on(table):
    with pytest.warns(FitFailedWarning, match=r"No fit worked with .*n0.*n0 is not welcome"):
        search = SubsetSearch(Fussy(), relevance=None, n_trials=20).fit(*table)
    subsets = search.landscape_.subsets()
    assert ((subsets["state"] == "fail") == subsets["columns"].map(lambda columns: "n0" in columns)).all()
    assert chosen(search) in SOLUTIONS
    with pytest.raises(ValueError, match=r"None of the 3 trials.*n0 is not welcome"):
        SubsetSearch(Fussy(), always=["n0"], relevance=None, n_trials=4).fit(*table)


def test_a_pipeline_gets_frames(table):
    X, y = table
    X = X.assign(b=pd.qcut(X["b"], 6, labels=list("uvwxyz")).astype(str))
    by_dtype = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_exclude="number")), remainder=StandardScaler()
    )
    assert chosen(SubsetSearch(make_pipeline(by_dtype, LogisticRegression()), n_trials=7).fit(X, y)) in SOLUTIONS


def test_the_users_lightgbm_takes_any_names_and_text(table):
    X, y = table
    X = X.assign(b=np.where(X["b"] > 0, "high", "low")).rename(columns={"b": "[b], km"})
    search = SubsetSearch(LGBMClassifier(n_estimators=10, n_jobs=1), n_trials=5, cv=2).fit(X, y)
    assert "[b], km" in chosen(search)
    assert isinstance(search.best_estimator_, LGBMClassifier)
    with pytest.raises(ValueError, match="fitted on the columns"):
        search.best_estimator_.predict(search.transform(X).iloc[:, ::-1])


SAMPLERS = optuna.samplers
PRUNERS = optuna.pruners


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize(
    "plugins",
    [
        lambda: {"sampler": SAMPLERS.TPESampler(seed=0)},
        lambda: {"sampler": SAMPLERS.NSGAIISampler(population_size=6, seed=0)},
        lambda: {"sampler": SAMPLERS.RandomSampler()},
        lambda: {"pruner": PRUNERS.MedianPruner()},
        lambda: {"pruner": PRUNERS.HyperbandPruner(1, 5)},
        lambda: {"pruner": PRUNERS.WilcoxonPruner()},
        lambda: {"sampler": SAMPLERS.TPESampler(seed=0), "pruner": PRUNERS.HyperbandPruner(1, 5)},
    ],
)
def test_stock_plugins_keep_the_limits_and_resume_exactly(table, tmp_path, plugins):
    def run(n_trials, storage):
        limits = {"always": ["b"], "max_features": 4, "relevance": None, "cv": 3, "storage": storage}
        return SubsetSearch(LogisticRegression(), n_trials=n_trials, **limits, **plugins()).fit(*table)

    with interrupted_after(13):
        run(26, tmp_path / "study.log")
    resumed, unbroken = run(26, tmp_path / "study.log"), run(26, None)
    subsets = resumed.landscape_.subsets()
    pd.testing.assert_frame_equal(subsets, unbroken.landscape_.subsets())
    assert len(subsets) == 26
    assert subsets["columns"].map(lambda columns: "b" in columns and len(columns) <= 4).all()
    assert chosen(resumed) & {"a", "copy"}


def test_a_subset_that_a_stock_sampler_repeats_is_not_fitted_again(table):
    X, y = table
    counts = []
    for n_trials in (20, 40):
        Recorder.fits.clear()
        plugins = {"sampler": SAMPLERS.RandomSampler(), "pruner": PRUNERS.NopPruner()}
        SubsetSearch(Recorder(), cv=KFold(2), relevance=None, n_trials=n_trials, **plugins).fit(X[["a", "b"]], y)
        counts.append(len(Recorder.fits))
    assert counts[0] == counts[1] < 20


def test_exhaustive_tries_each_subset_once_and_resumes(tmp_path):
    X, _ = make_table(n_noise=3)
    Recorder.fits.clear()
    for n_trials in (20, "auto"):
        search = SubsetSearch(
            Recorder(), cv=KFold(2), sampler="exhaustive", n_trials=n_trials, storage=tmp_path / "s.log"
        )
        search.fit(X, X["a"] + X["b"])
    every = [subset for size in range(1, 7) for subset in itertools.combinations(X.columns, size)]
    assert sorted(search.landscape_.subsets()["columns"]) == sorted(every)
    assert 63 * 2 < len(Recorder.fits) < 63 * 2 + 40  # The rest trace the curve, examine two choices and fit them.
    with pytest.raises(ValueError, match="past the limit of 1,048,576"):
        SubsetSearch(sampler="exhaustive").fit(*make_table(n_noise=30))


def test_hyperparameters_are_tuned_in_the_same_trials(table):
    X, _ = table
    distributions = {
        "alpha": FloatDistribution(1e-2, 1e5, log=True),
        "fit_intercept": CategoricalDistribution([False, True]),
    }
    search = SubsetSearch(Ridge(), param_distributions=distributions, n_trials=40).fit(X, X["a"] + X["b"] + 5)
    assert chosen(search) in SOLUTIONS
    assert search.best_params_.keys() == distributions.keys()
    assert search.best_params_["fit_intercept"]
    assert search.best_estimator_.alpha == search.best_params_["alpha"] < 30
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        SubsetSearch(Ridge(), param_distributions={"alhpa": distributions["alpha"]}).fit(*table)


def test_the_default_model_can_be_tuned_until_every_combination_is_used(table):
    search = SubsetSearch(param_distributions={"num_leaves": IntDistribution(3, 4)}, n_trials=50, cv=2)
    search.fit(table[0][["a", "b", "copy"]], table[1])
    tried = [(row.columns, row.params["num_leaves"]) for row in search.landscape_.subsets().itertuples()]
    assert len(tried) == len(set(tried)) == 7 * 2
    assert search.best_estimator_.num_leaves == search.best_params_["num_leaves"]


def test_costs_choose_the_cheaper_stand_in_and_groups_come_whole(table):
    cheaper = SubsetSearch(costs={"a": 9}).fit(*table)
    assert chosen(cheaper) == set(cheaper.feature_order_[:2]) == {"b", "copy"}
    assert chosen(SubsetSearch(costs={"copy": 9}).fit(*table)) == {"a", "b"}
    within_budget = SubsetSearch(costs={"a": 9, "copy": 9}, max_cost=5).fit(*table).landscape_.subsets()
    assert within_budget["cost"].max() <= 5
    assert chosen(SubsetSearch(feature_groups={"block": ["b", "n3"]}).fit(*table)) >= {"b", "n3"}
    assert chosen(SubsetSearch(always=list(table[0])).fit(*table)) == set(table[0])


def test_tolerance_trades_score_for_size_and_another_size_needs_no_new_trial(table, tmp_path):
    assert len(chosen(SubsetSearch(tolerance=0.3).fit(*table))) == 1
    stored = {"storage": tmp_path / "study.log", "relevance": None, "n_trials": 15}
    search = SubsetSearch(**stored).fit(*table)
    single = SubsetSearch(select=1, **stored).fit(*table)
    assert (len(chosen(single)), single.study_name_, len(single.study_.trials)) == (1, search.study_name_, 15)
    assert search.landscape_.chosen("best")["gap"] == 0


def test_thousands_of_candidates_share_few_parameters():
    X, y = make_table(120, n_noise=3000)
    search = SubsetSearch(relevance=None, n_trials=16, cv=3).fit(X, y)
    assert search.landscape_.subsets()["size"].max() == 3003
    assert len(search.study_.trials[0].params) < 150
    assert "b" in chosen(search)


def test_tall_tables_are_sampled_for_the_search_but_not_for_the_final_fit():
    X, _ = make_table(3000)
    Recorder.rows.clear()
    search = SubsetSearch(Recorder(), max_rows=200, n_trials=5).fit(X, X["a"] + X["b"])
    assert (max(Recorder.rows[:-1]), Recorder.rows[-1]) == (200, 3000)
    assert search.landscape_.settings["rows_per_fit"] == 200
    assert chosen(search) in SOLUTIONS


def test_a_timeout_ends_the_search_and_leaves_no_trial_running(table):
    def slow(estimator, X, y):
        time.sleep(0.05)
        return estimator.score(X, y)

    search = SubsetSearch(scoring=slow, relevance=None, n_trials=200, timeout=1.5).fit(*table)
    assert 1 <= len(search.landscape_.subsets()) < 30
    assert all(trial.state.is_finished() for trial in search.study_.trials)


def test_a_column_that_gives_the_target_away_is_pointed_out(table):
    X, y = table
    assert SubsetSearch(n_trials=3).fit(X, y).landscape_.leaks == {}
    leaky = X.assign(billed=np.where(y, 1.0, np.nan), coded=y.map({0: "n", 1: "y"}))
    assert SubsetSearch(n_trials=3).fit(leaky, y).landscape_.leaks.keys() == {"billed", "coded"}


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_parallel_fits_repeat_nothing(table, estimator):
    search = SubsetSearch(estimator, relevance=None, n_trials=25, n_jobs=2).fit(*table)
    assert search.landscape_.subsets()["columns"].nunique() == len(search.study_.trials) == 25
    assert any(chosen(search) >= solution for solution in SOLUTIONS)


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_any_choices_and_numpy_numbers_survive_the_storage(table, tmp_path):
    pipeline = make_pipeline(MinMaxScaler(), KNeighborsClassifier())
    distributions = {
        "minmaxscaler__feature_range": CategoricalDistribution([(0, 1), (-1, 1)]),
        "kneighborsclassifier__n_neighbors": CategoricalDistribution(np.array([4, 8])),
    }
    search = SubsetSearch(
        pipeline, param_distributions=distributions, max_rows=np.int64(99), cv=2, storage=tmp_path / "s.log"
    )
    for n_trials in (3, np.int64(9)):
        search.set_params(n_trials=n_trials).fit(*table)
    assert (
        search.best_estimator_[0].feature_range
        == search.best_params_["minmaxscaler__feature_range"]
        in ((0, 1), (-1, 1))
    )
    assert assess(search, *table, cv=2).score > 0.9


@pytest.mark.parametrize("name", ["eta", "learnig_rate", "num_iterations"])
def test_a_name_that_the_default_model_would_ignore_is_refused(table, name):
    with pytest.raises(ValueError, match=f"no parameter '{name}'"):
        SubsetSearch(param_distributions={name: IntDistribution(1, 9)}).fit(*table)


def test_a_models_list_of_categorical_columns_follows_each_subset(table):
    X, y = table
    X = X.assign(n0=np.arange(240) % 3, b=pd.qcut(X["b"], 6, labels=False))
    model = HistGradientBoostingClassifier(max_iter=8, learning_rate=0.5, categorical_features=["n0", "b"])
    with threadpool_limits(1):
        search = SubsetSearch(model, n_trials=6, cv=2, relevance=None).fit(X, y)
    assert not search.landscape_.failures()
    assert search.best_estimator_.is_categorical_.tolist() == [
        name in ("n0", "b") for name in search.get_feature_names_out()
    ]


def test_an_ensemble_takes_weights(table):
    ensemble = VotingClassifier([("line", LogisticRegression())], voting="soft")
    assert chosen(SubsetSearch(ensemble, n_trials=7, cv=2).fit(*table, sample_weight=1 + table[1])) in SOLUTIONS


@pytest.mark.parametrize(("scale", "level", "scoring"), [(1, 1.7e9, None), (1e-7, 0, "mean_squared_error")])
def test_the_targets_units_do_not_matter(table, scale, level, scoring):
    X, _ = table
    y = scale * (X["a"] + X["b"]) + level
    search = SubsetSearch(scoring=scoring, relevance=None, n_trials=12).fit(X, y)
    assert chosen(search) in SOLUTIONS
    assert search.best_estimator_.score(search.transform(X), y) > 0.9


def test_a_selector_with_a_genetic_sampler_can_be_pickled(table):
    search = SubsetSearch(sampler=SAMPLERS.NSGAIISampler(population_size=7), n_trials=3).fit(*table)
    loaded = pickle.loads(pickle.dumps(search))
    assert (loaded.sampler._population_size, len(loaded.study_.trials)) == (7, 3)


def test_leaks_show_also_when_the_outcome_is_rare():
    X, _ = make_table(400)
    y = X["a"].rank() > 382
    cause = pd.Series(np.resize(list("uvwxyz"), 400)).where(y)
    search = SubsetSearch(n_trials=6).fit(X[["b", "n0"]].assign(flag=y, cause=cause), y)
    assert search.landscape_.leaks.keys() == {"flag", "cause"}
    assert search.landscape_.chosen()["score"] == 1
