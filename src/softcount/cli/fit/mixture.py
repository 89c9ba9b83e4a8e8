"""`softcount fit mixture`."""

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import (
    CommonOptions,
    Covariance,
    Covariates,
    EMFlags,
    KnownStates,
    Regress,
    SelectionOptions,
    StateCounts,
    regressions,
    state_grid,
)
from softcount.cli.fit.steps import fit_by_em


def mixture(
    *,
    data: Data,
    components: StateCounts = "2",
    covariance: Covariance = "full",
    regress: Regress = None,
    covariate: Covariates = None,
    target: KnownStates = None,
    common: CommonOptions,
    em: EMFlags,
    selecting: SelectionOptions,
) -> None:
    """Find groups of similar rows."""
    model = softcount.Mixture(regress=regressions(regress), covariates=covariate or None)
    grid = state_grid("n_components", components, covariance)
    fit_by_em(model, data, target, common, em, grid, selecting)
