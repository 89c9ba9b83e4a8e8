"""Choosing the kinds of columns from their cells, for `columns="auto"`."""
