"""SHIM."""

from softcount.models.marginals import NEEDS_BAYES as NEEDS_BAYES
from softcount.models.marginals import Marginals as Marginals
from softcount.models.marginals import key_of as key_of
