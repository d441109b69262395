"""Which columns carry information about the target: shadows, tests, counting and RelevanceFilter."""
