"""A search after a ColumnTransformer, cross-validated by patient."""

import numpy as np
import pandas as pd
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from optsel import SubsetSearch

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 4)), columns=["age", "pulse", "height", "weight"])
X["ward"] = rng.choice(["east", "north", "west"], 600)
y = rng.logistic(size=600) < 2 * X["age"] + 3 * (X["ward"] == "west") - 1
patient = np.arange(600) // 3

encode = make_column_transformer(
    (OneHotEncoder(sparse_output=False), ["ward"]), remainder=StandardScaler(), verbose_feature_names_out=False
)
search = SubsetSearch(feature_groups={"ward": ["ward_east", "ward_north", "ward_west"]})
pipeline = make_pipeline(encode, search, LogisticRegression()).set_output(transform="pandas")

# With routing on, the groups reach the search's own folds as well as the outer ones.
with sklearn.config_context(enable_metadata_routing=True):
    result = cross_validate(
        pipeline, X, y, cv=GroupKFold(3), params={"groups": patient}, scoring="roc_auc", return_estimator=True
    )

for score, fitted in zip(result["test_score"], result["estimator"]):
    print(f"AUC {score:.2f} with", ", ".join(fitted[:-1].get_feature_names_out()))
