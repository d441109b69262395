"""The built-in families of models, one to a file, and their blends."""
