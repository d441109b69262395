"""The user's estimator, which may name columns of the whole table, narrowed to a subset."""
