"""Running a search's trials."""
