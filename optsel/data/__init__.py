"""The one input boundary: tables, targets, splits, fingerprints and files."""
