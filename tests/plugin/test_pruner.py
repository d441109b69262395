import numpy as np
import optuna
import pytest

from optsel import FeatureSpace, FoldPruner

SPACE = FeatureSpace("abcdef")
EASE = [0.05, -0.05, 0.0, 0.02, -0.02]


def folds_run(study, columns, level, n_folds, sign=1):
    """Evaluate a subset whose folds score about `level`, and say how many of them the pruner let run."""
    study.enqueue_trial(SPACE.params_of(list(columns)))
    trial = study.ask()
    SPACE.suggest(trial)
    scores = sign * (level + np.array(EASE[:n_folds]) + np.random.default_rng(trial.number).normal(0, 0.002, n_folds))
    for fold, score in enumerate(scores):
        trial.report(score, fold)
        if trial.should_prune():
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            return fold + 1
    study.tell(trial, scores.mean())
    return n_folds


@pytest.mark.parametrize("n_folds", [3, 5])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("columns", "level", "is_pruned"),
    [
        ("abd", 0.7, True),
        ("abcdef", 0.8, True),
        ("a", 0.6, False),  # Far below the best, but nothing as small does better.
        ("de", 0.9, False),
        ("def", 0.895, False),  # Behind a subset of its size, but as good as the best.
    ],
)
def test_only_the_hopeless_are_pruned(n_folds, sign, columns, level, is_pruned):
    study = optuna.create_study(direction="maximize" if sign > 0 else "minimize", pruner=FoldPruner(tolerance=0.01))
    for earlier, its_level in (("abcd", 0.9), ("abc", 0.9), ("ab", 0.85)):
        assert folds_run(study, earlier, its_level, n_folds, sign) == n_folds
    assert folds_run(study, columns, level, n_folds, sign) == (1 if is_pruned else n_folds)


def test_it_races_a_study_without_a_feature_space():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for fold, ease in enumerate(EASE):
            trial.report(x + ease, fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        return x

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0), pruner=FoldPruner())
    study.optimize(objective, 30)
    assert study.best_value == max(trial.params["x"] for trial in study.trials)
    assert len(study.get_trials(states=[optuna.trial.TrialState.PRUNED])) > 20
