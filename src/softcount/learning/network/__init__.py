"""A network is learned from what the user declares and from a table."""
