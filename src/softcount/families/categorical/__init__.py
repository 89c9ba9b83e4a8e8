"""Tables of probabilities over levels or words, and their Dirichlet posterior."""
