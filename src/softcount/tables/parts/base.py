"""What can be done with parts, wherever they live."""

import copy
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

from softcount.errors import Notices, gathered_notices

Part = TypeVar("Part", covariant=True)
Result = TypeVar("Result")
Add = Callable[[Any, Any], Any]


class Parts(ABC, Generic[Part]):
    """At least one part. What is passed in may be sent to workers, with all that it refers to."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[Part]:
        """Yield the parts one after another, in this process."""

    @abstractmethod
    def map(self, change: Callable[..., Result], *each: Iterable[Any]) -> "Parts[Result]":
        """Apply change(part, *its items of `each`), at every visit anew unless `kept`."""

    @abstractmethod
    def total(self, visit: Callable[[Part], Result], add: Add = operator.add) -> Result:
        """Sum the visits, in an order that depends only on the number of parts."""

    def gather(self, visit: Callable[[Part], Result]) -> list[Result]:
        """List the visits, in the order of the parts."""
        return self.total(lambda part: [visit(part)])

    def only(self, wanted: Sequence[Any]) -> Self:
        """Keep the parts that are wanted, or the first if none is."""
        return self

    def kept(self) -> "Parts[Part]":
        """Work the parts out once, and store them where they live."""
        return self

    def release(self) -> None:
        """Free the store that these parts come from."""
        return


class Whole(Parts[Part]):
    """A table in memory is its own one part."""

    def __init__(self, part: Part) -> None:
        self.part = part

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Part]:
        yield self.part

    def map(self, change: Callable[..., Result], *each: Iterable[Any]) -> "Whole[Result]":
        return Whole(change(self.part, *(next(iter(items)) for items in each)))

    def total(self, visit: Callable[[Part], Result], add: Add = operator.add) -> Result:
        return visit(self.part)


class Recipe(NamedTuple):
    """The changes that make a part of what is stored, each with its arguments."""

    steps: tuple[tuple[Any, ...], ...] = ()

    def __call__(self, value: Any) -> Any:
        for change, *arguments in self.steps:
            value = change(value, *arguments)
        return value


class StoredParts(Parts[Part]):
    """Parts that lie elsewhere, each known here by a handle."""

    def __init__(self, handles: Sequence[Any]) -> None:
        self.handles = list(handles)
        self.recipes = [Recipe()] * len(handles)
        self.told: set[str] = set()  # the kinds of notice given so far

    def __len__(self) -> int:
        return len(self.handles)

    def map(self, change: Callable[..., Result], *each: Iterable[Any]) -> "StoredParts[Result]":
        result = cast("StoredParts[Result]", copy.copy(self))
        result.recipes = [
            Recipe((*recipe.steps, (change, *arguments)))
            for recipe, *arguments in zip(self.recipes, *each, strict=True)
        ]
        return result

    def only(self, wanted: Sequence[Any]) -> Self:
        wanted = wanted if any(wanted) else [True]
        result = copy.copy(self)
        result.handles = list(compress(self.handles, wanted))
        result.recipes = list(compress(self.recipes, wanted))
        return result

    @abstractmethod
    def kept(self) -> "StoredParts[Part]": ...

    @abstractmethod
    def regrouped(
        self, cut: Callable[[Part], Mapping[int, Any]], join: Callable[[list[Any]], Result]
    ) -> "StoredParts[Result]":
        """Cut each part into pieces by key, and join each key's, in ascending order of keys."""


def with_notices(work: Callable[..., Result], *arguments: Any) -> tuple[Result, Notices]:
    """Do the work, and give its result with the notices that were held back meanwhile."""
    with gathered_notices() as notices:
        return work(*arguments), notices


def in_turn(
    work: Callable[[Any], Result], parts: Iterable[Any], told: set[str]
) -> Iterator[Result]:
    """Yield work(part) for each part. Notices wait until the end; those `told` are left out."""
    notices = Notices()
    n_parts = 0
    for part in parts:
        result, of_part = with_notices(work, part)
        notices += of_part
        n_parts += 1
        yield result
        del result  # before the next is made
    notices.tell(n_parts, told)
