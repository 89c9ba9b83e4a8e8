"""Standard errors and intervals of the parameters, by the bootstrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from softcount.analysis.identification import n_identified
from softcount.analysis.refits import ChainSample, Sample
from softcount.analysis.replicates import Replicates, start_of
from softcount.arrays import Flags, Floats
from softcount.errors import SoftcountError, counted, notice
from softcount.families.entries import Entry, keyed
from softcount.learning.em import Run
from softcount.learning.stacks import stacked
from softcount.models.network.labelled import NetworkFit

MOST_NUMBERS = 250_000_000  # in all refits together
# For each part that is bounded by 0, the statistic that holds its soft counts.
COUNTED = {"weight": "rows", "initial": "first", "transition": "moves", "rate": "total"}
COUNTED |= dict.fromkeys(("probability", "word", "presence"), "count")


@dataclass(frozen=True, repr=False)
class Uncertainty:
    """`draws` is (refits, lines of the table of parameters)."""

    method: str  # "rows", "sequences" or "simulation"
    interval: float
    draws: Floats
    _frame: pl.DataFrame
    n_unconverged: int
    n_unidentified: int  # parameters beyond those that the data can identify

    def __repr__(self) -> str:
        source = (
            "simulated tables" if self.method == "simulation" else f"resamples of {self.method}"
        )
        return (
            f"Standard errors and {100 * self.interval:g}% intervals from {len(self.draws):,} "
            f"{source}; {counted(int(self._frame['boundary'].sum()), 'estimate')} on the boundary."
        )


def bootstrap(fitted: Any, sample: Sample, replicates: Replicates, interval: float) -> Uncertainty:
    entries, start = sample.entries(sample.model)[0], start_of(sample)
    if (size := replicates.count * sum(entry.values.size for entry in entries)) > MOST_NUMBERS:
        raise SoftcountError(
            f"The refits would hold {size:,} numbers, and the limit is {MOST_NUMBERS:,}. Use fewer."
        )
    method = "rows"
    if isinstance(sample, ChainSample):
        method = "simulation" if sample.is_too_few else "sequences"
    elif sample.size < 2:
        raise SoftcountError("A bootstrap needs two or more rows. Weights count as frequencies.")

    def read(runs: list[Run[Any]]) -> list[tuple[Floats, bool]]:
        found = sample.entries(stacked([run.point for run in runs]).model)
        lines = (np.concatenate([entry.values.ravel() for entry in own]) for own in found)
        return [(line, run.converged) for line, run in zip(lines, runs, strict=True)]

    def simulate(random: np.random.Generator) -> tuple[Floats, bool]:
        assert isinstance(sample, ChainSample)
        table = sample.simulated(random)
        return read([replicates.refit(start, table.passes(table.weights))])[0]

    if method == "simulation":
        values, converged = zip(*replicates.run(sample, simulate), strict=True)
    else:
        values, converged = zip(*replicates.resamples(sample, start, read), strict=True)
    draws = np.array(values)
    low, high = np.quantile(draws, [(1 - interval) / 2, (1 + interval) / 2], 0, method="weibull")
    columns = {"standard_error": (draws - draws[0]).std(axis=0, ddof=1), "low": low, "high": high}
    frame = pl.DataFrame(columns | {"boundary": _on_boundary(fitted, entries)})
    size = fitted.model.n_parameters()
    excess = size - n_identified(fitted, has_labels=sample.has_labels)
    result = Uncertainty(method, interval, draws, frame, converged.count(False), excess)
    if excess:
        notice(
            f"The data can identify only {size - excess:,} of the {size:,} parameters, so other "
            "values fit as well and the standard errors are too small. Use fewer states."
        )
    if result.n_unconverged and replicates.plan.max_iter > 1:
        notice(f"{counted(result.n_unconverged, 'refit')} did not converge. Raise max_iter.")
    return result


def _on_boundary(fitted: Any, entries: list[Entry]) -> Flags:
    """Less than half a row keeps the estimate from its bound, or its variance has collapsed."""
    model, record = fitted.model, fitted.record
    counts, held = keyed(model.entries(fitted.statistics)), keyed(fitted.fixed_entries())
    graph = model.graph if isinstance(fitted, NetworkFit) else None
    flags = []
    for part, column, _, values in entries:
        owner = graph.names[graph.representatives[graph.places[str(column)]]] if graph else column
        found = np.zeros(values.shape, bool)
        if entry := counts.get((COUNTED.get(part, ""), owner)):
            axis, own = int(part not in ("weight", "initial")), entry.values
            found = own < 0.5
            if part == "presence":
                found |= counts["texts", owner].values - own < 0.5
            elif part != "rate":
                found = (found | (own.sum(axis, keepdims=True) - own < 0.5)) & (own.shape[axis] > 1)
            if part == "transition":
                moves = model.chain.open_moves
                found &= moves & (moves.sum(axis=1, keepdims=True) > 1)
        elif part in ("variance", "covariance") and graph:
            found[:] = graph.listed.index(graph.places[str(column)]) in record.collapsed
        elif part in ("variance", "covariance"):
            found[list(record.collapsed)] = True
        flags.append(found & np.isnan(held[part, owner].values) if (part, owner) in held else found)
    return np.concatenate(flags, axis=None)
