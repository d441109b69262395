import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.trial import TrialState

from optsel import FeatureSpace, SubsetSearch

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 12))).add_prefix("x")
Y = X.iloc[:, 4:10].sum(axis=1) + RNG.normal(size=300)


def search(**options):
    return SubsetSearch("linear", **options)


def test_callbacks_see_each_trial_once_and_change_nothing():
    seen = []
    fitted = search(callbacks=[lambda study, trial: seen.append((trial.number, trial.state))]).fit(X, Y)
    assert seen == [(trial.number, trial.state) for trial in fitted.study_.trials]
    plain = search().fit(X, Y)
    assert fitted.study_name_ == plain.study_name_
    assert fitted.landscape_.subsets().equals(plain.landscape_.subsets())


@pytest.mark.parametrize("n_trials", ["auto", 50])
def test_a_callback_stops_the_trials_and_a_rerun_goes_on(tmp_path, n_trials):
    options = {"storage": tmp_path, "n_trials": n_trials}
    stopped = search(callbacks=[optuna.study.MaxTrialsCallback(4, states=None)], **options).fit(X, Y)
    assert len(stopped.study_.trials) == 4
    assert stopped.predict(X).shape == (300,)
    assert len(search(**options).fit(X, Y).study_.trials) > 10


@pytest.mark.parametrize("sampler", [None, optuna.samplers.RandomSampler(0)])
def test_enqueued_trials_run_though_the_budget_is_spent(tmp_path, sampler):
    first = search(storage=tmp_path, sampler=sampler).fit(X, Y)
    study, count = first.study_, len(first.study_.trials)
    study.enqueue_trial(FeatureSpace(X.columns).params_of(["x5", "x9"]))
    study.enqueue_trial({"x0": 1})
    study.enqueue_trial({"x4": 0})
    with pytest.warns(UserWarning, match="no switch of its own for x0"):
        again = search(storage=tmp_path, sampler=sampler).fit(X, Y)
    subsets = again.landscape_.subsets().set_index("trial")["columns"]
    assert subsets[count] == ("x5", "x9")
    assert "x4" not in subsets[count + 2]
    assert not again.study_.get_trials(states=[TrialState.WAITING, TrialState.RUNNING])
    assert again.support_.tolist() == first.support_.tolist()
    assert again.landscape_.is_examined


def test_what_is_stored_does_not_mislead_optunas_own_views():
    study = search().fit(X, Y).study_
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert pruned and all(trial.value is None for trial in pruned)
    assert study.user_attrs["optsel:result"].startswith("Chose trial")
    assert all(how.single() for trial in study.trials for how in trial.distributions.values())
    noise = search().fit(X, np.random.default_rng(1).normal(size=300)).study_
    assert "NO SIGNAL" in noise.user_attrs["optsel:result"]
    assert noise.metric_names == ["r2 (no signal was found)"]
