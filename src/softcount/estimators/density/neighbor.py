"""`NeighborDensity`: a density from the distance to each point's k-th nearest row."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from softcount.errors import SoftcountError, counted
from softcount.estimators.density.base import DensityEstimator
from softcount.learning import settings
from softcount.models.density.neighbor import NeighborModel
from softcount.models.density.neighbor_count import MOST_CANDIDATES, cross_validated
from softcount.models.density.points import Points
from softcount.tables.columns import Column
from softcount.threads import Threads


class NeighborDensity(DensityEstimator):
    """k / (n × the volume of the least ball that holds k rows), over real columns.

    The estimate does not integrate to 1, so `score`, `bic` and `aic` cannot choose k: "cv" can.

    Parameters
    ----------
    n_neighbors : k, or "cv" for the best held-out likelihood of the normalised estimate.
    candidates : the values of k that "cv" chooses among; None to search.
    standardize : measure distances in each column's standard deviations, not in its units.
    columns : a dict of column to "real" or "ignore", or one kind for all.
    random_state : the seed of "cv", `sample` and `impute`.
    n_jobs : threads; None for all cores.
    """

    _kind, _kinds = "NeighborDensity", ("real",)
    _is_unnormalised = True

    def __init__(
        self,
        n_neighbors: int | str = "cv",
        *,
        candidates: Any = None,
        standardize: bool = True,
        columns: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.candidates = candidates
        self.standardize = standardize
        self.columns = columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _smooth(
        self, points: Points, columns: tuple[Column, ...], named: bool, threads: Threads
    ) -> NeighborModel:
        model = NeighborModel(points, 1, bool(self.standardize))
        total = float(points.distinct.counts.sum())
        if not isinstance(self.n_neighbors, str):
            if self.candidates is not None:
                raise SoftcountError(
                    "candidates are for n_neighbors='cv'. Set that, or leave them out."
                )
            return replace(model, k=_count("n_neighbors", self.n_neighbors, total))
        settings.one_of("n_neighbors, if not a number,", self.n_neighbors, ("cv",))
        sizes = None
        if self.candidates is not None:
            given = self.candidates if np.iterable(self.candidates) else ()
            sizes = [_count("A candidate", k, total) for k in islice(given, MOST_CANDIDATES + 1)]
            if not 0 < len(sizes) <= MOST_CANDIDATES:
                raise SoftcountError(f"candidates must list 1 to {MOST_CANDIDATES} values of k.")
        return replace(model, k=cross_validated(model, sizes, self._generator(None), threads))

    @property
    def n_neighbors_(self) -> int:
        """k, as given or chosen."""
        return int(self._fitted.model.k)

    def _title(self) -> str:
        return f"Nearest-neighbour density with k = {self.n_neighbors_:,}"

    def _parameters(self) -> list[tuple[str, str | None, float]]:
        model, found = self._fitted.model, list[tuple[str, str | None, float]]()
        for column, scale, step in zip(
            model.points.columns, model.scales, model.steps, strict=True
        ):
            found += [("scale", column.name, scale), ("step", column.name, step)]
        return [("n_neighbors", None, float(model.k)), *found]

    def _facts(self) -> dict[str, Any]:
        return super()._facts() | {"n_neighbors": self.n_neighbors_}


def _count(name: str, given: Any, total: float) -> int:
    if (k := settings.whole(name, given, 1)) > total * (1 + 1e-9):
        raise SoftcountError(
            f"{name} is {k:,}, but the data has only {counted(total, 'row')}. Lower it."
        )
    return k
