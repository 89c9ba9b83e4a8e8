"""Linear-Gaussian regression. Its encoded rows hold the reals, the categories and the target."""
