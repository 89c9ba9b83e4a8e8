"""The rows that a density model keeps."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.families.kernel.bandwidths import ValueCounts
from softcount.families.kernel.smoothing import SmoothedDistribution
from softcount.tables.columns import Column
from softcount.threads import SERIAL, Threads, spans

CELLS_AT_ONCE = 1 << 19


class Distinct(NamedTuple):
    values: Floats  # in order of the first column, then the second…, with gaps last
    counts: Floats


class Extent(NamedTuple):
    """Per column."""

    least: Floats
    greatest: Floats
    has_gaps: Flags


def total(weights: Floats) -> float:
    """At no cost where they are one number, broadcast."""
    return float(weights.sum() if weights.strides[0] else weights[0] * len(weights))


@dataclass(frozen=True, eq=False)
class Points:
    """The rows as they came. A category's cells are its codes, from 1, and any gap is NaN."""

    columns: tuple[Column, ...]
    values: Floats
    weights: Floats
    extent: Extent

    @classmethod
    def of(
        cls, columns: Sequence[Column], cells: Floats, weights: Floats, threads: Threads = SERIAL
    ) -> Self:
        """Takes copies, as the user may go on to change the arrays."""
        values, width = np.empty(cells.shape), len(columns)

        def visit(span: slice) -> Floats:
            values[span] = cells[span]
            found = np.array([(own.min(), own.max(), 0) for own in values[span].T])
            for place in np.flatnonzero(np.isnan(found[:, 0])):
                own = values[span, place]
                found[place] = np.fmin.reduce(own), np.fmax.reduce(own), 1
            return found

        pieces = threads.map(visit, spans(len(cells), max(CELLS_AT_ONCE // width, 1)))
        least, greatest, gaps = np.array(list(pieces)).transpose(2, 0, 1)
        extent = Extent(np.fmin.reduce(least), np.fmax.reduce(greatest), gaps.any(axis=0))
        weights = weights.copy() if weights.strides[0] else weights  # all 1, and taking no memory
        return cls(tuple(columns), values, weights, extent)

    @cached_property
    def distinct(self) -> Distinct:
        """Each row that shows anything, once. Weights too small to be counts are scaled up."""
        keys = np.where(np.isnan(self.values), np.inf, self.values)
        order = np.lexsort(keys.T[::-1])
        order = order[keys[order].min(axis=1) < np.inf]
        starts = np.flatnonzero(np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1)))
        counts = np.add.reduceat(self.weights[order], starts)
        return Distinct(self.values[order[starts]], counts / min(counts.mean(), 1))

    @cached_property
    def tallies(self) -> list[ValueCounts]:
        return [ValueCounts.of(cells, self.distinct.counts) for cells in self.distinct.values.T]

    @cached_property
    def weight(self) -> float:
        """Of the rows that show anything."""
        has_void = self.extent.has_gaps.all()
        return total(self.weights[~np.isnan(self.values).all(axis=1)] if has_void else self.weights)

    @property
    def reals(self) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.kind == "real"]


def evenly(counts: Floats, most: int) -> tuple[Integers, Floats]:
    """All the rows, or at most `most` at even steps of weight; and the weight each stands for."""
    if len(counts) <= most:
        return np.arange(len(counts)), counts
    step = counts.sum() / most
    picked = np.searchsorted(np.cumsum(counts), (np.arange(most) + 0.5) * step)
    rows, times = np.unique(picked, return_counts=True)
    return rows, times * step


def patterns(rows: Floats) -> Iterator[tuple[Flags, Integers]]:
    """Each set of columns that some rows show, and those rows."""
    shown = ~np.isnan(rows)
    if len(order := np.lexsort(shown.T)):
        changes = np.flatnonzero((shown[order[1:]] != shown[order[:-1]]).any(axis=1))
        for members in np.split(order, changes + 1):
            yield shown[members[0]], members


class Donors(NamedTuple):
    """Which points speak for an empty cell in each of some rows."""

    points: Integers  # (rows, donors), or (1, donors) if the same for all; into the distinct rows
    shares: Floats  # (rows, donors)
    impossible: int = 0  # rows that no point reaches, which get the points' own shares


@dataclass(frozen=True, eq=False)
class Density(ABC):
    points: Points

    @abstractmethod
    def log_density(self, rows: Floats, threads: Threads) -> Floats:
        """Of what each row shows."""

    @abstractmethod
    def influence(self, some: Integers, scores: Floats, threads: Threads) -> Floats:
        """For these distinct rows, whose log densities are given, their own share in those."""

    @abstractmethod
    def donors(
        self, rows: Floats, place: int, threads: Threads
    ) -> Iterator[tuple[Integers, Donors]]:
        """Piece by piece, some of the rows and their donors, all of which show that column."""

    @abstractmethod
    def means(self, place: int) -> Floats:
        """Per distinct row, the mean of what it gives as a donor of a real column."""

    @abstractmethod
    def vary(self, place: int, cells: Floats, random: np.random.Generator) -> Floats:
        """A draw around each of the donors' cells."""

    @abstractmethod
    def spread(self, place: int, cells: Floats, shares: Floats) -> SmoothedDistribution | Floats:
        """The distribution around the donors' cells; for a category, the levels' chances."""

    @abstractmethod
    def sample(self, n: int, random: np.random.Generator, threads: Threads) -> Floats:
        """New rows."""

    def fill(
        self, rows: Floats, random: np.random.Generator | None, threads: Threads
    ) -> tuple[Floats, int]:
        """The rows with their gaps filled, and the most that any column found impossible.

        Draws go column by column, each given the earlier ones, and so make one joint draw.
        """
        result, most = rows.copy(), 0
        for place, column in enumerate(self.points.columns):
            if not len(gaps := np.flatnonzero(np.isnan(rows[:, place]))):
                continue
            is_mean, impossible = not random and column.kind == "real", 0
            cells = self.means(place) if is_mean else self.points.distinct.values[:, place]
            for some, found in self.donors((result if random else rows)[gaps], place, threads):
                given = np.broadcast_to(cells[found.points], found.shares.shape)
                if random:
                    ends = np.cumsum(found.shares, axis=1)
                    picked = (ends <= random.random((len(ends), 1)) * ends[:, -1:]).sum(axis=1)
                    filled = self.vary(place, given[np.arange(len(ends)), picked], random)
                elif is_mean:
                    filled = np.einsum("ij,ij->i", given, found.shares)
                else:
                    pairs = zip(given, found.shares, strict=True)
                    filled = np.array([np.argmax(self.spread(place, *p)) + 1 for p in pairs])  # type: ignore[arg-type]
                result[gaps[some], place] = filled
                impossible += found.impossible
            most = max(most, impossible)
        return result, most

    def own_fit(self, most: int, threads: Threads) -> tuple[float, float]:
        """The kept rows' log-likelihood and the effective number of parameters, from `most`."""
        values, counts = self.points.distinct
        some, weights = evenly(counts, most)
        scores = self.log_density(values[some], threads)
        influence = self.influence(some, scores, threads) @ (weights / counts[some])
        return float(scores @ weights * (self.points.weight / counts.sum())), float(influence)
