"""Distributions over columns, and their priors. Subclass `Family` to add a kind of column."""

from softcount.families import registry  # noqa: F401
from softcount.families.base import Family
from softcount.families.kinds import Kind, register
from softcount.families.parameters import Domain, Parameter
from softcount.families.priors import (
    Beta,
    Dirichlet,
    Gamma,
    NormalInverseGamma,
    NormalInverseWishart,
)
from softcount.families.statistics import Sums
from softcount.tables.kinds import Support

__all__ = [
    "Beta",
    "Dirichlet",
    "Domain",
    "Family",
    "Gamma",
    "Kind",
    "NormalInverseGamma",
    "NormalInverseWishart",
    "Parameter",
    "Sums",
    "Support",
    "register",
]
