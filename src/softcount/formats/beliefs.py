"""The prior that a saved posterior rests on, together with the statistics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from softcount.families.base import Family
from softcount.families.gaussian.base import Gaussian
from softcount.families.product import Product, Statistics
from softcount.families.user_priors import conjugate_of
from softcount.formats.document import PseudoRowsDocument
from softcount.formats.envelope import SIGNED, require

Model = TypeVar("Model", bound=Product)


def priors_out(model: Product) -> list[dict[str, Any]]:
    """For each family with a posterior, its pseudo-statistics."""
    return [
        {"column": name, "parts": {part: own.tolist() for part, own in _parts(family).items()}}
        for name, family in zip(_names(model), model.families, strict=True)
        if family.conjugate
    ]


def _names(model: Product) -> list[str | None]:
    """Each family goes by its last column, but the first: the states', or a network's tables."""
    return [None, *(family.columns[-1].name for family in model.families[1:])]


def _parts(family: Family) -> dict[str, Any]:
    assert family.prior
    freedom = {"freedom": family.extra_rows} if isinstance(family, Gaussian) else {}
    return {**family.prior.parts, **freedom}


def with_priors(model: Model, statistics: Statistics, given: Sequence[PseudoRowsDocument]) -> Model:
    families, names = list(model.families), _names(model)
    is_whole = given[0].column is None and all(own.column in names for own in given)
    require(is_whole, "The priors do not match the columns.")
    for own in given:
        place = names.index(own.column)
        families[place] = _with_prior(families[place], own)
    model = replace(model, families=tuple(families))
    with np.errstate(all="ignore"):
        model = model.predictive(statistics)
        require(np.isfinite(model.log_prior(statistics)), "A prior is not a distribution.")
    return model


def _with_prior(family: Family, given: PseudoRowsDocument) -> Family:
    conjugate: Any = conjugate_of(family)
    require(conjugate, "A family has a prior that it cannot take.")
    parts = {part: np.array(own, np.float64) for part, own in given.parts.items()}
    shapes = {part: family.unknown(part).shape for part in family.statistic_parts}
    if isinstance(family, Gaussian):
        blocks = family.width(family.parameter_parts[-1]) // conjugate.size_in(family) ** 2
        shapes["freedom"] = family.n_states, blocks
    require(shapes == {part: own.shape for part, own in parts.items()}, "A prior is misshapen.")
    is_sound = all((own >= 0).all() for part, own in parts.items() if part not in SIGNED)
    require(is_sound, "A prior is negative.")
    more: Any = {"extra_rows": parts.pop("freedom")} if "freedom" in parts else {}
    return replace(family, conjugate=conjugate, prior=family.statistics_type(parts), **more)
