import numpy as np
import optuna
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.feature_selection import RFE, RFECV, SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from optsel import Assessment, Landscape, RelevanceFilter, SubsetSearch, assess
from optsel.analysis import resamples
from optsel.data.dataset import prepare
from tests.support import known_truth
from tests.support.tables import make_table


class Spy(SelectKBest):
    seen = []

    def fit(self, X, y):
        Spy.seen.append(X.index.to_numpy())
        return super().fit(X, y)


def quick(**params):
    return SubsetSearch(n_trials=params.pop("n_trials", 7), cv=3, **params)


def test_figures_equal_those_of_a_cross_validated_pipeline(table):
    X, y = table
    selector, model, cv = SelectKBest(k=2), LogisticRegression(), StratifiedKFold(4)
    result = assess(selector, X, y, estimator=model, cv=cv)
    names = {"roc_auc": "roc_auc", "pr_auc": "average_precision", "log_loss": "neg_log_loss"}
    expected = cross_validate(make_pipeline(selector, model), X, y, cv=cv, scoring=names)
    for name in names:
        assert result.metrics[name] == pytest.approx(abs(expected[f"test_{name}"].mean()))
    assert result.score == pytest.approx(expected["test_roc_auc"].mean())
    assert result.score_interval[0] < result.score < result.score_interval[1] <= 1
    predicted = cross_val_predict(make_pipeline(selector, model), X, y, cv=cv)
    assert result.confusion.to_numpy().tolist() == metrics.confusion_matrix(y, predicted).tolist()
    assert result.metrics["f1"] == pytest.approx(metrics.f1_score(y, predicted))
    assert result.metrics["precision_negative"] == pytest.approx(metrics.precision_score(y, predicted, pos_label=0))
    assert (result.score_none, result.overlap) == (0.5, pytest.approx(2 / 3))
    assert 0 < result.metrics["log_loss_reduction"] < 1


def test_chance_findings_do_not_survive():
    case = known_truth.make("null_wide", 0)
    result = assess(quick(n_trials=15), case.X.iloc[:, :500], case.y, cv=5)
    assert result.score_optimistic > 0.75 > result.score
    assert not result.found_signal
    assert result.summary().startswith("Nothing was found")


def test_stability_on_folds_halves_and_a_permuted_target():
    X, y = make_table(400, n_noise=20)
    result = assess(quick(), X.drop(columns="copy"), y, cv=3, halves=2, permuted=True)
    assert result.frequencies[result.frequencies > 0].to_dict() == {"a": 1, "b": 1}
    assert (result.stability, result.jaccard, result.half_stability) == (1, 1, 1)
    assert result.permuted_stability < 0.6
    assert result.found_signal


def test_outer_folds_keep_groups_and_time(table):
    X, y = table
    Spy.seen.clear()
    assess(Spy(k=2), X, y, groups=X.index // 10, cv=3)
    assert [set(np.bincount(rows // 10)) <= {0, 10} for rows in Spy.seen] == [True] * 3
    Spy.seen.clear()
    assess(Spy(k=2), X, y, time=-X.index, cv=3)
    assert [(rows.min(), rows.max()) for rows in Spy.seen] == [(180, 239), (120, 239), (60, 239)]


@pytest.mark.parametrize("selector", [RelevanceFilter(), RFECV(LogisticRegression(), cv=3)])
def test_any_selector_with_groups(table, selector):
    result = assess(selector, *table, groups=np.arange(240) // 4, cv=3)
    assert result.frequencies["b"] == 1
    assert result.score > 0.9
    assert not hasattr(selector, "support_")


@pytest.mark.parametrize(("labels", "metric"), [(None, "rmse"), (list("xyz"), "f1_macro")])
def test_metrics_fit_the_task(table, labels, metric):
    X, _ = table
    result = assess(quick(), X, X["a"] if labels is None else pd.qcut(X["a"], 3, labels=labels).astype(str), cv=2)
    assert result.score > 0.9
    assert np.isfinite(result.comparison.loc[metric]).all()


def test_it_is_stored_resumes_and_loads_without_the_data(table, storage):
    search = quick(storage=storage, study_name="mine", relevance=None).fit(*table)
    result = assess(search, *table, cv=2)
    loaded = Assessment.load(storage, "mine")
    assert loaded.summary() == result.summary() == assess(search, *table, cv=2).summary()
    pd.testing.assert_series_equal(loaded.frequencies, result.frequencies)
    assert Assessment.load(storage, search.study_name_).score == Assessment.of_search(storage, search.study_name_).score
    assert Landscape.load(storage, "mine").study_name == Landscape.load(storage).study_name == search.study_name_

    search.set_params(n_trials=9).fit(*table)
    assert Assessment.of_search(storage, search.study_name_).record.settings.is_one_pass
    before = len(Landscape.load(storage, f"{result.study_name}/outer-2").subsets())
    assess(search, *table, cv=2)
    assert before < len(Landscape.load(storage, f"{result.study_name}/outer-2").subsets()) <= 9


def test_parallel_folds_give_the_same_result(table):
    storage = optuna.storages.InMemoryStorage()
    parallel = assess(quick(storage=storage), *table, cv=3, n_jobs=2)
    pd.testing.assert_frame_equal(parallel.folds, assess(quick(), *table, cv=3).folds)
    assert len(optuna.get_all_study_names(storage)) == 4


def test_fixed_inner_folds_are_refused_with_advice(table):
    with pytest.raises(ValueError, match="number of folds or a splitter"):
        assess(SubsetSearch(cv=[(range(100), range(100, 200))]), *table)


@pytest.mark.parametrize("by_row", [{"time": np.arange(240) // 10}, {"groups": np.arange(240) // 40}])
def test_few_periods_or_groups_give_fewer_inner_folds(table, by_row):
    assert assess(SubsetSearch(n_trials=4), *table, **by_row).score > 0.8


def test_weights_reach_another_librarys_selector_or_are_refused(table):
    X, _ = table
    few = np.arange(240) < 80
    y = np.where(few, X["n0"], X["n1"])
    assert assess(RFE(Ridge(), n_features_to_select=1), X, y, sample_weight=few + 0.01, cv=2).frequencies["n0"] == 1
    with pytest.raises(ValueError, match=r"SelectKBest\.fit takes none"):
        assess(SelectKBest(k=1), X, y, sample_weight=few + 0.01)


def test_a_side_experiment_is_not_taken_for_the_searchs_assessment(table, tmp_path):
    search = quick(storage=tmp_path / "s.log", n_trials=3).fit(*table)
    own = assess(search, *table, cv=2)
    assess(search, *table, cv=2, scoring="accuracy")
    assert Assessment.of_search(tmp_path / "s.log", search.study_name_).study_name == own.study_name


@pytest.mark.parametrize("name", ["groups", "time"])
def test_a_search_fitted_with_groups_or_time_is_not_assessed_without(table, name):
    with pytest.raises(ValueError, match=f"fitted with {name}="):
        assess(quick(n_trials=1).fit(*table, **{name: np.arange(240) // 4}), *table)


def test_the_interval_of_a_loss_ends_at_zero():
    X, _ = make_table(60)
    spiked = X["a"] + 30 * (X.index == 0)
    assert assess(quick(n_trials=2), X, spiked, scoring="mean_squared_error", cv=3).score_interval[1] == 0


def test_the_interval_is_a_little_wider_than_the_rows_own_noise_whatever_the_split():
    X, y = make_table(3000)
    results = [assess(SelectKBest(k=1), X, y, estimator=LogisticRegression(), random_state=seed) for seed in range(4)]
    y, chances = np.asarray(y), results[0].predictions.to_numpy()
    draws = np.random.default_rng(0).integers(3000, size=(200, 3000))
    width = 2 * 1.96 * np.std([metrics.roc_auc_score(y[rows], chances[rows]) for rows in draws])
    assert all(1 < np.ptp(result.score_interval) / width < 1.6 for result in results)


def test_with_one_group_a_fold_the_interval_comes_from_the_folds(table):
    result = assess(SelectKBest(k=1), *table, estimator=LogisticRegression(), groups=np.arange(240) // 60, cv=4)
    reach = stats.t.ppf(0.975, 3) * result.folds["score"].std() * np.sqrt(1 / 4 + 60 / 180)
    assert result.score_interval[0] == pytest.approx(result.score - reach)


def test_held_out_models_get_the_hyperparameters_that_each_fold_chose(table):
    X, _ = table
    tuned = {"alpha": optuna.distributions.CategoricalDistribution([0.1])}
    assert assess(quick(estimator=Ridge(alpha=1e9), param_distributions=tuned), X, X["a"], cv=2).score > 0.99


def test_resamples_move_groups_whole():
    groups = np.arange(120) // 4
    data = prepare(np.eye(120), groups + 0.5, groups=groups)
    first, second = resamples.halves(data, 0)
    assert not set(groups[first]) & set(groups[second])
    permuted = resamples.with_permuted_target(data, 0).y.reshape(30, 4)
    assert not np.ptp(permuted, axis=1).any()
    assert (permuted.ravel() != data.y).mean() > 0.8


def test_each_of_four_sites_can_be_left_out(table):
    result = assess(SubsetSearch("linear", n_trials=2), *table, groups=np.arange(240) % 4, cv=LeaveOneGroupOut())
    assert len(result.folds) == 4 and result.score > 0.9
