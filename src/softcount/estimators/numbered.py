"""What a model that keeps a posterior can say about it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from softcount.arrays import Floats
from softcount.estimators.marginals import Marginals, key_of
from softcount.families.posterior import Marginal
from softcount.families.product import Product


class Numbered:
    """The table of parameters, with each row's place among all the parts laid end to end."""

    def __init__(self, model: Product, to_table: Callable[[Any], pl.DataFrame]) -> None:
        self.size, families = 0, []
        self.marginals: list[tuple[int, Marginal]] = []  # each with its part's first place
        certain = []
        for family in model.families:
            places = {}
            for part, values in family.parameters.items():
                places[part] = self.size + np.arange(float(values.size)).reshape(values.shape)
                found = family.posterior().marginals(part) if family.conjugate else []
                self.marginals += [(self.size, own) for own in found]
                certain.append(values.ravel() if found else np.full(values.size, np.nan))
                self.size += values.size
            families.append(replace(family, parameters=places))
        self.table = to_table(replace(model, families=tuple(families)))
        self.places = self.table["value"].to_numpy().astype(np.intp)
        self.values = np.concatenate(certain)

    def errors(self, interval: float) -> list[pl.Series]:
        """The posterior's standard deviations and central intervals."""
        found: Floats = np.array([0 * self.values, self.values, self.values])
        for first, marginal in self.marginals:
            places, tail = first + np.flatnonzero(marginal.where), (1 - interval) / 2
            own = _frozen(marginal, marginal.where)
            with np.errstate(all="ignore"):
                spread = np.nan_to_num(own.std(), nan=np.inf, posinf=np.inf)
                found[:, places] = spread, own.ppf(tail), own.isf(tail)
        names = "standard_error", "low", "high"
        pairs = zip(names, found[:, self.places], strict=True)
        return [pl.Series(name, own, nan_to_null=True) for name, own in pairs]

    def by_key(self, state_name: str | None) -> Marginals:
        """Without the parameters that are certain, or whose marginal is improper."""
        owners = np.full(self.size, -1)
        for at, (first, marginal) in enumerate(self.marginals):
            is_proper = marginal.where & np.isfinite(marginal.arguments["scale"])
            owners[first + np.flatnonzero(is_proper)] = at
        lines, places = self.table[:, :4].iter_rows(), {}
        for (part, state, column, level), at in zip(lines, self.places, strict=True):
            if owners[at] >= 0:
                state = f"{state_name}={state}" if state_name else state
                places[key_of(part, state, column, level)] = owners[at], at
        return Marginals(places, self._marginal)

    def _marginal(self, home: tuple[int, int]) -> Any:
        first, marginal = self.marginals[home[0]]
        return _frozen(marginal, np.unravel_index(home[1] - first, marginal.where.shape))


def _frozen(marginal: Marginal, chosen: Any) -> Any:
    from scipy import stats

    arguments = {
        name: np.broadcast_to(own, marginal.where.shape)[chosen]
        for name, own in marginal.arguments.items()
    }
    shapes = [arguments.pop(name) for name in ("a", "b", "df") if name in arguments]
    return getattr(stats, marginal.name)(*shapes, **arguments)
