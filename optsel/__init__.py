"""Feature selection as an Optuna plugin."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from optsel.analysis.assess import assess
    from optsel.analysis.assessment import Assessment
    from optsel.analysis.landscape import Landscape
    from optsel.relevance.filter import RelevanceFilter
    from optsel.search.pruner import FoldPruner
    from optsel.search.sampler import SubsetSampler
    from optsel.search.space import FeatureSpace
    from optsel.subset_search import SubsetSearch

__all__ = [
    "Assessment",
    "FeatureSpace",
    "FoldPruner",
    "Landscape",
    "RelevanceFilter",
    "SubsetSampler",
    "SubsetSearch",
    "assess",
]

# Imported on first use, so that `optsel --help` does not wait for the numerical libraries.
_MODULES = {
    "Assessment": "analysis.assessment",
    "FeatureSpace": "search.space",
    "FoldPruner": "search.pruner",
    "Landscape": "analysis.landscape",
    "RelevanceFilter": "relevance.filter",
    "SubsetSampler": "search.sampler",
    "SubsetSearch": "subset_search",
    "assess": "analysis.assess",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'optsel' has no attribute {name!r}")
    return getattr(import_module(f"optsel.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
