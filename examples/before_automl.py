"""Two seconds of selection, the filter included, and then FLAML on the columns that are left."""

import time

from flaml import AutoML
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from optsel import SubsetSearch

X, y = make_classification(5000, 200, n_informative=5, n_redundant=10, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

started = time.monotonic()
search = SubsetSearch(timeout=2, n_trials=10_000).fit(X_train, y_train)
print(f"Kept {search.support_.sum()} of 200 columns in {time.monotonic() - started:.1f} s")

automl = AutoML(time_budget=2, estimator_list=["lgbm", "rf"], n_jobs=1, verbose=0)
automl.fit(search.transform(X_train), y_train, task="classification")
print(f"Test accuracy {(automl.predict(search.transform(X_test)) == y_test).mean():.2f}")
