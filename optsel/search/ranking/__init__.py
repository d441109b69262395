"""One order of the columns, most useful first: several models vote, and columns are then taken one at a time."""
