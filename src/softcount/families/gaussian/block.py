"""The kinds whose columns share one Gaussian, so that they can be correlated within a state."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, cast

from softcount.errors import SoftcountError
from softcount.families.base import Family
from softcount.families.gaussian.covariances import covariance_named
from softcount.families.gaussian.factors import FactorConstraint
from softcount.families.gaussian.heavy_tails import IndependentStudent, JointStudent
from softcount.families.gaussian.independent import IndependentGaussian
from softcount.families.gaussian.joint import JointGaussian
from softcount.families.kinds import Kind
from softcount.families.parameters import Parameter
from softcount.tables.columns import Column

MOST_JOINT = 4000  # columns in a fit, each of whose steps takes time by their cube


class BlockKind(Kind):
    """A kind that is Gaussian, on some scale or but for its tails."""

    block = "gaussian"
    has_heavy_tails: ClassVar[bool] = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The declarations of all the parameters that a column of this kind may have."""
        return *super().parameters, *FactorConstraint.declarations

    def group(self, column: Column, covariance: str) -> Hashable:
        """Kinds stay apart unless the covariance joins them. A constant can join none but ties."""
        form = covariance_named(covariance)
        if column.constant and (form.is_joint or form.constraint):
            return "constant"
        is_apart = self.has_heavy_tails and not form.is_joint
        return type(self) if is_apart or not form.couples_columns else None

    def families_of(
        self, columns: tuple[Column, ...], n_states: int, covariance: str
    ) -> list[Family]:
        """Real columns share heavy tails. A logarithm does not, as it would then have no mean."""
        if not any(map(_has_heavy_tails, columns)):
            return [self.family(columns, n_states, covariance)]
        heavy = tuple(c for c in columns if c.is_gaussian or _has_heavy_tails(c))
        rest = tuple(column for column in columns if column not in heavy)
        return [self.family(part, n_states, covariance) for part in (heavy, rest) if part]

    def family(self, columns: tuple[Column, ...], n_states: int, covariance: str) -> Family:
        """Make the joint or the independent distribution of a group of columns."""
        if self.group(columns[0], covariance) == "constant":
            return IndependentGaussian(columns, n_states)
        form, is_heavy = covariance_named(covariance), any(map(_has_heavy_tails, columns))
        ties: dict[str, Any] = {"is_tied": form.is_tied, "constraint": form.constraint}
        if not form.is_joint:
            independent = IndependentStudent if is_heavy else IndependentGaussian
            return independent(columns, n_states, is_spherical=form.is_spherical, **ties)
        return (JointStudent if is_heavy else JointGaussian)(columns, n_states, **ties)


def is_in_block(column: Column) -> bool:
    """Tell whether the model's type of covariance applies to a column."""
    return isinstance(column.kind, BlockKind) and column.is_plain


def require_few_joint(columns: Sequence[Column], covariance: str) -> None:
    n_joint = sum(map(is_in_block, columns)) if covariance_named(covariance).is_joint else 0
    if n_joint > MOST_JOINT:
        raise SoftcountError(
            f"The covariance {covariance!r} would relate {n_joint:,} columns, and the limit is "
            f"{MOST_JOINT:,}. Use covariance='diag', or fewer columns."
        )


def is_untransformed(column: Column) -> bool:
    """Tell whether the block's means and covariances are in the column's own units."""
    return is_in_block(column) and not cast(Kind, column.kind).wrappers


def _has_heavy_tails(column: Column) -> bool:
    return isinstance(column.kind, BlockKind) and column.kind.has_heavy_tails
