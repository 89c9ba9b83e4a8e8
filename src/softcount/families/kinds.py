"""Kinds of column, which choose a family for their columns, and the register of them."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, TypeVar

from softcount.arrays import Floats
from softcount.errors import SoftcountError, unknown
from softcount.families.base import Family
from softcount.families.parameters import Parameter
from softcount.families.roles import Design
from softcount.families.suggestions import kinds_that_fit
from softcount.tables.columns import Column
from softcount.tables.kinds import IGNORED, ColumnKind, Support

KindLike: TypeAlias = str | ColumnKind | type[ColumnKind] | type[Family]
Registered = TypeVar("Registered", bound=ColumnKind | type[ColumnKind] | type[Family])


@dataclass(frozen=True)
class Kind(ColumnKind):
    """A kind of column: the cells that it allows, and the family that models them.

    A family that takes no arguments needs no kind of its own, since `register` makes one. Write
    one to take arguments, as the fields of a frozen dataclass, or to check cells in
    `invalid_cells`. The family finds the arguments in `self.columns[0].kind`.

    Attributes
    ----------
    name : str
        What `columns=`, `--kind` and the model file call it.
    support : Support
        The values that its cells can take.
    families : tuple of type
        The `Family` classes that it uses. The first is the default.

    Examples
    --------
    >>> from softcount.kinds import Count
    >>> Count().name, Count().parameters[0].name
    ('count', 'rate')
    """

    families: ClassVar[tuple[type[Family], ...]]
    block: ClassVar[str | None] = None  # kinds that name the same one can share a family
    wrappers: ClassVar[tuple[Any, ...]] = ()  # what goes around its family, from the inside out

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The declarations of all the parameters that a column of this kind may have."""
        declared = (parameter for family in self.families for parameter in family.declarations)
        return tuple(dict.fromkeys(declared))

    def alternatives(self, values: Floats) -> list[str]:
        return kinds_that_fit(self, values, filter(is_built_in, _KINDS.values()))

    @property
    def regression_parameters(self) -> tuple[Parameter, ...]:
        """The declarations of the parameters that a response of this kind has."""
        linear = [f for f in self.families if any(p.axis.has_terms for p in f.declarations)]
        return tuple(parameter for family in linear for parameter in family.declarations)

    def group(self, column: Column, covariance: str) -> Hashable:
        """Tell columns of this kind apart, where one family cannot hold them all.

        Parameters
        ----------
        column : Column
            A column of this kind.
        covariance : str
            The model's covariance type.

        Returns
        -------
        hashable
            A key. Columns with equal keys share a family, as by default all do.
        """
        return None

    def family(self, columns: tuple[Column, ...], n_states: int, covariance: str) -> Family:
        """Make the family of a group of columns, with no parameters yet.

        Parameters
        ----------
        columns : tuple of Column
            Columns of this kind, all in one group.
        n_states : int
            The number of states.
        covariance : str
            The model's covariance type.

        Returns
        -------
        Family
        """
        return self.families[0](columns, n_states)

    def families_of(
        self, columns: tuple[Column, ...], n_states: int, covariance: str
    ) -> list[Family]:
        """Make the families of a group of columns. By default one `family` holds them all.

        Parameters
        ----------
        columns : tuple of Column
            The columns of one group.
        n_states : int
            The number of states.
        covariance : str
            The model's covariance type.

        Returns
        -------
        list of Family
        """
        return [self.family(columns, n_states, covariance)]

    def regression(self, column: Column, design: Design, n_states: int, covariance: str) -> Family:
        """Make the family of a response in `regress`. By default a kind cannot be one.

        Parameters
        ----------
        column : Column
            The response, which is of this kind.
        design : Design
            Its predictors. The family gives this as its `design`, and its rows then hold the
            predictors' terms and last the response.
        n_states : int
            The number of states.
        covariance : str
            The model's covariance type.

        Returns
        -------
        Family
        """
        able = [name for name, kind in _KINDS.items() if has_regression(kind)]
        raise SoftcountError(
            f"The response {column.name!r} is of the kind {self.name!r}, which has no regression. "
            f"These kinds have one: {', '.join(map(repr, able))}."
        )


def has_regression(kind: ColumnKind) -> bool:
    """Tell whether a column of this kind can be a response."""
    return isinstance(kind, Kind) and type(kind).regression is not Kind.regression


@dataclass(frozen=True)
class FamilyKind(Kind):
    """The kind of a column whose family the user gave as a class."""

    family_class: type[Family]

    @property
    def name(self) -> str:
        for name, kind in _KINDS.items():
            if isinstance(kind, FamilyKind) and kind.family_class is self.family_class:
                return name
        return self.family_class.__name__

    @property
    def support(self) -> Support:
        declared: object = self.family_class.support  # in release 0.1 the name was free for any use
        return declared if isinstance(declared, Support) else Support.REAL

    @property
    def families(self) -> tuple[type[Family], ...]:  # type: ignore[override]
        return (self.family_class,)

    def config(self) -> dict[str, Any]:
        return {}


_KINDS: dict[str, ColumnKind] = {IGNORED.name: IGNORED}


def register(kind: Registered, name: str | None = None) -> Registered:
    """Make a family or a kind known by name, so that its models can be saved and loaded.

    A model file holds the name and never any code, so a program registers the family before it
    opens the file. Registering a name again replaces it, unless the kind is built in.

    Parameters
    ----------
    kind : type or Kind
        A subclass of `Family` or of `Kind`, or a kind with its default arguments.
    name : str, optional
        The name for a family, by default that of its class. A kind has a name of its own.

    Returns
    -------
    type or Kind
        The argument itself, so that `register` can decorate a class.

    Examples
    --------
    >>> import numpy as np
    >>> from softcount import Mixture
    >>> from softcount.families import Domain, Family, Parameter, Sums, Support, register
    >>> class Exponential(Family):
    ...     support = Support.NON_NEGATIVE
    ...     declarations = (Parameter("scale", Domain.POSITIVE),)
    ...     statistic_parts = ("count", "total")
    ...
    ...     def add_log_probability(self, block, out):
    ...         scale = self.parameters["scale"]
    ...         out -= np.log(scale) @ ~np.isnan(block).T + (1 / scale) @ np.nan_to_num(block).T
    ...
    ...     def statistics(self, block, weights):
    ...         count, total = weights @ ~np.isnan(block), weights @ np.nan_to_num(block)
    ...         return Sums({"count": count, "total": total})
    ...
    ...     def estimate(self, statistics):
    ...         return {"scale": statistics["total"] / statistics["count"]}
    ...
    ...     def expected_log_probability(self, statistics):
    ...         scale = self.parameters["scale"]
    ...         return -(statistics["count"] * np.log(scale) + statistics["total"] / scale).sum()
    >>> register(Exponential, "waiting-time").__name__
    'Exponential'
    >>> Mixture(1, columns="waiting-time").fit({"wait": [0.5, 1.5, 4.0]}).columns_
    {'wait': 'waiting-time'}
    """
    if isinstance(kind, str):
        raise SoftcountError(f"register takes a Family or a Kind, and then any name, not {kind!r}.")
    instance = kind_of(kind)
    if name is None:
        name = instance.name
    elif not isinstance(name, str) or not name.strip():
        raise SoftcountError(f"The name of a kind must be some text, not {name!r}.")
    elif name != instance.name and not isinstance(instance, FamilyKind):
        raise SoftcountError(f"This kind has the name {instance.name!r}, so give no other.")
    if name in _KINDS and is_built_in(_KINDS[name]) and type(instance) is not type(_KINDS[name]):
        raise SoftcountError(f"The kind {name!r} is built in. Choose another name.")
    _KINDS[name] = instance
    return kind


def is_built_in(kind: ColumnKind) -> bool:
    return type(kind).__module__.startswith("softcount.") and not isinstance(kind, FamilyKind)


def registered_kinds() -> dict[str, ColumnKind]:
    """Give the kinds by name, with their default arguments. The built-in ones come first."""
    return dict(_KINDS)


def is_registered(kind: ColumnKind) -> bool:
    """Tell whether the kind's name and arguments bring it back, as a model file needs."""
    known = _KINDS.get(kind.name)
    return known == kind if isinstance(kind, FamilyKind) else type(known) is type(kind)


def kind_named(name: str, /, **config: Any) -> ColumnKind:
    """Give the registered kind of this name, with these arguments."""
    if name not in _KINDS:
        raise unknown("column kind", name, _KINDS)
    strange = config.keys() - _KINDS[name].config().keys()
    if strange:
        raise SoftcountError(f"The kind {name!r} takes no argument {min(strange)!r}.")
    return replace(_KINDS[name], **config) if config else _KINDS[name]


def kind_of(given: KindLike) -> ColumnKind:
    """Find the kind that a user means by a name, a kind, its class or a family's class."""
    if isinstance(given, ColumnKind):
        return given
    if isinstance(given, str):
        return kind_named(given)
    if not isinstance(given, type):
        raise unknown("column kind", given, _KINDS)
    if issubclass(given, ColumnKind):
        return given()
    if issubclass(given, Family):
        return FamilyKind(given)
    namesake = given.__name__.lower()  # as the prior Gamma has
    hint = f" Did you mean {namesake!r}?" if namesake in _KINDS else ""
    raise SoftcountError(
        f"A kind must be a name, a Kind or a Family class, not {given.__name__}.{hint}"
    )


def continued(given: KindLike, old: ColumnKind) -> ColumnKind:
    """Take an earlier model's kind, if it only fills in arguments that the given one leaves out."""
    kind = kind_of(given)
    if kind.is_undecided:
        return old
    if type(kind) is not type(old) or not kind.config():
        return kind
    earlier = old.config()
    agrees = all(value is None or value == earlier[key] for key, value in kind.config().items())
    return old if agrees else kind


def parameters_of(kind: ColumnKind) -> tuple[Parameter, ...]:
    """Give the declarations of all the parameters that a column of this kind may have."""
    return kind.parameters if isinstance(kind, Kind) else ()


def regression_parameters(kind: ColumnKind) -> set[Parameter]:
    """Give the declarations of the parameters that a response of this kind has."""
    return set(kind.regression_parameters) if isinstance(kind, Kind) else set()


def kind_with(parts: Collection[str]) -> ColumnKind | None:
    """Find the kind that parameters of these names imply, where the user has named none.

    One that has exactly these wins over one that has more, and then the first registered.
    """
    wanted, matches = set(parts), []
    for kind in _KINDS.values():
        if isinstance(kind, Kind) and kind.parameters:
            if any(set(family.parameter_parts) == wanted for family in kind.families):
                return kind
            if wanted <= {parameter.name for parameter in kind.parameters}:
                matches.append(kind)
    return matches[0] if matches else None
