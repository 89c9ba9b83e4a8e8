"""The plots that models share, and those of results. Matplotlib is imported once one is drawn."""
