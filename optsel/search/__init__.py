"""The selector: its ranking and curve, its trials, and its held-out score."""
