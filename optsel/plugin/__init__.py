"""All that a user's own Optuna study needs: the space, the sampler, the pruner, and the history that they read."""
