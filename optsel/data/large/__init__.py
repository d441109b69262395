"""Tables that are never held as one dense array: sparse matrices, and Arrow datasets that are read in parts."""
