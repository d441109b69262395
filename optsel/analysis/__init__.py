"""Repeating a selection in resamples: an honest score, and stability."""
