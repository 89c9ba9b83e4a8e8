"""What `posterior()` gives: each parameter's marginal, under the same keys in every model."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from softcount.errors import unknown

CHANCES = ("probability", "word", "presence")
MOST_SHOWN = 40
NEEDS_BAYES = "This needs a model that was fitted with estimate='bayes'."


def key_of(part: str, state: Any, column: str | None, level: str | None) -> str:
    """For a line of the table of parameters."""
    if column is None:
        if part == "transition":
            return f"P(next={level} | {state})"
        return f"P({'first ' * (part == 'initial')}{state})"
    given = f" | {state}" if state else ""
    if part in CHANCES:
        return f"P({column}={level}{given})"
    if part == "covariance" and level == column:
        part, level = "variance", None
    return f"{part}({column}{'' if level is None else f', {level}'}{given})"


class Marginals(Mapping[str, Any]):
    """A read-only dict of frozen SciPy distributions. Each is made when it is asked for."""

    def __init__(self, places: Mapping[str, Any], make: Callable[[Any], Any]) -> None:
        self._places, self._make = places, make

    def __getitem__(self, key: str) -> Any:
        if key not in self._places:
            raise KeyError(str(unknown("uncertain parameter called", key, self._places)))
        return self._make(self._places[key])

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        shown = [
            f"{key!r}: {own.dist.name}(mean {own.mean():.4g}, sd {own.std():.4g})"
            for key, own in islice(self.items(), MOST_SHOWN)
        ]
        return "{" + ",\n ".join(shown + ["..."] * (len(self) > MOST_SHOWN)) + "}"
