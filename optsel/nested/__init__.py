"""Repeating a whole selection in outer folds, and comparing two selections."""
