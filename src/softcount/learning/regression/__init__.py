"""A regression is fitted exactly, or by gradient descent."""
