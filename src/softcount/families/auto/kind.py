"""The kind that asks for a choice among the others."""

from softcount.families.kinds import register
from softcount.tables.kinds import ColumnKind, Support


@register
class Auto(ColumnKind):
    """Whichever kind suits the column's cells and the model. The summary gives the reason.

    Examples
    --------
    >>> import numpy as np
    >>> from softcount import Mixture
    >>> incomes = {"income": np.random.default_rng(0).lognormal(10, 1, 500)}
    >>> Mixture(1, columns={"income": Auto()}).fit(incomes).columns_
    {'income': 'lognormal'}
    """

    name = "auto"
    support = Support.NOTHING  # no model keeps it
    is_undecided = True
