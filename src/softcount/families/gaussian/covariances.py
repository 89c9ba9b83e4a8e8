"""The types of covariance, by the names that `covariance=` takes."""

import re
from typing import NamedTuple

from softcount.errors import SoftcountError
from softcount.families.gaussian.constraints import Constraint, EigenConstraint
from softcount.families.gaussian.factors import FactorConstraint

FACTORS = re.compile(r"factor-[1-9]\d{0,5}", re.ASCII)


class Covariance(NamedTuple):
    is_joint: bool = False  # whether columns are correlated within a state
    is_tied: bool = False  # one for all states
    is_spherical: bool = False  # one variance for all columns
    constraint: Constraint | None = None

    @property
    def couples_columns(self) -> bool:
        """Whether a column's estimates depend on the other columns."""
        return self.is_joint or self.is_spherical or self.constraint is not None


COVARIANCES = {
    "full": Covariance(is_joint=True),
    "diag": Covariance(),
    "tied": Covariance(is_joint=True, is_tied=True),
    "spherical": Covariance(is_spherical=True),
    "tied-diag": Covariance(is_tied=True),
    "tied-spherical": Covariance(is_tied=True, is_spherical=True),
}
COVARIANCES |= {
    "EII": COVARIANCES["tied-spherical"],
    "VII": COVARIANCES["spherical"],
    "EEI": COVARIANCES["tied-diag"],
    "VVI": COVARIANCES["diag"],
    "EEE": COVARIANCES["tied"],
    "VVV": COVARIANCES["full"],
}
COVARIANCES |= {
    code: Covariance(is_joint=code[2] != "I", constraint=EigenConstraint(code))
    for code in ("VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV")
}


def is_covariance(name: object) -> bool:
    return isinstance(name, str) and (name in COVARIANCES or bool(FACTORS.fullmatch(name)))


def covariance_named(name: str) -> Covariance:
    if not is_covariance(name):
        raise SoftcountError(
            f"covariance must be one of {', '.join(map(repr, COVARIANCES))}, or 'factor-' and a "
            f"number of factors as in 'factor-3', not {name!r}."
        )
    if name in COVARIANCES:
        return COVARIANCES[name]
    return Covariance(is_joint=True, constraint=FactorConstraint(int(name.partition("-")[2])))
