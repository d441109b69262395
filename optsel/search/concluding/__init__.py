"""What follows the choice: its held-out score, and what goes with the final model."""
