"""What the densities and the outlier detector share: they keep their rows."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self, TypeVar

from sklearn.utils import Tags

from softcount.errors import SoftcountError, listing
from softcount.estimators.base import Estimator
from softcount.families.columns import extend
from softcount.models.density.columns import (
    announce_wild_values,
    dense_inputs,
    density_columns,
    points_of,
)
from softcount.models.density.points import Points
from softcount.models.density.rows_fit import RowsFit
from softcount.models.fit import Record
from softcount.tables.columns import Column, differing_columns, used
from softcount.tables.inputs import Inputs
from softcount.tables.resources import Resources
from softcount.types import Frame, LabelsLike, TableLike, WeightsLike

RowsFitType = TypeVar("RowsFitType", bound=RowsFit)


class RowKeeper(Estimator[RowsFitType], ABC):
    """A model that keeps its rows, and works out all else from them."""

    _fit_class: ClassVar[type[RowsFit]]
    _role: ClassVar[str] = "density_estimator"  # in scikit-learn
    _takes_sparse = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self._role
        return tags

    def _resources(self) -> Resources:
        return Resources(self.n_jobs)

    @property
    def _effect_of_wild_values(self) -> str:
        """What a notice says of such values, if under these arguments they call for one."""
        return ""

    @abstractmethod
    def _fit_to(
        self, points: Points, columns: tuple[Column, ...], named: bool, library: str | None
    ) -> RowsFitType:
        """Check the arguments, and make the fit of these rows."""

    def _learn(self, inputs: Inputs, columns: tuple[Column, ...], old: RowsFit | None) -> Self:
        library = old.library if old else inputs.table.library
        named = old.named if old else library is not None
        with self._resources().threads() as threads:
            points = points_of(inputs, used(columns), threads)
        if old:
            points = old.points + points
        self._store(self._fit_to(points, columns, named, library))
        if self._effect_of_wild_values:
            announce_wild_values(points, self._effect_of_wild_values)
        return self

    def fit(
        self, X: TableLike, y: LabelsLike | None = None, *, sample_weight: WeightsLike | None = None
    ) -> Self:
        """Keep the rows of a table, an array or a file, and learn from them.

        Parameters
        ----------
        X : table
            The rows, which may have empty cells. Whole numbers are real here.
        y : None
            It is ignored.
        sample_weight : array-like or str, optional
            Each row's frequency, or the name of their column in X.

        Returns
        -------
        self

        Examples
        --------
        >>> from softcount import KernelDensity
        >>> KernelDensity().fit({"rooms": [1, 2, 3], "n": [5, 9, 2]}, sample_weight="n").columns_
        {'rooms': 'real'}
        """
        inputs = dense_inputs(X, sample_weight).present()
        kinds, model_name = self._fit_class.kinds, self._fit_class.model_name
        return self._learn(inputs, density_columns(inputs, self.columns, kinds, model_name), None)

    def partial_fit(
        self, X: TableLike, y: LabelsLike | None = None, *, sample_weight: WeightsLike | None = None
    ) -> Self:
        """Add more rows, with any new levels. The result is that of one fit to all the rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> from softcount import KernelDensity
        >>> model = KernelDensity(0.5).fit({"x": [0.0, 1.0]}).partial_fit({"x": [5.0]})
        >>> round(model.query("x").mean, 6)
        2.0
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        old = self._fitted
        X = old.opened(X)
        inputs = old.read(X, sample_weight=old.weights_for(X, sample_weight))
        if not inputs.table.n_rows:
            return self
        return self._learn(inputs, extend(old.columns, inputs.table, None, 0.0, False), old)

    def merge(self, other: Self) -> Self:
        """Add the rows of another model, in place.

        Parameters
        ----------
        other : estimator
            A model of this class, with the same columns and kinds. It does not change.

        Returns
        -------
        self

        Examples
        --------
        >>> from softcount import KernelDensity
        >>> one, other = (KernelDensity(0.5).fit({"x": x}) for x in ([0.0, 1.0], [3.0, 4.0]))
        >>> round(one.merge(other).query("x").mean, 6)
        2.0
        """
        if not isinstance(other, type(self)):
            raise SoftcountError(f"A {self._fit_class.model_name} merges only with another.")
        fit, other_fit = self._fitted, other.__softcount_fit__()
        differing = differing_columns(fit.columns, other_fit.columns)
        if differing:
            raise SoftcountError(
                f"To merge, models need the same columns and kinds: see {listing(differing)}."
            )
        return self.partial_fit(other_fit.kept_rows(), sample_weight=other_fit.points.weights)

    # Results

    @property
    def _record(self) -> Record:
        return self._fitted.training_record(exact=True)

    @property
    def n_iter_(self) -> int:
        """It is 0, as nothing is iterated."""
        _ = self._fitted  # which raises before a fit
        return 0

    @property
    def converged_(self) -> bool:
        """It is true of any such fit."""
        _ = self._fitted
        return True

    def parameters(self) -> Frame:
        """List the smoothing, or the threshold, in a tidy table.

        Returns
        -------
        table
            Its columns are part, state, column, level and value.

        Examples
        --------
        >>> from softcount import KernelDensity
        >>> KernelDensity(0.5, bounds=(0, None)).fit({"x": [0.2, 1.5]}).parameters().rows()
        [('bandwidth', None, 'x', None, 0.5), ('low', None, 'x', None, 0.0)]
        """
        return self._fitted.frame(self._fitted.parameter_table().to_dict())
