"""What a table must know of a column's kind: which cells it allows, and how to encode them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from softcount.arrays import Flags, Floats

if TYPE_CHECKING:
    from softcount.tables.columns import Label
    from softcount.tables.ranges import Ranges
    from softcount.tables.table import Table

LARGEST_COUNT = 2.0**53  # beyond this a float skips whole numbers
LARGEST_ANGLE = 4 * np.pi  # two turns, as the sum of two angles may reach


class Support(Enum):
    """The values that a kind of column can take.

    Attributes
    ----------
    REAL, POSITIVE, NON_NEGATIVE, COUNT
        Numbers, which a family receives as floats with NaN for an empty cell.
    UNIT_INTERVAL, CIRCLE
        Such numbers that lie above 0 and below 1, or that are angles in radians.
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
    UNIT_INTERVAL = "unit interval"
    CIRCLE = "circle"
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

    blank_level: ClassVar[str | None] = None  # what an empty cell says, if it is no gap
    is_ordered: ClassVar[bool] = False  # whether its levels have an order
    is_tabulated: ClassVar[bool] = True  # whether each level has a free probability
    is_undecided: ClassVar[bool] = False  # whether it only asks for a kind to be chosen
    keeps_range: ClassVar[bool] = False  # whether it takes any numbers, and stays in their range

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

    @property
    def stated_levels(self) -> tuple[Label, ...]:
        """All the levels in their order, if the arguments state them. No others are allowed."""
        return ()

    @property
    def ranges(self) -> Ranges | None:
        """The ranges of numbers that the levels stand for, if they do."""
        return None

    def settled(self, table: Table, name: str) -> Self:
        """Fill in any arguments that are learned from a column's first rows.

        Parameters
        ----------
        table : Table
            The rows, or a digest of them if they are streamed.
        name : str
            The column.

        Returns
        -------
        Kind
            The kind that the model keeps. One whose arguments are complete gives itself.
        """
        return self

    def having_levels(self, levels: Sequence[Label], name: str) -> Self:
        """Fill in any arguments that follow from the levels in a model's parameters.

        Parameters
        ----------
        levels : sequence
            The levels, as the parameters list them.
        name : str
            The column.

        Returns
        -------
        Kind
        """
        return self

    def alternatives(self, values: Floats) -> list[str]:
        """Name other kinds that would take the cells of a column that this one refuses.

        Parameters
        ----------
        values : ndarray of shape (rows, 1)
            The cells, with NaN for an empty one.

        Returns
        -------
        list of str
        """
        return []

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
            case Support.UNIT_INTERVAL:
                hint = ", so divide percentages by 100" if (values > 1).any() else ""
                rule = f"The kind {self.name!r} is for numbers above 0 and below 1{hint}"
                return (values <= 0) | (values >= 1), rule
            case Support.CIRCLE:
                rule = "An angle is in radians, and this looks like degrees: multiply by π / 180"
                return abs(values) > LARGEST_ANGLE, rule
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
