"""Finding what the user did not declare about the rows: copies, subjects, drift in time, and wild targets."""
