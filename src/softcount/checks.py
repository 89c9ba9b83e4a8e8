"""Checks of the arguments that users give. Each returns the value in its plain type."""

import math
import numbers
from typing import Any

import numpy as np

from softcount.errors import SoftcountError
from softcount.threads import Threads


def whole(name: str, value: object, least: int, most: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= most
    ):
        limits = f"{least} or more" if most == math.inf else f"from {least} to {most:,}"
        raise SoftcountError(f"{name} must be a whole number, {limits}, not {value!r}.")
    return int(value)


def number(name: str, value: object, least: float = -math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not (math.isfinite(value) and least <= float(value))
    ):
        limits = f", {least} or more" if least > -math.inf else ""
        raise SoftcountError(f"{name} must be a finite number{limits}, not {value!r}.")
    return float(value)


def interval(value: object) -> float:
    probability = number("interval", value)
    if not 0 < probability < 1:
        raise SoftcountError(f"interval is a probability between 0 and 1, as 0.95, not {value}.")
    return probability


def one_of(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise SoftcountError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
        )
    return value


def is_list(value: object) -> bool:
    """Tell whether an argument gives several things. A text is one."""
    return np.iterable(value) and not isinstance(value, str)


def listed(value: Any) -> list[Any]:
    """List what an argument gives, which may be one thing or several."""
    return list(value) if is_list(value) else [value]


def generator(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(whole("random_state", random_state, 0))


def threads(n_jobs: object) -> Threads:
    if n_jobs is None:
        return Threads(None)
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise SoftcountError(
            f"n_jobs must be a number of threads, or -1 or None for all, not {n_jobs!r}."
        )
    return Threads(int(n_jobs))
