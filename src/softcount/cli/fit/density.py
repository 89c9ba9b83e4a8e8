"""`softcount fit density`."""

from typing import Annotated

import typer

import softcount
from softcount.cli.data import Data
from softcount.cli.fit.options import (
    CommonOptions,
    Grid,
    SelectionOptions,
    counts,
)
from softcount.cli.fit.steps import fit
from softcount.cli.options import all_or_each
from softcount.errors import SoftcountError


def density(
    *,
    data: Data,
    bandwidth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE|WIDTH",
            help="scott (the default), silverman, sheather-jones, cv, or a number in the data's "
            "units, or several to choose among, as 0.1,0.3. Or COL=WIDTH, "
            "repeated for each real column.",
        ),
    ] = None,
    kernel: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="gaussian (the default), epanechnikov, biweight, triweight, linear or tophat.",
        ),
    ] = None,
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=LOW:HIGH",
            help="A column's limits; either may be left out. Repeat for more; LOW:HIGH alone "
            "sets all.",
        ),
    ] = None,
    neighbors: Annotated[
        str | None,
        typer.Option(
            "--neighbors",
            "-k",
            metavar="K|cv",
            help="Use nearest neighbours, not kernels: K, or several to choose among, as 2:30 or "
            "3,10,40.",
        ),
    ] = None,
    common: CommonOptions,
    selecting: SelectionOptions,
) -> None:
    """Estimate a density of any shape, by kernels or nearest neighbours."""
    model: softcount.KernelDensity | softcount.NeighborDensity
    grid: Grid = {}
    if neighbors is None:
        bandwidths = all_or_each(
            bandwidth or ["scott"], "--bandwidth", "COL=WIDTH", _number_or_word
        )
        if isinstance(bandwidths, str) and "," in bandwidths:
            grid["bandwidth"] = [_number_or_word(item.strip()) for item in bandwidths.split(",")]
        limits = all_or_each(bounds, "--bounds", "COL=LOW:HIGH", _ends) if bounds else None
        model = softcount.KernelDensity(bandwidths, bounds=limits)
        model.set_params(kernel=kernel or "gaussian")
    elif bandwidth or kernel or bounds:
        raise SoftcountError("--bandwidth, --kernel and --bounds do not go with --neighbors.")
    elif neighbors == "cv" or neighbors.isdecimal():
        model = softcount.NeighborDensity("cv" if neighbors == "cv" else int(neighbors))
    else:
        model = softcount.NeighborDensity(candidates=counts(neighbors))
    fit(model, data, common, grid, selecting)


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _ends(text: str) -> tuple[float | None, ...]:
    try:
        low, high = (float(end) if end else None for end in text.split(":"))
    except ValueError:
        raise SoftcountError(f"--bounds takes LOW:HIGH, as in 0:1 or 0:, not {text!r}.") from None
    return low, high
