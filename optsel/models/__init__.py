"""Learners, one to a file, and how their predictions are scored."""

from typing import Any

from optsel.models.learner import Learner
from optsel.models.own import OwnEstimator
from optsel.models.trees import Trees

__all__ = ["Learner", "learner_for"]


def learner_for(estimator: Any) -> Learner:
    """From what the user passed as `estimator`."""
    if estimator is None:
        return Trees()
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise ValueError(f"estimator must be None, or a scikit-learn estimator or pipeline, not {estimator!r}.")
    return OwnEstimator(estimator=estimator)
