"""Which columns carry information about the target."""
