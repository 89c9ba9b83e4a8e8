"""Each kernel against a few lines of NumPy or SciPy.

Arguments have the types and write flags that the package passes, so that nothing compiles twice.
"""
