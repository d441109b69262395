"""What held-out rows say of a selection or a model: its score, the interval, and stability."""
