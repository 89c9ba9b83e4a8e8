"""Settings as JSON, and back."""

import datetime
import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from decimal import Decimal
from fractions import Fraction
from typing import Any

import narwhals as nw
import numpy as np

from softcount.arrays import Floats
from softcount.errors import SoftcountError, listing
from softcount.families.base import Family
from softcount.families.kinds import is_registered, kind_named, kind_of, registered_kinds
from softcount.families.priors import PRIOR_TYPES
from softcount.formats.document import distributions
from softcount.models.hypotheses import is_distribution
from softcount.tables.columns import unboxed
from softcount.tables.containers import is_pandas, polars_frame, to_polars
from softcount.tables.kinds import ColumnKind


class UnregisteredKind(SoftcountError):
    """A document is sound, as far as is known, but names a kind that this program lacks."""


def with_nulls(values: Floats) -> Floats:
    """Mark an array in which a file has null for each number that is not finite."""
    return np.ma.masked_invalid(values, copy=False)


def to_json(value: Any) -> Any:
    """Write a setting. What JSON cannot say, such as a generator or infinity, becomes null."""
    value = value.tolist() if isinstance(value, np.ndarray) else unboxed(value)
    if isinstance(value, float | Fraction | Decimal):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, PRIOR_TYPES):
        return {"prior": type(value).__name__, "with": to_json(asdict(value))}
    if isinstance(value, ColumnKind | type):
        return _kind_out(value)
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_pandas(value) and value.ndim == 2:
        return {"table": to_json(value.to_dict("list")), "index": to_json(value.index)}
    if nw.dependencies.is_into_dataframe(value):
        return {"table": to_json(to_polars(value).to_dict(as_series=False))}
    if isinstance(value, Mapping) or is_pandas(value):
        return {"items": [[to_json(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, Collection):
        return [to_json(item) for item in value]
    if is_distribution(value):
        name, arguments = distributions.described(value)
        return {"distribution": name, "with": _as_items(arguments)}
    return None


def arguments_to_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Write the arguments of a kind or of a distribution, where null cannot stand for infinity."""
    return {name: _argument_out(value) for name, value in arguments.items()}


def _argument_out(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else unboxed(value)
    if isinstance(value, list | tuple):
        return [_argument_out(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        return {"infinity": 1 if value > 0 else -1}
    return to_json(value)


def _as_items(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"items": [list(item) for item in arguments_to_json(arguments).items()]}


def keeps_arguments(kind: ColumnKind) -> bool:
    """Tell whether a registered kind comes back from a document as it is."""
    return kind_in(kind.name, arguments_to_json(kind.config()), "columns") == kind


def _kind_out(given: ColumnKind | type) -> Any:
    if isinstance(given, type) and not issubclass(given, ColumnKind | Family):
        return None
    kind = kind_of(given)
    if not is_registered(kind):
        return None
    if kind == kind_named(kind.name):
        return kind.name
    return {"kind": kind.name, "with": _as_items(kind.config())}


def from_json(value: Any) -> Any:
    """Read a setting that `to_json` wrote. Lists stay lists, except as keys."""
    match value:
        case {"items": list(items)}:
            return {_frozen(from_json(key)): from_json(item) for key, item in items}
        case {"table": {"items": list()} as columns, "index": list(index)}:
            with suppress(ImportError):  # only a new fit needs it, and that would refuse the dict
                import pandas

                return pandas.DataFrame(from_json(columns), from_json(index))
        case {"table": {"items": list()} as columns}:
            return polars_frame(from_json(columns))
        case {"prior": str(name), "with": dict(arguments)}:
            classes = {prior.__name__: prior for prior in PRIOR_TYPES}
            if name not in classes:
                raise SoftcountError(f"The prior {name!r} is unknown.")
            return classes[name](**from_json(arguments))
        case {"kind": str(name), "with": {"items": list(items)}}:
            return kind_in(name, dict(items), "settings")
        case {"distribution": str(name), "with": dict(arguments)}:
            return distributions.frozen(name, from_json(arguments))
        case {"infinity": 1 | -1 as sign}:
            return sign * math.inf
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"datetime": str(text)}:
            return datetime.datetime.fromisoformat(text)
        case {"seconds": float(seconds)} if abs(seconds) < 1e13:
            return datetime.timedelta(seconds=seconds)
        case list():
            return [from_json(item) for item in value]
    return value


def kind_in(name: str, arguments: Mapping[str, Any], place: str) -> ColumnKind:
    """Find the kind that a document names at this place, with its arguments."""
    if name not in registered_kinds():
        raise UnregisteredKind(
            f"At {place!r}: the kind {name!r} is not one of {listing(registered_kinds(), 20)}. If "
            f"it is a family of your own, call softcount.families.register(YourFamily, {name!r}) "
            "before loading the file."
        )
    return kind_named(name, **{key: _frozen(from_json(value)) for key, value in arguments.items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
