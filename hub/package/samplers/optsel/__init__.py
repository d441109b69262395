from optsel import FeatureSpace, FoldPruner, Landscape, SubsetSampler

__all__ = ["FeatureSpace", "FoldPruner", "Landscape", "SubsetSampler"]
