"""A linear-Gaussian regression's encoded rows hold the reals, the categories and the target."""
