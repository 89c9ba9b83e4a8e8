"""Training of the models that have one state per row."""
