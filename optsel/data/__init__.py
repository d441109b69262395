"""The one input boundary: tables, splits, row samples, identifiers, fingerprints and files."""
