"""`KernelDensity`: a smooth density with a kernel on each row."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, gathered_notices, listing, unknown
from softcount.estimators.density.base import DensityEstimator
from softcount.estimators.density.reading import place_of
from softcount.families.kernel.smoothing import SHAPES
from softcount.families.kernel.sums import CategoricalKernel
from softcount.formats.keywords import as_numbers
from softcount.learning import settings
from softcount.models.density import bandwidths
from softcount.models.density import grid as lattice
from softcount.models.density.kernel import KernelModel, LeaveOneOutModel
from softcount.models.density.points import Points
from softcount.tables.columns import LARGEST, Column, used
from softcount.tables.containers import by_label
from softcount.threads import Threads

if TYPE_CHECKING:
    from softcount.analysis.dataset import Dataset

GRID_SIZES = (1024, 128, 32)
MOST_GRID_POINTS = 1 << 24


class KernelDensity(DensityEstimator):
    """A kernel density over real and category columns, with weights, empty cells and bounds.

    Parameters
    ----------
    bandwidth : "scott", "silverman", "sheather-jones" or "cv"; or in the data's units a number,
        a list with one per real column, or a dict by column. It is the standard deviation of a
        Gaussian kernel, and the half-width of the others.
    kernel : "gaussian", "epanechnikov", "biweight", "triweight", "linear" or "tophat".
    bounds : (low, high) with None for no bound; or a list or dict of such pairs, by real column.
    candidates : the bandwidths that "cv" chooses among; None to search.
    columns : a dict of column to "real", "category" or "ignore", or one kind for all.
    random_state : the seed of `sample` and `impute`.
    n_jobs : threads; None for all cores.
    """

    _kind, _kinds = "KernelDensity", ("real", "category")

    def __init__(
        self,
        bandwidth: Any = "scott",
        *,
        kernel: str = "gaussian",
        bounds: Any = None,
        candidates: Any = None,
        columns: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.bounds = bounds
        self.candidates = candidates
        self.columns = columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _smooth(
        self, points: Points, columns: tuple[Column, ...], named: bool, threads: Threads
    ) -> KernelModel:
        kernel = settings.one_of("kernel", self.kernel, tuple(SHAPES))
        bounds = _pairs("bounds", self.bounds, points.reals, columns, named, (-np.inf, np.inf))
        rule = self.bandwidth if isinstance(self.bandwidth, str) else None
        if self.candidates is not None and rule != "cv":
            raise SoftcountError("candidates are for bandwidth='cv'. Set that, or leave them out.")
        if rule is None:
            given = _by_column("bandwidth", self.bandwidth, points.reals, columns, named, _is_one)
            if None in given:
                name = points.columns[points.reals[given.index(None)]].name
                raise SoftcountError(f"bandwidth needs a number for {name!r}, or to be a rule.")
            own = np.array([settings.number("bandwidth", width) for width in given])
            return KernelModel(points, kernel, own, bounds).checked()
        if rule not in (*bandwidths.RULES, "cv"):
            raise unknown("bandwidth rule", rule, [*bandwidths.RULES, "cv"])
        own = bandwidths.by_rule(points, "silverman" if rule == "cv" else rule, kernel, bounds)
        model = KernelModel(points, kernel, own, bounds).checked()
        if rule != "cv":
            return model
        candidates = self._candidates()
        if candidates is not None:
            replace(model, bandwidths=np.full(len(own), candidates.max())).checked()
        own = bandwidths.cross_validated(model, candidates, threads)
        return replace(model, bandwidths=own)

    def _candidates(self) -> Floats | None:
        if self.candidates is None:
            return None
        numbers = as_numbers(self.candidates, "candidates")
        if numbers.ndim != 1 or not len(numbers) or not (numbers > 0).all():
            raise SoftcountError("candidates must be a list of positive numbers.")
        return numbers

    @property
    def bandwidth_(self) -> Floats:
        """One for each real column, in its units."""
        return np.array(self._fitted.model.bandwidths)

    def grid(
        self, size: Any = None, *, columns: Any = None, limits: Any = None
    ) -> tuple[Floats, ...]:
        """The density of one to three real columns on an even grid, by binning and FFT.

        Returns each column's values and then the density, as in `x, y, density = model.grid()`,
        where density[i, j] belongs to x[i] and y[j]. Other columns are marginalised. `size` is the
        number of values, for all columns or for each, and `limits` has the form of `bounds`.

        With a Gaussian kernel the error is at most 3e-4 of one kernel's peak in one column,
        2e-3 in two and 5e-2 in three, and far less where the density is smooth.
        """
        fitted = self._fitted
        model, layout = fitted.model, (fitted.columns, fitted.named)
        places = model.points.reals
        if columns is not None:
            places = [
                place_of(key, *layout, "real")
                for key in ([columns] if _is_one(columns) else columns)
            ]
        if not 1 <= len(set(places)) == len(places) <= lattice.MOST_COLUMNS:
            reals = [model.points.columns[place].name for place in model.points.reals]
            raise SoftcountError(
                f"A grid has one to {lattice.MOST_COLUMNS} different real columns. Choose with "
                f"columns= among [{listing(reals)}]."
            )
        sizes = [
            GRID_SIZES[len(places) - 1] if own is None else settings.whole("size", own, 2)
            for own in _by_column("size", size, places, *layout, _is_one)
        ]
        if np.prod(sizes, dtype=float) > MOST_GRID_POINTS:
            raise SoftcountError(f"A grid has at most {MOST_GRID_POINTS:,} points. Lower the size.")
        usual = [lattice.default_limits(model, place) for place in places]
        ends = _pairs("limits", limits, places, *layout, usual)
        if not ((ends[:, 0] < ends[:, 1]) & np.isfinite(ends).all(axis=1)).all():
            raise SoftcountError("limits must be finite, with the lower below the upper.")
        lines = [np.linspace(a, b, own) for (a, b), own in zip(ends, sizes, strict=True)]
        with self._threads() as threads:
            return (*lines, lattice.on_grid(model, places, lines, threads))

    def _judges(self, data: "Dataset") -> tuple[Any, Callable[[int], Any]]:
        others = LeaveOneOutModel.of(self._fitted.model)
        with self._threads() as threads, gathered_notices():  # scoring gives them
            rows = self._cells(self._inputs(data.X).table, threads)
        return self._with(others), lambda row: self._with(others.without(rows[row]))

    def _with(self, model: KernelModel) -> Self:
        other = copy(self)
        other._state = replace(self._fitted, model=model)
        return other

    def _title(self) -> str:
        return f"Kernel density with the {self._fitted.model.kernel} kernel"

    def _parameters(self) -> list[tuple[str, str | None, float]]:
        model, found = self._fitted.model, list[tuple[str, str | None, float]]()
        for column, own in zip(model.points.columns, model.kernels, strict=True):
            if isinstance(own, CategoricalKernel):
                parts = {"blur": own.chance}
            else:
                parts = {"bandwidth": own.width, "low": own.low, "high": own.high}
            found += [(part, column.name, x) for part, x in parts.items() if np.isfinite(x)]
        return found

    def _facts(self) -> dict[str, Any]:
        chosen = {name: x for part, name, x in self._parameters() if part == "bandwidth"}
        return super()._facts() | {"kernel": self._fitted.model.kernel, "bandwidth": chosen}


def _is_one(value: Any) -> bool:
    return isinstance(value, str) or not np.iterable(value)


def _is_pair(value: Any) -> bool:
    return _is_one(value) or all(map(_is_one, value))


def _by_column(
    name: str,
    given: Any,
    places: list[int],
    columns: tuple[Column, ...],
    named: bool,
    is_single: Any,
) -> list[Any]:
    """A setting for each of these real columns: from one for all, a list, or a dict."""
    if isinstance(given := by_label(given), Mapping):
        found = {place_of(key, columns, named, "real"): value for key, value in given.items()}
        return [found.get(place) for place in places]
    listed = [given] * len(places) if is_single(given) else list(given)
    if len(listed) != len(places):
        names = [used(columns)[place].name for place in places]
        raise SoftcountError(f"A list for {name} needs one entry for each of {listing(names)}.")
    return listed


def _pairs(
    name: str, given: Any, places: list[int], columns: tuple[Column, ...], named: bool, usual: Any
) -> Floats:
    """(places, 2), with the usual value wherever there is None."""
    listed = _by_column(name, given, places, columns, named, _is_pair)
    ends = [as_numbers((None, None) if pair is None else pair, name) for pair in listed]
    if any(pair.shape != (2,) for pair in ends):
        raise SoftcountError(f"{name} must be (low, high), or a list or dict of such pairs.")
    table = np.array(ends).reshape(-1, 2)
    table = np.where(abs(table) > LARGEST, np.copysign(np.inf, table), table)
    return np.where(np.isnan(table), usual, table)
