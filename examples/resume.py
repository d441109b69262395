"""A stored search is resumed, and another process reads its landscape without the data."""

import subprocess
import sys
import tempfile

from sklearn.datasets import load_diabetes

from optsel import SubsetSearch

READER = """
import sys
from optsel import Landscape
landscape = Landscape.load(sys.argv[1], "diabetes")
print("Another process sees", len(landscape.subsets()), "subsets")
print(landscape.features()[["role", "effect"]])
"""

X, y = load_diabetes(return_X_y=True, as_frame=True)
with tempfile.TemporaryDirectory() as folder:
    storage = f"{folder}/study.log"
    for total in (10, 25):  # The second fit runs 15 trials, and does not repeat the filter.
        SubsetSearch(storage=storage, study_name="diabetes", n_trials=total).fit(X, y)
    subprocess.run([sys.executable, "-c", READER, storage], check=True)
