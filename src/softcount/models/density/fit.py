"""Everything that a fitted density estimator knows."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from softcount.families.product import Product
from softcount.models.density.base import Density
from softcount.models.fit import Fit, Record
from softcount.tables.columns import Column
from softcount.threads import Threads

Model = TypeVar("Model", bound=Density)


@dataclass(frozen=True, eq=False)
class DensityFit(Generic[Model]):
    model: Model
    columns: tuple[Column, ...]
    named: bool
    library: str | None
    _own_fits: dict[int, tuple[float, float]] = field(default_factory=dict)

    def own_fit(self, most: int, threads: Threads) -> tuple[float, float]:
        """See `Density.own_fit`. It costs far more than fitting, so it waits until it is needed."""
        if (most := min(most, len(self.model.points.distinct.counts))) not in self._own_fits:
            self._own_fits[most] = self.model.training_score(most, threads)
        return self._own_fits[most]

    def outline(self, record: Record | None = None) -> Fit:
        """What every model has: its columns, and where they came from."""
        return Fit(Product(()), self.columns, self.named, self.library, None, record)
