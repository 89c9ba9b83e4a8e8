"""Selection, validation, uncertainty and diagnostics.

They read a model through its `Fit`, and refit it through the protocols in `protocols.py`.
"""
