"""The argument `prior` of a model with one state per row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from softcount.errors import SoftcountError, unknown
from softcount.families.base import Family
from softcount.families.categorical.dirichlet import (
    DirichletPosterior,
    concentrations,
    levels_named,
)
from softcount.families.posterior import as_list
from softcount.families.priors import PRIOR_TYPES
from softcount.families.roles import Roles
from softcount.families.user_priors import by_column, with_user_priors
from softcount.models.states.fit import StateFit
from softcount.models.states.model import StateModelType
from softcount.tables.columns import Column, Label
from softcount.tables.kinds import LABELS


def is_typed(prior: object) -> bool:
    """Tell whether this is one typed prior, a list of them, or a dict of either."""
    for given in prior.values() if isinstance(prior, Mapping) else [prior]:
        priors = as_list(given)
        if not priors or not all(isinstance(each, PRIOR_TYPES) for each in priors):
            return False
    return True


def require_estimate(estimate: object) -> None:
    """Refuse a prior under maximum likelihood."""
    if estimate == "ml":
        raise SoftcountError("A prior needs estimate='map' or 'bayes', not 'ml'.")


@dataclass(frozen=True)
class StatePriors:
    """The user's typed priors, divided between the columns and the states' own parameters."""

    of_columns: Mapping[str, Any]
    of_latent: Mapping[str, tuple[str, Any]]  # by parameter: the key that the user wrote, the prior

    @classmethod
    def of(cls, prior: object, estimate: object, blank: StateFit) -> Self:
        """Check the argument against the columns and the latent family of a blank fit."""
        if not is_typed(prior):
            raise SoftcountError(
                "prior must be a dict from column to a Dirichlet, Beta, Gamma, NormalInverseGamma "
                "or NormalInverseWishart; or one of those, for all the columns that it suits."
            )
        require_estimate(estimate)
        names, latent_keys = [column.name for column in blank.columns], _latent_keys(blank)
        of_columns, of_latent = {}, {}
        for key, given in by_column(blank.model.families, prior).items():
            if key in names:
                of_columns[key] = given
            elif key in latent_keys:
                of_latent[latent_keys[key]] = key, given
            else:
                raise unknown("column or table for a prior called", key, [*names, *latent_keys])
        return cls(of_columns, of_latent)

    def widened(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        """Give the columns the levels, and the spread, that a prior knows ahead of the rows."""
        regress, varying = Roles.of(columns).regress, set(self.of_columns)
        varying.update(predictor for name in self.of_columns for predictor in regress.get(name, ()))
        result = []
        for column in columns:
            if (column.is_categorical or column.is_text) and not (
                column.is_matrix or column.switch
            ):
                levels = levels_named(self.of_columns.get(column.name), column.levels)
                if levels:
                    column = column.with_levels(levels)
            elif column.name in varying:
                column = replace(column, constant=False)
            result.append(column)
        return tuple(result)

    def imposed_on(self, model: StateModelType, states: Sequence[Label]) -> StateModelType:
        """Hand the priors to the families of a model."""
        model = replace(model, families=with_user_priors(model.families, self.of_columns))
        if not self.of_latent:
            return model
        user_prior = self._concentrations(model.latent, states)
        return model.with_latent(replace(model.latent, user_prior=user_prior))

    def _concentrations(self, latent: Family, states: Sequence[Label]) -> dict[str, Any]:
        """Give the Dirichlet concentrations by statistic, with NaN where there is no prior."""
        simplexes = latent.simplexes()
        result = {statistic: latent.unknown(statistic) for statistic, _ in simplexes.values()}
        for part, (key, given) in self.of_latent.items():
            if not all(isinstance(each, DirichletPosterior.takes) for each in as_list(given)):
                raise SoftcountError(f"The prior of {key!r} must be a Dirichlet or a Beta.")
            statistic, sizes = simplexes[part]
            table = concentrations(given, Column(key, LABELS, states), len(sizes))
            result[statistic] = table.reshape(len(states), -1)
        return result


def _latent_keys(blank: StateFit) -> dict[str, str]:
    """Map the keys that can name a prior of the states to their parameters."""
    latent = blank.model.latent
    declared = [p for p in latent.declarations if p.name in latent.simplexes()]
    keys = {parameter.keyword: parameter.name for parameter in declared}
    if len(declared) == 1:  # the mixing weights also go by the name of the column of states
        keys[blank.state_name] = declared[0].name
    return keys
