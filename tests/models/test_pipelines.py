"""A user's pipeline that names its columns works as written."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.ensemble import VotingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from optsel import SubsetSearch
from tests.support.tables import reviews

NUMBERS, LABELS = ["a", "b", "c"], ["colour", "shape"]


def routes(numbers=NUMBERS, labels=LABELS, encoder=None, **options):
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    return ColumnTransformer([("n", scaled, numbers), ("l", encoder or OneHotEncoder(), labels)], **options)


def piped(*steps):
    return make_pipeline(*steps, Ridge())


def in_two_steps():
    filled = ColumnTransformer(
        [("f", SimpleImputer(), NUMBERS)], remainder="passthrough", verbose_feature_names_out=False
    )
    return piped(filled.set_output(transform="pandas"), routes())


MODELS = {
    "names": piped(routes()),
    "positions": piped(routes([0, 1, 2], [-2, -1])),
    "masks": piped(routes(np.arange(5) < 3, [False, False, False, True, True])),
    "slices": piped(routes(slice("a", "c"), slice(3, None))),
    "selectors": piped(routes(make_column_selector(dtype_include="number"), make_column_selector("colour|shape"))),
    "remainder": piped(ColumnTransformer([("l", OneHotEncoder(), LABELS)], remainder=SimpleImputer())),
    "categories": piped(routes(encoder=OneHotEncoder(categories=[["blue", "red"], ["flat", "round"]]))),
    "nested": piped(ColumnTransformer([("all", make_pipeline(routes([4, 3, 2], [0, 1])), [*LABELS, *NUMBERS])])),
    "union": piped(make_union(routes(labels=[]), routes(numbers=[]))),
    "two steps": in_two_steps(),
    "wrapped": TransformedTargetRegressor(VotingRegressor([("p", piped(routes()))]), transformer=StandardScaler()),
}


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=NUMBERS)
    X = X.assign(colour=rng.choice(["blue", "red"], 200), shape=rng.choice(["flat", "round"], 200))
    y = 2 * X.c + 3 * (X["shape"] == "round") + rng.normal(size=200) / 3
    return X.assign(a=X.a.mask(X.b > 1)), y


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
@pytest.mark.parametrize("name", MODELS)
def test_named_columns_are_narrowed_to_each_subset(shop, name):
    search = SubsetSearch(MODELS[name], n_trials=4, cv=2).fit(*shop)
    assert search.get_feature_names_out().tolist() == ["c", "shape"] and search.score(*shop) > 0.95


@pytest.mark.filterwarnings("error::sklearn.exceptions.FitFailedWarning")
def test_a_column_that_the_pipeline_drops_is_never_tried(shop):
    search = SubsetSearch(piped(routes(["a", "b"])), n_trials=4, cv=2).fit(*shop)
    assert search.get_feature_names_out().tolist() == ["shape"]


def test_a_vectoriser_gets_its_one_column_of_text():
    steps = ColumnTransformer([("t", CountVectorizer(), "review"), ("x", StandardScaler(), ["x"])])
    search = SubsetSearch(make_pipeline(steps, LogisticRegression()), n_trials=3, cv=2).fit(*reviews(400))
    assert search.get_feature_names_out().tolist() == ["review"]


@pytest.mark.parametrize("numbers, message", [(["aa"], "names 'aa', which is not a column"), ([7], "X's 5 columns")])
def test_a_column_that_is_not_there_is_named(shop, numbers, message):
    with pytest.raises(ValueError, match=message):
        SubsetSearch(piped(routes(numbers))).fit(*shop)
