"""Generalised linear models: responses of any kind, and the Newton step that fits them."""
