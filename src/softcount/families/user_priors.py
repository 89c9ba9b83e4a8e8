"""Which posterior a family has, and how it gets its prior."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from softcount.arrays import Values
from softcount.errors import SoftcountError, listing
from softcount.families.base import Family, PriorRule
from softcount.families.categorical.dirichlet import DirichletPosterior
from softcount.families.gaussian.bayesian_regression import BayesianLinearRegression
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.gaussian.linear import LinearGaussianFamily
from softcount.families.gaussian.normal_posteriors import (
    NormalInverseGammaPosterior,
    NormalInverseWishartPosterior,
)
from softcount.families.poisson import GammaPosterior, Poisson
from softcount.families.posterior import Posterior, Priors
from softcount.families.presence import BetaPosterior, Presence
from softcount.families.priors import (
    Beta,
    Dirichlet,
    Gamma,
    NormalInverseGamma,
    NormalInverseWishart,
)
from softcount.families.statistics import Sums

TYPED = (Beta, Dirichlet, Gamma, NormalInverseGamma, NormalInverseWishart)
POSTERIORS: dict[type, type[Posterior[Any]]] = {
    Poisson: GammaPosterior,
    Presence: BetaPosterior,
    IndependentGaussian: NormalInverseGammaPosterior,
    JointGaussian: NormalInverseWishartPosterior,
    LinearGaussianFamily: BayesianLinearRegression,
}


def conjugate_of(family: Family) -> type[Posterior[Any]] | None:
    if any(column.has_knots for column in family.columns):
        return None
    found = (own for kind, own in POSTERIORS.items() if isinstance(family, kind))
    return next(found, DirichletPosterior if family.tables() else None)


def under(rule: PriorRule, family: Family) -> Family:
    """The family, marked to keep a posterior if the rule averages."""
    if not rule.averages or not family.parameter_parts:
        return family
    if conjugate := conjugate_of(family):
        return replace(family, conjugate=conjugate)
    names = listing(column.name for column in family.columns)
    raise SoftcountError(
        f"estimate='bayes' needs a conjugate prior, and there is none for "
        f"{f'the kind of {names}' if names else 'shares that depend on covariates'}. "
        "Use estimate='map'."
    )


def primed(family: Family, pooled: Sums, known: Sums | None, values: Values) -> Any:
    """After the weak prior and the scale: with the typed priors, and proper if it must be."""
    conjugate = (family.conjugate or family.stated) and conjugate_of(family)
    return conjugate.primed(family, pooled, known, values) if conjugate else family


def suited(family: Family, prior: Any) -> list[str]:
    """The family's columns that take priors of this type."""
    if not (conjugate := conjugate_of(family)):
        return []
    each = prior if isinstance(prior, list | tuple) else [prior]
    fits = all(isinstance(own, conjugate.takes) for own in each)
    return [column.name for column in conjugate.owners(family)] * fits


def with_stated(families: tuple[Family, ...], priors: Priors) -> tuple[Family, ...]:
    """The families, knowing their columns' typed priors."""
    result, left = list(families), dict(priors)
    for place, family in enumerate(families):
        if not (conjugate := conjugate_of(family)):
            continue
        names = {column.name: column.kind for column in conjugate.owners(family)}
        own = {name: left.pop(name) for name in priors if name in names}
        for name in (name for name in own if name not in suited(family, own[name])):
            raise SoftcountError(
                f"Column {name!r} is {names[name]!r}, and takes a "
                f"{' or '.join(kind.__name__ for kind in conjugate.takes)} here. Change its prior, "
                "or name its kind in columns=."
            )
        if own:
            result[place] = replace(family, stated=conjugate.stated(family, own))
    if left:
        raise SoftcountError(
            f"{listing(left)} takes no typed prior: it is ignored, only conditioned on, or of a "
            "kind that has none."
        )
    return tuple(result)


def by_column(families: Sequence[Family], prior: Any) -> dict[str, Any]:
    """A key may be a tuple of names or an array's position. A bare prior is for all it suits."""
    if isinstance(prior, Mapping):
        return {
            f"x{name}" if isinstance(name, int) and str(name) not in known else str(name): own
            for known in [{column.name for family in families for column in family.columns}]
            for key, own in prior.items()
            for name in (key if isinstance(key, tuple) else [key])
        }
    if not (names := [name for family in families for name in suited(family, prior)]):
        raise SoftcountError(
            f"The prior {prior!r} suits no column. Name the columns' kinds in columns=, or give "
            "a dict from column to prior."
        )
    return dict.fromkeys(names, prior)
