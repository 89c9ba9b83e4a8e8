"""Columns that are Gaussian on another scale: that of their logarithms, or of normal scores."""
