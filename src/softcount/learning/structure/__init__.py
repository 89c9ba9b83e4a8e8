"""Structure learning finds a network's graph from complete rows."""
