"""The names that the members of `Family` had in release 0.1, which users' families still use."""

from abc import ABCMeta
from operator import attrgetter
from typing import Any

METHODS = {
    "maximize": "m_step",
    "safer_steps": "damped_steps",
    "tables": "simplexes",
    "windfall": "degenerate_log_likelihood",
}
FIELDS = {"held": "fixed", "shortfall": "jensen_gap", "stated": "user_prior"}


class WithFormerNames(ABCMeta):
    """Lets a subclass call, override and pass the members of its root under their former names."""

    def __init__(cls, name: str, bases: tuple[type, ...], members: Any, **options: Any) -> None:
        super().__init__(name, bases, members, **options)
        roots = [base for base in cls.__mro__[1:] if isinstance(base, WithFormerNames)]
        if not roots:
            cls._add_former_names()
            return
        for former, present in METHODS.items():
            # The nearest class that gives the method under either name decides.
            owner = next(base for base in cls.__mro__ if {former, present} & vars(base).keys())
            if owner is not roots[-1] and present not in vars(owner):
                setattr(cls, present, vars(owner)[former])
        if "tables" in members:  # which was all that a family needed for a Dirichlet posterior
            from softcount.families.categorical.dirichlet import DirichletPosterior

            cls.conjugate = DirichletPosterior

    def _add_former_names(cls) -> None:
        for former, present in METHODS.items():
            setattr(cls, former, getattr(cls, present))
        for former, present in FIELDS.items():
            setattr(cls, former, property(attrgetter(present)))

    def __call__(cls, *arguments: Any, **fields: Any) -> Any:
        for former in FIELDS.keys() & fields.keys():
            fields[FIELDS[former]] = fields.pop(former)
        return super().__call__(*arguments, **fields)
