"""Labels and settings as JSON, and back."""

import datetime
import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import narwhals as nw
import numpy as np

from softcount.errors import SoftcountError
from softcount.families.user_priors import TYPED
from softcount.tables.columns import unboxed
from softcount.tables.containers import is_pandas, polars_frame, to_polars


def plain(value: Any) -> Any:
    """What JSON cannot say, such as a generator or infinity, becomes null."""
    value = value.tolist() if isinstance(value, np.ndarray) else unboxed(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, TYPED):
        return {"prior": type(value).__name__, "with": plain(asdict(value))}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        return {"seconds": value.total_seconds()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if is_pandas(value) and value.ndim == 2:
        return {"table": plain(value.to_dict("list")), "index": plain(value.index)}
    if nw.dependencies.is_into_dataframe(value):
        return {"table": plain(to_polars(value).to_dict(as_series=False))}
    if isinstance(value, Mapping) or is_pandas(value):
        return {"items": [[plain(key), plain(item)] for key, item in value.items()]}
    return [plain(item) for item in value] if isinstance(value, Collection) else None


def restored(value: Any) -> Any:
    """The setting that `plain` wrote. Lists stay lists, except as keys."""
    match value:
        case {"items": list(items)}:
            pairs = ((restored(key), restored(item)) for key, item in items)
            return {tuple(key) if isinstance(key, list) else key: item for key, item in pairs}
        case {"table": {"items": list()} as columns, "index": list(index)}:
            with suppress(ImportError):  # only a new fit needs it, and that would refuse the dict
                import pandas

                return pandas.DataFrame(restored(columns), restored(index))
        case {"table": {"items": list()} as columns}:
            return polars_frame(restored(columns))
        case {"prior": str(name), "with": dict(given)}:
            kinds = {kind.__name__: kind for kind in TYPED}
            if name not in kinds:
                raise SoftcountError(f"The prior {name!r} is unknown.")
            return kinds[name](**restored(given))
        case {"date": str(text)}:
            return datetime.date.fromisoformat(text)
        case {"datetime": str(text)}:
            return datetime.datetime.fromisoformat(text)
        case {"seconds": float(seconds)} if abs(seconds) < 1e13:
            return datetime.timedelta(seconds=seconds)
        case list():
            return [restored(item) for item in value]
    return value
