"""Where work runs and for how long: pools, Dask, deadlines and progress."""
