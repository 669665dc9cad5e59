"""Learning while it runs: an online Bayesian logistic model, alone or on top of trained ones."""
