"""`softcount fit hmm`."""

from typing import Annotated, Any

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import (
    CommonOptions,
    Covariance,
    EMFlags,
    KnownStates,
    Regress,
    SelectionOptions,
    StateCounts,
    regressions,
    state_grid,
)
from softcount.cli.fit.steps import fit_by_em


def hmm(
    *,
    data: Data,
    states: StateCounts = "2",
    sequence: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that names each row's sequence.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="The column that orders the rows.")
    ] = None,
    time_step: Annotated[
        str | None,
        typer.Option(
            metavar="STEP", help="As 1, 15m, 1d, 1mo or auto: skipped steps become empty rows."
        ),
    ] = None,
    allowed: Annotated[
        str | None,
        typer.Option(
            metavar="MOVES",
            help="left-to-right, line, ring, or a row of 0 and 1 per state, as 110,011,001.",
        ),
    ] = None,
    covariance: Covariance = "full",
    regress: Regress = None,
    target: KnownStates = None,
    common: CommonOptions,
    em: EMFlags,
    selecting: SelectionOptions,
) -> None:
    """Find regimes in sequences of rows."""
    transitions: Any = allowed
    if allowed and set(allowed) <= set("01,"):
        transitions = [[cell == "1" for cell in row] for row in allowed.split(",")]
    model = softcount.HMM(
        sequence=sequence,
        time=time,
        time_step=time_step,
        allowed=transitions,
        regress=regressions(regress),
    )
    grid = state_grid("n_states", states, covariance)
    fit_by_em(model, data, target, common, em, grid, selecting)
