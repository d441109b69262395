"""Feature selection as an Optuna plugin."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from optsel.version import __version__

if TYPE_CHECKING:
    from optsel.analysis.assessment import Assessment
    from optsel.analysis.validation import validate
    from optsel.data.structure import StructureWarning
    from optsel.landscape.landscape import Landscape
    from optsel.migration import migrate
    from optsel.nested.assess import assess
    from optsel.nested.comparison import compare
    from optsel.plugin.pruner import FoldPruner
    from optsel.plugin.sampler.subset_sampler import SubsetSampler
    from optsel.plugin.space import FeatureSpace
    from optsel.relevance.filter import RelevanceFilter
    from optsel.saved.frozen_model import Model, load
    from optsel.search.selector import SubsetSearch


__all__ = [
    "Assessment",
    "FeatureSpace",
    "FoldPruner",
    "Landscape",
    "Model",
    "RelevanceFilter",
    "StructureWarning",
    "SubsetSampler",
    "SubsetSearch",
    "__version__",
    "assess",
    "compare",
    "load",
    "migrate",
    "validate",
]

# Imported on first use, so that `optsel --help` does not wait for the numerical libraries.
_MODULES = {
    "Assessment": "analysis.assessment",
    "FeatureSpace": "plugin.space",
    "FoldPruner": "plugin.pruner",
    "Landscape": "landscape.landscape",
    "Model": "saved.frozen_model",
    "RelevanceFilter": "relevance.filter",
    "StructureWarning": "data.structure",
    "SubsetSampler": "plugin.sampler.subset_sampler",
    "SubsetSearch": "search.selector",
    "assess": "nested.assess",
    "compare": "nested.comparison",
    "load": "saved.frozen_model",
    "migrate": "migration",
    "validate": "analysis.validation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'optsel' has no attribute {name!r}")
    return getattr(import_module(f"optsel.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
