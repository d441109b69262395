"""What is set on the user's estimator before a fit, and what is left alone."""

from dataclasses import replace

import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from optsel.data.dataset import prepare
from optsel.models import learner_for


def fitted(estimator, table, **options):
    return replace(learner_for(estimator), **options).fit(prepare(*table), [0, 1], {})


@pytest.mark.parametrize(("given", "used"), [(None, 7), (3, 3)])
def test_only_an_unseeded_model_gets_the_searchs_seed(table, given, used):
    pipeline = make_pipeline(RandomForestClassifier(2, random_state=given))
    assert fitted(pipeline, table, seed=7)[0].random_state == used
    assert pipeline[0].random_state == given


@pytest.mark.parametrize(
    ("estimator", "used"),
    [(RandomForestClassifier(2, n_jobs=-1), 1), (RandomForestClassifier(2, n_jobs=2), 2), (LGBMClassifier(), 1)],
)
def test_a_worker_does_not_take_every_core(table, estimator, used):
    assert fitted(estimator, table, single_thread=True).n_jobs == used
