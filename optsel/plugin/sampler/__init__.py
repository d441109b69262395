"""`SubsetSampler`, and how it chooses the next subset."""
