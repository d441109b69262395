"""Scans, one to a file. Each turns shadow copies into one statistic for each column."""
