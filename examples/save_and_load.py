"""A fitted selector is saved, and used where its storage is gone."""

import pickle
import tempfile

from sklearn.datasets import load_wine

from optsel import SubsetSearch

X, y = load_wine(return_X_y=True, as_frame=True)
with tempfile.TemporaryDirectory() as folder:
    saved = pickle.dumps(SubsetSearch(storage=f"{folder}/study.log", n_trials=15).fit(X, y))

search = pickle.loads(saved)
print("Predictions:", search.best_estimator_.predict(search.transform(X.head(3))))
print("Explored subsets:", len(search.landscape_.subsets()))
