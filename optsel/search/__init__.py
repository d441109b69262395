"""Subsets as Optuna trials: the space, the sampler, the pruner and the loop that runs them."""
