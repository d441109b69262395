"""Other wrappers around LightGBM, and the one final model that judges every method's columns."""

import time

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.feature_selection import RFE, RFECV, SequentialFeatureSelector
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from studies.tables import cached

METRICS = {"binary": "roc_auc", "multiclass": "roc_auc_ovr", "regression": "r2"}
# The peers hand bare arrays to the model. Shifted codes let it still treat categories as categories.
CATEGORY_SHIFT = 1e12


def _unshifted(X):
    return np.where(X >= CATEGORY_SHIFT, X - CATEGORY_SHIFT, X)


class _ReadsCategories:
    def fit(self, X, y):
        categories = np.flatnonzero((X >= CATEGORY_SHIFT).any(axis=0)).tolist()
        return super().fit(_unshifted(X), y, categorical_feature=categories or "auto")


class Classifier(_ReadsCategories, LGBMClassifier):
    def predict_proba(self, X, *args, **kwargs):
        return super().predict_proba(_unshifted(X), *args, **kwargs)

    def decision_function(self, X):
        return self.predict_proba(X, raw_score=True)


class Regressor(_ReadsCategories, LGBMRegressor):
    def predict(self, X):
        return super().predict(_unshifted(X))


def as_array(X):
    columns = [
        (column.cat.codes.where(column.notna()) + CATEGORY_SHIFT if column.dtype == "category" else column)
        for _, column in X.items()
    ]
    return np.column_stack(columns).astype(float)


def final_model(train):
    model = Regressor if train.task == "regression" else Classifier
    return model(min_child_samples=min(20, len(train.X) // 10), importance_type="gain", n_jobs=1, verbose=-1)


def held_out_score(train, test, columns):
    model = final_model(train).fit(as_array(train.X[columns]), train.y)
    return float(get_scorer(METRICS[train.task])(model, as_array(test.X[columns]), test.y))


def _folds(train):
    if train.groups is not None:
        return list(GroupKFold(5).split(train.X, train.y, train.groups))
    splitter = KFold if train.task == "regression" else StratifiedKFold
    return list(splitter(5, shuffle=True, random_state=0).split(train.X, train.y))


def _step(train):
    return 1 if train.X.shape[1] <= 100 else 0.05


def _support(selector, train):
    return list(train.X.columns[selector.fit(as_array(train.X), train.y).get_support()])


def _scored(train):
    return {"cv": _folds(train), "scoring": METRICS[train.task]}


def all_columns(train):
    return list(train.X.columns)


def rfe6(train):
    return _support(RFE(final_model(train), n_features_to_select=6, step=_step(train)), train)


def rfecv(train):
    return _support(RFECV(final_model(train), step=_step(train), **_scored(train)), train)


def forward6(train):
    return _support(SequentialFeatureSelector(final_model(train), n_features_to_select=6, **_scored(train)), train)


def floating6(train):
    from mlxtend.feature_selection import SequentialFeatureSelector as Floating

    selector = Floating(final_model(train), k_features=6, floating=True, **_scored(train))
    return list(train.X.columns[list(selector.fit(as_array(train.X), train.y).k_feature_idx_)])


def genetic6(train):
    from sklearn_genetic import GAFeatureSelectionCV

    selector = GAFeatureSelectionCV(final_model(train), max_features=6, verbose=False, **_scored(train))
    X = as_array(train.X)
    filled = np.where(np.isnan(X), np.nanquantile(X, 0.5, axis=0, method="lower"), X)  # It refuses missing values.
    return list(train.X.columns[selector.fit(filled, train.y).support_])


def measure(select, table, seed):
    """Columns, CPU seconds and held-out score of one method on one split."""
    train, test = table.split(seed)
    start = time.process_time()
    columns = select(train)
    seconds = time.process_time() - start
    return {"columns": columns, "seconds": seconds, "score": held_out_score(train, test, columns)}


def peer_result(select, table, seed):
    return cached(f"wrappers/{select.__name__}/{table.name}-{seed}", lambda: measure(select, table, seed))
