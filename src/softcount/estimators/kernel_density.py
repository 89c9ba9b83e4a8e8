"""`KernelDensity`: a smooth density with a kernel on each row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from softcount import checks
from softcount.analysis.protocols import Traits
from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing, unknown
from softcount.estimators.row_keeper import RowKeeper
from softcount.families.kernel.smoothing import SHAPES
from softcount.formats.parameters.keywords import as_numbers
from softcount.models.density.bandwidths import RULES, by_rule, cross_validated
from softcount.models.density.fit import KernelDensityFit
from softcount.models.density.grid import MOST_COLUMNS
from softcount.models.density.kernel import KernelModel
from softcount.models.density.points import Points
from softcount.tables.columns import LARGEST, Column, used
from softcount.tables.containers import by_label
from softcount.tables.findings import column_for
from softcount.threads import Threads
from softcount.types import ColumnKeys, KindsLike, RandomState

BandwidthRule: TypeAlias = Literal["scott", "silverman", "sheather-jones", "cv"]
KernelName: TypeAlias = Literal[
    "gaussian", "epanechnikov", "biweight", "triweight", "linear", "tophat"
]
Ends: TypeAlias = tuple[float | None, float | None]
Bounds: TypeAlias = Ends | Sequence[Ends | None] | Mapping[Any, Ends]

GRID_SIZES = (1024, 128, 32)  # by default, along each of one, two and three columns
MOST_GRID_POINTS = 1 << 24


class KernelDensity(RowKeeper[KernelDensityFit]):
    """A kernel density over real and category columns, with weights, empty cells and bounds.

    The density is a weighted mean of one kernel for each row, and that kernel is a product over
    the columns. Scores are exact sums, so they hold in the far tails.

    Parameters
    ----------
    bandwidth : {"scott", "silverman", "sheather-jones", "cv"}, float, list or dict
        A rule, by default Scott's; or in the data's units one number, a list with one for each
        real column, or a dict by column. It is the standard deviation of a Gaussian kernel, and
        the half-width of the others.
    kernel : {"gaussian", "epanechnikov", "biweight", "triweight", "linear", "tophat"}
        The shape, by default Gaussian.
    bounds : (low, high), or a list or dict of such pairs by real column, optional
        Where kernels are reflected. None leaves an end open.
    candidates : array-like, optional
        The bandwidths that "cv" chooses among. By default it searches.
    columns : str or dict, optional
        "real", "category" or "ignore", for all columns or by column.
    random_state : int, Generator or None, default 0
        The default seed of `sample` and `impute`.
    n_jobs : int, optional
        The number of threads, by default one for each core. It never changes the result.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (real columns,)
        Each real column's bandwidth, in its units.
    log_likelihood_ : float
        That of the training rows. Its first use costs as much as scoring them all.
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
    >>> from softcount import KernelDensity
    >>> model = KernelDensity(1.0).fit({"x": [-1.0, 1.0]})
    >>> np.exp(model.score_samples({"x": [0.0, 3.0]})).round(3).tolist()
    [0.242, 0.027]
    """

    _fit_class = KernelDensityFit

    def __init__(
        self,
        bandwidth: BandwidthRule | ArrayLike | Mapping[Any, float] = "scott",
        *,
        kernel: KernelName = "gaussian",
        bounds: Bounds | None = None,
        candidates: ArrayLike | None = None,
        columns: KindsLike | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.bounds = bounds
        self.candidates = candidates
        self.columns = columns
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __softcount_traits__(self) -> Traits:
        return Traits(default_criterion="cv")

    @property
    def _effect_of_wild_values(self) -> str:
        return "They do not set the bandwidth." if isinstance(self.bandwidth, str) else ""

    def _fit_to(
        self, points: Points, columns: tuple[Column, ...], named: bool, library: str | None
    ) -> KernelDensityFit:
        with self._resources().threads() as threads:
            model = self._smooth(points, columns, named, threads)
        return KernelDensityFit(model, columns, named, library)

    def _smooth(
        self, points: Points, columns: tuple[Column, ...], named: bool, threads: Threads
    ) -> KernelModel:
        kernel = checks.one_of("kernel", self.kernel, tuple(SHAPES))
        reals = RealColumns(columns, named, points.reals)
        bounds = reals.pairs("bounds", self.bounds, (-np.inf, np.inf))
        rule = self.bandwidth if isinstance(self.bandwidth, str) else None
        if self.candidates is not None and rule != "cv":
            raise SoftcountError("candidates are for bandwidth='cv'. Set that, or leave them out.")
        if rule is None:
            return KernelModel(points, kernel, self._given_bandwidths(reals), bounds).checked()
        if rule not in (*RULES, "cv"):
            raise unknown("bandwidth rule", rule, [*RULES, "cv"])
        bandwidths = by_rule(points, "silverman" if rule == "cv" else rule, kernel, bounds)
        model = KernelModel(points, kernel, bandwidths, bounds).checked()
        if rule != "cv":
            return model
        return replace(model, bandwidths=cross_validated(model, self._candidates(model), threads))

    def _given_bandwidths(self, reals: "RealColumns") -> Floats:
        given = reals.settings("bandwidth", self.bandwidth, _is_one)
        if None in given:
            name = reals.names[given.index(None)]
            raise SoftcountError(f"bandwidth needs a number for {name!r}, or to be a rule.")
        return np.array([checks.number("bandwidth", bandwidth) for bandwidth in given])

    def _candidates(self, model: KernelModel) -> Floats | None:
        if self.candidates is None:
            return None
        candidates = as_numbers(self.candidates, "candidates")
        if candidates.ndim != 1 or not len(candidates) or not (candidates > 0).all():
            raise SoftcountError("candidates must be a list of positive numbers.")
        widest = np.full(len(model.bandwidths), candidates.max())
        replace(model, bandwidths=widest).checked()  # against the bounds
        return candidates

    @property
    def bandwidth_(self) -> Floats:
        """Each real column's bandwidth, in its units."""
        return np.array(self._fitted.model.bandwidths)

    def grid(
        self,
        size: int | Iterable[int] | Mapping[Any, int] | None = None,
        *,
        columns: ColumnKeys | None = None,
        limits: Bounds | None = None,
    ) -> tuple[Floats, ...]:
        """Compute the density of one to three real columns on an even grid, by binning and FFT.

        With a Gaussian kernel the error is at most 3e-4 of one kernel's peak in one column,
        2e-3 in two and 5e-2 in three, and far less where the density is smooth.

        Parameters
        ----------
        size : int, list or dict, optional
            The number of values, for all columns or for each. By default it is 1,024 for one
            column, 128 for two and 32 for three.
        columns : str or list, optional
            The real columns to show, by default all. Other columns are marginalised.
        limits : (low, high), or a list or dict of such pairs, optional
            The grid's ends. By default they are the bounds, or lie a little beyond the data.

        Returns
        -------
        tuple of ndarray
            Each column's values and then the density, as in `x, y, density = model.grid()`, where
            density[i, j] belongs to x[i] and y[j].

        Examples
        --------
        >>> from softcount import KernelDensity
        >>> x, density = KernelDensity(1.0).fit({"x": [-1.0, 1.0]}).grid(3, limits=(-3, 3))
        >>> x.tolist(), density.round(3).tolist()
        ([-3.0, 0.0, 3.0], [0.027, 0.242, 0.027])
        """
        fit = self._fitted
        every = RealColumns(fit.columns, fit.named, fit.model.points.reals)
        chosen = every if columns is None else every.chosen(columns)
        n_columns = len(chosen.places)
        if not 1 <= n_columns <= MOST_COLUMNS or len(set(chosen.places)) < n_columns:
            raise SoftcountError(
                f"A grid has one to {MOST_COLUMNS} different real columns. Choose with columns= "
                f"among [{listing(every.names)}]."
            )
        sizes = [
            GRID_SIZES[n_columns - 1] if given is None else checks.whole("size", given, 2)
            for given in chosen.settings("size", size, _is_one)
        ]
        if np.prod(sizes, dtype=float) > MOST_GRID_POINTS:
            raise SoftcountError(f"A grid has at most {MOST_GRID_POINTS:,} points. Lower the size.")
        ends = chosen.pairs("limits", limits, list(map(fit.default_limits, chosen.places)))
        if not ((ends[:, 0] < ends[:, 1]) & np.isfinite(ends).all(axis=1)).all():
            raise SoftcountError("limits must be finite, with the lower below the upper.")
        axes = [np.linspace(low, high, n) for (low, high), n in zip(ends, sizes, strict=True)]
        return (*axes, fit.on_grid(chosen.places, axes))


@dataclass(frozen=True)
class RealColumns:
    """Some of a density's real columns, for which an argument gives one setting each."""

    columns: tuple[Column, ...]  # all of the model's
    named: bool
    places: list[int]  # among those in use

    @property
    def names(self) -> list[str]:
        return [used(self.columns)[place].name for place in self.places]

    def chosen(self, keys: object) -> "RealColumns":
        """Keep the columns with these names or positions, or with this one."""
        return replace(self, places=list(map(self._place_of, checks.listed(keys))))

    def _place_of(self, key: object) -> int:
        name, columns = column_for(key, self.columns, self.named), used(self.columns)
        place = [column.name for column in columns].index(name)
        if not columns[place].is_numeric:
            kind = columns[place].kind.name
            raise SoftcountError(f"This needs a real column, and {name!r} is a {kind}.")
        return place

    def settings(self, argument: str, given: Any, is_single: Callable[[Any], bool]) -> list[Any]:
        """Read one setting for all, a list, or a dict, in which a column left out gets None."""
        given = by_label(given)
        if isinstance(given, Mapping):
            by_place = {self._place_of(key): setting for key, setting in given.items()}
            return [by_place.get(place) for place in self.places]
        settings = [given] * len(self.places) if is_single(given) else list(given)
        if len(settings) != len(self.places):
            raise SoftcountError(
                f"A list for {argument} needs one entry for each of {listing(self.names)}."
            )
        return settings

    def pairs(self, argument: str, given: Any, default: ArrayLike) -> Floats:
        """Read (low, high) for each column, with the default wherever there is None."""
        settings = self.settings(argument, given, _is_pair)
        pairs = [as_numbers((None, None) if pair is None else pair, argument) for pair in settings]
        if any(pair.shape != (2,) for pair in pairs):
            raise SoftcountError(
                f"{argument} must be (low, high), or a list or dict of such pairs."
            )
        ends = np.array(pairs).reshape(-1, 2)
        ends = np.where(abs(ends) > LARGEST, np.copysign(np.inf, ends), ends)
        return np.where(np.isnan(ends), default, ends)


def _is_one(value: object) -> bool:
    return not checks.is_list(value)


def _is_pair(value: Any) -> bool:
    return _is_one(value) or all(map(_is_one, value))
