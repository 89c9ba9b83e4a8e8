"""What a table must know of a column's kind: which cells it allows, and how to encode them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

import numpy as np

from softcount.arrays import Flags, Floats

LARGEST_COUNT = 2.0**53  # beyond this a float skips whole numbers


class Support(Enum):
    """The values that a kind of column can take.

    Attributes
    ----------
    REAL, POSITIVE, NON_NEGATIVE, COUNT
        Numbers, which a family receives as floats with NaN for an empty cell.
    KNOTS
        Any numbers, of which the column keeps a summary in its levels.
    LEVELS
        Labels, which a family receives as codes from 1, with 0 for an empty cell.
    WORDS
        Texts, which a family receives as a sparse matrix of word counts.
    NOTHING
        The column is not read.

    Examples
    --------
    >>> Support.COUNT.is_numeric, Support.LEVELS.is_numeric
    (True, False)
    """

    REAL = "real"
    POSITIVE = "positive"
    NON_NEGATIVE = "non-negative"
    COUNT = "count"
    KNOTS = "knots"
    LEVELS = "levels"
    WORDS = "words"
    NOTHING = "nothing"

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are numbers."""
        return self not in (Support.LEVELS, Support.WORDS, Support.NOTHING)


@dataclass(frozen=True)
class ColumnKind(ABC):
    """The side of a kind that faces the table. Its fields are the kind's arguments."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What `columns=`, `--kind` and the model file call the kind."""

    @property
    @abstractmethod
    def support(self) -> Support:
        """The values that the cells can take."""

    @property
    def is_gaussian(self) -> bool:
        """Whether its columns can be jointly Gaussian, responses, or numbers in a regression."""
        return False

    def config(self) -> dict[str, Any]:
        """Give the arguments that the model file keeps.

        Returns
        -------
        dict
            Each field of the kind, by name.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def invalid_cells(self, values: Floats) -> tuple[Flags, str] | None:
        """Find the numbers that the kind does not allow. An empty cell is always allowed.

        Parameters
        ----------
        values : ndarray of shape (rows, columns)
            Finite numbers, with NaN for an empty cell.

        Returns
        -------
        tuple of (ndarray of bool, str), or None
            Where the cells are invalid, and the rule that they break. None allows any number.
        """
        match self.support:
            case Support.COUNT:
                invalid = (values < 0) | (values > np.floor(values)) | (values > LARGEST_COUNT)
                return invalid, "A count is a whole number, 0 to 9e15"
            case Support.POSITIVE:
                return values <= 0, f"The kind {self.name!r} is for numbers above 0"
            case Support.NON_NEGATIVE:
                return values < 0, f"The kind {self.name!r} is for numbers from 0 up"
        return None

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class BareKind(ColumnKind):
    """A kind that has no distribution: its cells are only encoded, or not read at all."""

    name: str = "ignore"
    support: Support = Support.NOTHING


IGNORED = BareKind()
LABELS = BareKind("labels", Support.LEVELS)
NUMBERS = BareKind("numbers", Support.REAL)
