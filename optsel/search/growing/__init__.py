"""On a tall table, more rows for the comparisons that a sample leaves open."""
