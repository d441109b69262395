from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from optsel import SubsetSearch, assess
from optsel.data.dataset import prepare
from optsel.models import learner_for
from optsel.models.objective import Objective, evaluate
from optsel.models.scoring import Scoring
from tests.support.tables import make_table

FOLD = np.arange(160), np.arange(160, 240)
WEIGHT = np.random.default_rng(0).uniform(0.2, 2, 240)


def target(task):
    X, y = make_table()
    noisy = X["a"] + X["n0"]
    return X, {"binary": y, "multiclass": np.digitize(noisy, [-0.5, 0.5]), "regression": noisy}[task]


def fold_score(data, estimator, scoring, columns=(0, 2), **options):
    learner = replace(learner_for(estimator), **options)
    objective = Objective(learner, Scoring.of(scoring, data, learner, [FOLD]))
    return evaluate(data, objective, list(columns), {}, FOLD), learner.model_predictions(
        data, list(columns), {}, FOLD
    ).model


@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("own_model", [False, True])
@pytest.mark.parametrize(
    ("task", "name"),
    [
        *(
            ("binary", name)
            for name in ("roc_auc", "accuracy", "neg_log_loss", "f1", "average_precision", "neg_brier_score")
        ),
        *(("multiclass", name) for name in ("roc_auc_ovr", "accuracy", "neg_log_loss", "f1_macro")),
        *(("regression", name) for name in ("r2", "neg_mean_squared_error", "neg_mean_absolute_error")),
    ],
)
def test_scores_equal_scikit_learns_on_the_model_that_scorers_get(task, name, own_model, weight):
    X, y = target(task)
    estimator = None if not own_model else Ridge() if task == "regression" else LogisticRegression()
    score, model = fold_score(prepare(X, y, sample_weight=weight), estimator, name)
    test = FOLD[1]
    weighted = {} if weight is None else {"sample_weight": weight[test]}
    assert score == pytest.approx(
        metrics.get_scorer(name)(model, X.iloc[test, [0, 2]], np.asarray(y)[test], **weighted)
    )


def test_metrics_add_up_and_losses_are_negated():
    data = prepare(*target("binary"))
    accuracy, auc, loss = (fold_score(data, None, name)[0] for name in ("accuracy", "roc_auc", "neg_log_loss"))
    assert fold_score(data, None, "accuracy + roc_auc")[0] == pytest.approx(accuracy + auc)
    assert fold_score(data, None, ["accuracy", metrics.get_scorer("roc_auc")])[0] == pytest.approx(accuracy + auc)
    assert fold_score(data, None, "log_loss")[0] == fold_score(data, None, metrics.log_loss)[0] == loss < 0


def test_a_model_without_probabilities_is_ranked_by_its_margin():
    X, y = target("binary")
    score, model = fold_score(prepare(X, y), LinearSVC(), None)
    assert score == pytest.approx(metrics.roc_auc_score(y[FOLD[1]], model.decision_function(X.iloc[FOLD[1], [0, 2]])))


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_the_positive_class_can_be_named(positive):
    X, y = target("binary")
    labels = np.where(y, "ill", "well")
    score, model = fold_score(prepare(X, labels, positive=positive), None, "recall")
    predicted = model.predict(X.iloc[FOLD[1], [0, 2]])
    assert score == pytest.approx(metrics.recall_score(labels[FOLD[1]], predicted, pos_label=positive))


@pytest.mark.parametrize("estimator", [None, LogisticRegression(), KNeighborsClassifier(25)])
def test_balanced_training_predicts_the_real_prevalence(estimator):
    X, _ = make_table(3000)
    y = np.random.default_rng(1).logistic(size=3000) < X["a"] - 2.5
    search = SubsetSearch(estimator, balance=True, n_trials=2, cv=2).fit(X, y)
    model, columns = search.best_estimator_, search.transform(X)
    assert model.predict_proba(columns)[:, 1].mean() == pytest.approx(y.mean(), abs=0.025)
    assert model.estimator_.predict_proba(columns)[:, 1].mean() > 2 * y.mean()


def test_balanced_fold_scores_are_those_of_the_corrected_model():
    X, y = target("multiclass")
    score, model = fold_score(prepare(X, y), None, "neg_log_loss", balance=True)
    assert score == pytest.approx(-metrics.log_loss(y[FOLD[1]], model.predict_proba(X.iloc[FOLD[1], [0, 2]])), rel=1e-4)


def test_weights_are_never_dropped_silently(table):
    with pytest.raises(ValueError, match=r"KNeighborsClassifier\.fit takes none"):
        SubsetSearch(KNeighborsClassifier()).fit(*table, sample_weight=WEIGHT)
    with pytest.raises(ValueError, match="callable takes no sample_weight"):
        SubsetSearch(scoring=lambda model, X, y: 0).fit(*table, sample_weight=WEIGHT)


def test_a_scorer_object_cannot_ignore_the_positive_class(table):
    with pytest.raises(ValueError, match="give it pos_label"):
        SubsetSearch(scoring=metrics.make_scorer(metrics.f1_score), positive_class=0).fit(*table)


def test_a_metric_that_a_fold_leaves_undefined_is_refused(table):
    X, y = table
    with pytest.raises(ValueError, match="roc_auc is undefined on fold 3"):
        assess(SubsetSearch(cv=2), X, y.mask(y.index >= 180, 0), scoring="roc_auc", time=y.index, cv=3)
