"""What a user would run in place of optsel, each with its own model. A method returns its predictions and size.

Run as a script, it serves one method to the benchmark. That is how abess, which is GPL, runs in an environment of
its own.
"""

import json
import sys
import time
import warnings

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.linear_model import LassoCV, LogisticRegression, LogisticRegressionCV, lasso_path
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from studies import tables


def answers(model, X, task):
    return model.predict(X) if task == "regression" else model.predict_proba(X)


def booster(train, **params):
    kind = lgb.LGBMRegressor if train.task == "regression" else lgb.LGBMClassifier
    return kind(n_jobs=1, verbose=-1, **params)


def plain_names(X):
    return X.set_axis([f"c{j}" for j in range(X.shape[1])], axis=1)


def standardised(train, test):
    """With a term for each level of a category, and each term's column."""
    parts = [pd.get_dummies(table.X, prefix_sep="\0", drop_first=True).astype(float) for table in (train, test)]
    parts = [part.fillna(parts[0].median().fillna(0)) for part in parts]
    parts = [part.loc[:, np.ptp(parts[0].to_numpy(), axis=0) > 0] for part in parts]
    mean, spread = parts[0].mean(), parts[0].std()
    owner = np.array([name.split("\0")[0] for name in parts[0]])
    return *(((part - mean) / spread).to_numpy() for part in parts), owner


def size(coefficients, owner):
    return len(set(owner[np.reshape(coefficients, (-1, len(owner))).any(axis=0)]))


def lightgbm(train, test):
    params = {"min_child_samples": min(20, len(train.y) // 10), "max_bin": 63}
    model = booster(train, **params, colsample_bytree=0.2 if train.X.shape[1] >= 500 else 1.0)
    return answers(model.fit(plain_names(train.X), train.y), plain_names(test.X), train.task), train.X.shape[1]


def lasso(train, test):
    A, B, owner = standardised(train, test)
    if train.task == "regression":
        model = LassoCV(cv=5, max_iter=3000).fit(A, train.y)
        return model.predict(B), size(model.coef_, owner)
    l1 = {"l1_ratios": [1], "use_legacy_attributes": False, "scoring": "neg_log_loss", "random_state": 0}
    classes = [1] if train.task == "binary" else np.unique(train.y)
    models = [
        LogisticRegressionCV(alphas=np.geomspace(100, 0.01, 10), cv=5, **l1).fit(A, train.y == c) for c in classes
    ]
    return one_against_rest(models, B), size([model.coef_ for model in models], owner)


def one_against_rest(models, B):
    if len(models) == 1:
        return models[0].predict_proba(B)
    shares = np.column_stack([model.predict_proba(B)[:, 1] for model in models])
    return shares / shares.sum(axis=1, keepdims=True)


def lasso_of_six(train, test):
    """The weakest penalty that keeps at most six columns."""
    A, B, owner = standardised(train, test)
    if train.task == "regression":
        path = lasso_path(A, train.y - train.y.mean(), eps=1e-4)[1].T
        coefficients = [each for each in path if size(each, owner) <= 6][-1]
        return B @ coefficients + train.y.mean(), size(coefficients, owner)
    classes, kept = [1] if train.task == "binary" else np.unique(train.y), None
    for alpha in np.geomspace(1000, 0.1, 80):
        models = [LogisticRegression(alpha=alpha, l1_ratio=1).fit(A, train.y == c) for c in classes]
        if size([model.coef_ for model in models], owner) > 6:
            break
        kept = models
    return one_against_rest(kept, B), size([model.coef_ for model in kept], owner)


def abess(train, test, most=20):
    from abess import linear

    A, B, owner = standardised(train, test)
    kinds = {"regression": "LinearRegression", "binary": "LogisticRegression", "multiclass": "MultinomialRegression"}
    model = getattr(linear, kinds[train.task])(support_size=list(range(1, min(most, A.shape[1]) + 1))).fit(A, train.y)
    return answers(model, B, train.task), size(model.coef_.T, owner)


def abess_of_six(train, test):
    return abess(train, test, most=6)


def early_stopped(train, X):
    strata = None if train.task == "regression" else train.y
    A, B, a, b = train_test_split(X, train.y, test_size=0.2, random_state=0, stratify=strata)
    model = booster(train, n_estimators=3000, learning_rate=0.05)
    model.fit(
        A,
        a,
        eval_X=B,
        eval_y=np.searchsorted(np.unique(a), b) if is_classifier(model) else b,
        callbacks=[lgb.early_stopping(50, verbose=False)],
    )
    return booster(train, n_estimators=model.best_iteration_, learning_rate=0.05).fit(X, train.y)


def reference(train, test):
    return answers(early_stopped(train, plain_names(train.X)), plain_names(test.X), train.task), train.X.shape[1]


def top_by_shap(train, test, count):
    X = plain_names(train.X)
    contributions = early_stopped(train, X).predict(X.head(1000), pred_contrib=True)
    importance = np.abs(contributions).reshape(len(contributions), -1, X.shape[1] + 1).sum(axis=(0, 1))[:-1]
    top = X.columns[np.argsort(-importance)[:count]]
    return answers(early_stopped(train, X[top]), plain_names(test.X)[top], train.task), count


def optsel(train, test, **params):
    from optsel import SubsetSearch

    search = SubsetSearch(**params).fit(train.X, train.y)
    found = answers(search.best_estimator_, search.transform(test.X), train.task)
    return found, int(search.support_.sum()), search.expected_score_


def measure(folder, name, seed, method, params):
    train, test = tables.load_part(folder, name).split(seed)
    started = time.process_time()
    found, n_columns, *expected = globals()[method](train, test, **params)
    result = {"seconds": time.process_time() - started, "columns": n_columns, "slope": np.nan}
    result["expected"] = expected[0] if expected else np.nan
    if train.task == "regression":
        return result | {"score": r2_score(test.y, found)}
    if train.task == "multiclass":
        return result | {"score": roc_auc_score(test.y, found / found.sum(axis=1, keepdims=True), multi_class="ovr")}
    odds = np.log(np.clip(found[:, 1], 1e-9, 1)) - np.log(np.clip(found[:, 0], 1e-9, 1))
    slope = LogisticRegression(alpha=1e-4, max_iter=1000).fit(odds[:, None], test.y).coef_[0, 0]
    return result | {"score": roc_auc_score(test.y, found[:, 1]), "slope": slope}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for line in sys.stdin:
            print(json.dumps(measure(*json.loads(line))), flush=True)
