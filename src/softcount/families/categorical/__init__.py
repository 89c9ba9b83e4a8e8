"""Tables of probabilities over levels, and their Dirichlet posterior."""
