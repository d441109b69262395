"""A polars frame goes in, and one comes out with its dtypes."""

import numpy as np
import polars as pl

from optsel import SubsetSearch

rng = np.random.default_rng(0)
frame = pl.DataFrame({"dose": rng.normal(size=400), "noise": rng.normal(size=400), "arm": rng.choice(["a", "b"], 400)})
response = frame["dose"] + 2 * (frame["arm"] == "b").cast(float) + 0.3 * rng.normal(size=400)

selected = SubsetSearch().fit_transform(frame, response)
print(type(selected).__module__.split(".")[0], dict(selected.schema))
