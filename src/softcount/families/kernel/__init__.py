"""Kernel densities: smoothing kernels, their sums, and rules for their bandwidths."""
