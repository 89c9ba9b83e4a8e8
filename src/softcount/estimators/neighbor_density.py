"""`NeighborDensity`: a density from the distance to each point's k-th nearest row."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np

from softcount import checks
from softcount.analysis.protocols import Traits
from softcount.errors import SoftcountError, counted
from softcount.estimators.row_keeper import RowKeeper
from softcount.models.density.fit import NeighborDensityFit
from softcount.models.density.neighbor import NeighborModel
from softcount.models.density.neighbor_count import MOST_CANDIDATES, cross_validated
from softcount.models.density.points import Points
from softcount.tables.columns import Column
from softcount.threads import Threads
from softcount.types import KindsLike, RandomState


class NeighborDensity(RowKeeper[NeighborDensityFit]):
    """The density k / (n × the volume of the least ball that holds k rows), over real columns.

    The estimate does not integrate to 1, so `score`, `bic` and `aic` cannot choose k. "cv" can.

    Parameters
    ----------
    n_neighbors : int or "cv", default "cv"
        k, or "cv" for the best held-out likelihood of the normalised estimate.
    candidates : list of int, optional
        The values of k that "cv" chooses among, at most 200. By default it searches.
    standardize : bool, default True
        Whether distances are in each column's standard deviations, and not in its units.
    columns : str or dict, optional
        "real" or "ignore", for all columns or by column.
    random_state : int, Generator or None, default 0
        The seed of "cv", and the default seed of `sample` and `impute`.
    n_jobs : int, optional
        The number of threads, by default one for each core. It never changes the result.

    Attributes
    ----------
    n_neighbors_ : int
        k, as given or chosen.
    log_likelihood_ : float
        The sum of the training rows' scores. Its first use costs as much as scoring them all.
    n_parameters_ : int
        The effective number of parameters: the sum of each row's share in its own density.
    columns_ : dict of str to str
        Each column's kind.
    n_features_in_ : int
        The number of columns, those that are ignored included.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    The two rows nearest to 2 lie within 1 of it, so half the rows are in a length of 2.

    >>> from softcount import NeighborDensity
    >>> model = NeighborDensity(2).fit({"x": [1.0, 2.5, 6.0, 6.5]})
    >>> np.exp(model.score_samples({"x": [2.0]})).round(3).tolist()
    [0.25]
    """

    _fit_class = NeighborDensityFit

    def __init__(
        self,
        n_neighbors: int | Literal["cv"] = "cv",
        *,
        candidates: Iterable[int] | None = None,
        standardize: bool = True,
        columns: KindsLike | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.candidates = candidates
        self.standardize = standardize
        self.columns = columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __softcount_traits__(self) -> Traits:
        return Traits(is_normalized=False)

    @property
    def _effect_of_wild_values(self) -> str:
        return "They widen a column's scale until it hardly counts." if self.standardize else ""

    def _fit_to(
        self, points: Points, columns: tuple[Column, ...], named: bool, library: str | None
    ) -> NeighborDensityFit:
        with self._resources().threads() as threads:
            model = self._smooth(points, columns, named, threads)
        return NeighborDensityFit(model, columns, named, library)

    def _smooth(
        self, points: Points, columns: tuple[Column, ...], named: bool, threads: Threads
    ) -> NeighborModel:
        model = NeighborModel(points, 1, bool(self.standardize))
        weight = float(points.distinct.counts.sum())
        if isinstance(self.n_neighbors, str):
            checks.one_of("n_neighbors, if not a number,", self.n_neighbors, ("cv",))
            k = cross_validated(model, self._candidates(weight), self._generator(None), threads)
            return replace(model, k=k)
        if self.candidates is not None:
            raise SoftcountError(
                "candidates are for n_neighbors='cv'. Set that, or leave them out."
            )
        return replace(model, k=_checked_k("n_neighbors", self.n_neighbors, weight))

    def _candidates(self, weight: float) -> list[int] | None:
        if self.candidates is None:
            return None
        given = islice(self.candidates, MOST_CANDIDATES + 1) if np.iterable(self.candidates) else ()
        candidates = [_checked_k("A candidate", k, weight) for k in given]
        if not 0 < len(candidates) <= MOST_CANDIDATES:
            raise SoftcountError(f"candidates must list 1 to {MOST_CANDIDATES} values of k.")
        return candidates

    @property
    def n_neighbors_(self) -> int:
        """k, as given or chosen."""
        return int(self._fitted.model.k)


def _checked_k(name: str, given: object, weight: float) -> int:
    k = checks.whole(name, given, 1)
    if k > weight * (1 + 1e-9):
        raise SoftcountError(
            f"{name} is {k:,}, but the data has only {counted(weight, 'row')}. Lower it."
        )
    return k
