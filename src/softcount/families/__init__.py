"""Distributions over columns, and their priors. Subclass `Family` to add a column kind."""

from softcount.families.base import Family
from softcount.families.priors import (
    Beta,
    Dirichlet,
    Gamma,
    NormalInverseGamma,
    NormalInverseWishart,
)
from softcount.families.statistics import Sums

__all__ = [
    "Beta",
    "Dirichlet",
    "Family",
    "Gamma",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Sums",
]
