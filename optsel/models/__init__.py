"""Learners, one to a file, and how their predictions are scored."""

from typing import Any

from optsel.models.families.blend import Stack
from optsel.models.families.linear import Linear
from optsel.models.families.trees import Trees
from optsel.models.learner import Learner
from optsel.models.own import OwnEstimator

__all__ = ["Learner", "is_estimator", "learner_for"]

_NAMED: dict[str, type[Learner]] = {"auto": Stack, "linear": Linear, "trees": Trees}


def learner_for(estimator: Any, is_tuned: bool = False) -> Learner:
    """From what the user passed as `estimator`. Hyperparameters for the default model are LightGBM's."""
    name = "auto" if estimator is None else estimator
    if isinstance(name, str) and name in _NAMED:
        return Trees() if is_tuned and name == "auto" else _NAMED[name]()
    if not is_estimator(estimator):
        raise ValueError(f"estimator must be None, 'linear', 'trees' or a scikit-learn estimator, not {estimator!r}.")
    return OwnEstimator(estimator=estimator)


def is_estimator(thing: Any) -> bool:
    return hasattr(thing, "fit") and not isinstance(thing, type)
