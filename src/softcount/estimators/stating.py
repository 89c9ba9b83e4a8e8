"""The `prior` argument: typed priors by column or node, and for the states' own tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from softcount.errors import SoftcountError, unknown
from softcount.families.categorical.dirichlet import (
    DirichletPosterior,
    concentrations,
    levels_named,
)
from softcount.families.roles import Roles
from softcount.families.user_priors import TYPED, by_column, with_stated
from softcount.models.fit import StateFit
from softcount.models.hmm.chain import MarkovChain
from softcount.tables.columns import Column

State = TypeVar("State", bound=StateFit)

KEYWORDS = {"weight": "weights", "initial": "initial", "transition": "transitions"}


def is_typed(prior: Any) -> bool:
    """One typed prior, a list of them, or a dict of either."""
    for given in prior.values() if isinstance(prior, Mapping) else [prior]:
        each = given if isinstance(given, list | tuple) and given else [given]
        if not all(isinstance(own, TYPED) for own in each):
            return False
    return True


def require_estimate(estimate: Any) -> None:
    if estimate == "ml":
        raise SoftcountError("A prior needs estimate='map' or 'bayes', not 'ml'.")


def stated(
    layout_of: Callable[[tuple[Column, ...]], State],
    columns: tuple[Column, ...],
    prior: Any,
    estimate: Any,
) -> State:
    """The layout of these columns, with the typed priors and any levels that only they name."""
    layout = layout_of(columns)
    if prior is None:
        return layout
    if not is_typed(prior):
        raise SoftcountError(
            "prior must be a dict from column to a Dirichlet, Beta, Gamma, NormalInverseGamma or "
            "NormalInverseWishart; or one of those, for all the columns that it suits."
        )
    require_estimate(estimate)
    priors, names = by_column(layout.model.families, prior), [column.name for column in columns]
    first = layout.model.families[0]
    keys = {KEYWORDS[part]: part for part in first.tables()}
    keys |= {layout.state_name: "weight"} if "weights" in keys else {}
    for name in (name for name in priors if name not in names and name not in keys):
        raise unknown("column or table for a prior called", name, [*names, *keys])
    own = {keys[key]: (key, priors.pop(key)) for key in list(priors) if key not in names}
    regress = Roles.of(columns).regress
    varying = {*priors, *(predictor for name in priors for predictor in regress.get(name, ()))}
    layout = layout_of(tuple(_opened(c, priors.get(c.name), c.name in varying) for c in columns))
    first, *others = with_stated(layout.model.families, priors)
    first = replace(first, stated=_of_states(first, own, layout.states)) if own else first
    return replace(layout, model=replace(layout.model, families=(first, *others)))


def _opened(column: Column, prior: Any, may_vary: bool) -> Column:
    """A prior may know levels, and a spread, that the rows have yet to show."""
    if column.kind in ("category", "text") and not (column.is_matrix or column.switch):
        named = levels_named(prior, column.levels)
        return replace(column, levels=column.index.joined(named)) if named else column
    return replace(column, constant=False) if may_vary else column


def _of_states(
    family: Any, priors: Mapping[str, tuple[str, Any]], states: Sequence[Any]
) -> dict[str, Any]:
    result = {counts: family.unknown(counts) for counts, _ in family.tables().values()}
    for part, (key, given) in priors.items():
        each = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(own, DirichletPosterior.takes) for own in each):
            raise SoftcountError(f"The prior of {key!r} must be a Dirichlet or a Beta.")
        counts, sizes = family.tables()[part]
        table = concentrations(given, Column(key, "category", states), len(sizes))
        result[counts] = table.reshape(len(states), -1)
    if isinstance(family, MarkovChain):
        result["moves"] = np.where(family.open_moves, result["moves"], np.nan)
    return result
