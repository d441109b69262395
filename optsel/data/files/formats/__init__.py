"""One module to a format. Each has a `read_grid`."""
