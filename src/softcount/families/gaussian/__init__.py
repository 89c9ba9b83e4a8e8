"""Gaussian families, their conjugate posteriors and the t distributions that those predict."""
