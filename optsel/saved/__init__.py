"""The fitted model apart from its search: applying it, its file, and what describes it."""
