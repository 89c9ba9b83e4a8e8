"""A model, a tracker or hypotheses in a pickle: its versioned document, beside its arguments.

Such a pickle finds its classes through their public names, so no later move can break it.
"""

import copy
import inspect
from dataclasses import is_dataclass
from importlib import import_module
from typing import Any, TypeVar

import softcount
from softcount.families.kinds import FamilyKind, KindLike, is_built_in, kind_named, kind_of
from softcount.formats.document import SCHEMAS, fit_document, from_document
from softcount.formats.document.schema import VERSION
from softcount.formats.model_file import require_known_version
from softcount.models.fit import Fit
from softcount.released_paths import CONVERSION
from softcount.tables.kinds import ColumnKind

Public = TypeVar("Public")
State = dict[str, Any]

MODELS = (*SCHEMAS, "Hypotheses")
MARK = "__softcount__"  # the key of a state's version, and of the name in one of our objects


def public_class(thing: object) -> type:
    """Find the class of ours that an object has, or that the user derived its class from."""
    ours = (base for base in type(thing).__mro__ if base.__module__.startswith("softcount."))
    return next(ours)


def model_name(thing: object) -> str:
    """Name an object as a document does."""
    return public_class(thing).__name__


# The protocols of `pickle` and `copy`


def reduced(thing: object) -> tuple[Any, ...]:
    """Serve as `__reduce__`. A user's subclass goes by its own reference."""
    ours = public_class(thing)
    reference = ours.__name__ if type(thing) is ours else type(thing)
    state = thing.__getstate__()
    if isinstance(state, dict) and MARK not in state:  # a subclass gives its attributes unpacked
        plain: Any = object.__new__(ours)
        vars(plain).update(state)
        state = plain.__getstate__()
    return softcount._new, (reference,), state


def unpack_for_subclass(subclass: type[Any]) -> None:
    """Let a user's own `__setstate__` receive the attributes unpacked, as it expects."""
    hook = subclass.__setstate__
    if hook.__module__.startswith("softcount."):
        return

    def restore(thing: object, state: object) -> None:
        if isinstance(state, dict):
            plain: Any = object.__new__(public_class(thing))
            plain.__setstate__(state)
            state = vars(plain)
        hook(thing, state)

    subclass.__setstate__ = restore


def shallow_copy(thing: Public) -> Public:
    """Serve as `__copy__`, which needs no document."""
    twin = object.__new__(type(thing))
    vars(twin).update(vars(thing))
    return twin


def deep_copy(thing: Public, memo: dict[int, Any]) -> Public:
    """Serve as `__deepcopy__`, which needs no document."""
    twin = memo[id(thing)] = object.__new__(type(thing))
    vars(twin).update(copy.deepcopy(vars(thing), memo))
    return twin


def versioned(state: State) -> State:
    """Mark a state with the version of its form."""
    return state | {MARK: VERSION}


def current(thing: object, state: State) -> State:
    """Bring a pickled state to the present form, without its mark."""
    if MARK not in state:
        upgraded: State = import_module(CONVERSION).upgraded(model_name(thing), state)
        return upgraded
    require_known_version(state[MARK], "This pickle")
    return {key: value for key, value in state.items() if key != MARK}


# Fits


def packed_fit(model: str, fit: Fit) -> State:
    """Make a fit's document, with a reference beside it for each kind that is the user's own."""
    kinds: dict[str, KindLike] = {}
    for column in fit.columns:
        if not is_built_in(column.kind):
            kind = column.kind
            kinds[column.name] = kind.family_class if isinstance(kind, FamilyKind) else kind
    return {"document": fit_document(model, fit), "kinds": kinds}


def unpacked_fit(packed: State) -> Fit:
    return from_document(packed["document"], packed["kinds"])


# Estimators


def packed_attributes(model: object) -> State:
    """Copy the attributes of an estimator or of hypotheses, with our objects by public names."""
    state = dict(vars(model))
    for name in state.keys() & _defaults(model).keys():
        state[name] = _by_name(state[name])
    return versioned(state)


def unpacked_attributes(model: object, state: State) -> State:
    """Undo `packed_attributes`. An argument that is newer than the pickle takes its default."""
    state = current(model, state)
    for name, default in _defaults(model).items():
        state[name] = _from_name(state.get(name, default))
    return state


def estimator_state(estimator: object) -> State:
    """Serve as an estimator's `__getstate__`."""
    state = packed_attributes(estimator)
    if "_state" in state:
        state["_state"] = packed_fit(model_name(estimator), state["_state"])
    return state


def restore_estimator(estimator: object, state: State) -> None:
    """Serve as an estimator's `__setstate__`."""
    if not isinstance(state.get("_state"), Fit):  # or else a subclass passes it on, unpacked
        state = unpacked_attributes(estimator, state)
        if "_state" in state:
            state["_state"] = unpacked_fit(state["_state"])
    vars(estimator).update(state)


def _defaults(model: object) -> dict[str, Any]:
    parameters = inspect.signature(public_class(model)).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


def _by_name(value: Any) -> Any:
    """Write each prior and built-in kind within an argument as a dict with its public name."""
    if type(value) in (list, tuple):
        return type(value)(map(_by_name, value))
    if type(value) is dict:
        return {key: _by_name(item) for key, item in value.items()}
    defining = value if isinstance(value, type) else type(value)
    if not defining.__module__.startswith("softcount."):
        return value
    if value is defining and issubclass(defining, ColumnKind):
        return {MARK: "kind class", "name": kind_of(defining).name}
    if isinstance(value, ColumnKind) and is_built_in(value):
        return {MARK: "kind", "name": value.name, "with": value.config()}
    if value is not defining and is_dataclass(value) and defining.__name__ in softcount.__all__:
        return {MARK: "prior", "name": defining.__name__, "with": dict(vars(value))}
    return value


def _from_name(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_from_name, value))
    if type(value) is not dict:
        return value
    match value.get(MARK):
        case "kind class":
            return type(kind_named(value["name"]))
        case "kind":
            return kind_named(value["name"], **value["with"])
        case "prior":
            return getattr(softcount, value["name"])(**value["with"])
    return {key: _from_name(item) for key, item in value.items()}
