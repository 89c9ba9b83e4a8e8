"""A nearest-neighbour density: the share of the rows in a ball, over the ball's volume.

A row is measured in the columns that it shows, among the kept rows that show them all.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.families.kernel.smoothing import SHAPES, SmoothedDistribution, SmoothingKernel
from softcount.models.density.points import Density, Donors, patterns
from softcount.threads import Threads, spans

TIE = 1 + 1e-9  # distances within this ratio are the same
NEIGHBORS_AT_ONCE = 1 << 18


class Balls(NamedTuple):
    """Around each of some rows."""

    rows: Integers
    radii: Floats  # (rows, sizes)
    masses: Floats  # the weight within each radius
    nearest: Integers  # (rows, as many as the largest ball needs), into the space's members
    distances: Floats


class Space:
    """The kept rows that show some columns, in the units that distances are taken in."""

    def __init__(self, model: "NeighborModel", shown: Flags, also: int | None = None) -> None:
        from scipy.spatial import KDTree

        values, counts = model.points.distinct
        needed = shown | (np.arange(len(shown)) == also)
        self.members = np.flatnonzero(~np.isnan(values[:, needed]).any(axis=1))
        self.counts, self.shown, self.width = counts[self.members], shown, int(shown.sum())
        self.origin, self.scales = model.origins[shown], model.scales[shown]
        self.tree = KDTree(self.place(values[self.members]))
        self.steps = model.steps[shown] / self.scales
        self.log_ball = self.width / 2 * math.log(math.pi) - math.lgamma(self.width / 2 + 1)
        # No ball is smaller than the cell that a recorded row stands for.
        self.least = math.exp((np.log(self.steps).sum() - self.log_ball) / self.width)

    def place(self, rows: Floats) -> Floats:
        return np.clip((rows[:, self.shown] - self.origin) / self.scales, -1e150, 1e150)

    def log_density(self, radii: Floats, masses: Floats, total: float | Floats) -> Floats:
        return np.asarray(np.log(masses / total) - self.log_ball - self.width * np.log(radii))

    def balls(
        self, places: Floats, sizes: Floats, threads: Threads, without: Integers | None = None
    ) -> Iterator[Balls]:
        """The least balls that hold each of the ascending `sizes` in weight, or else all of it."""
        waiting, count = np.arange(len(places)), int(sizes[-1] / self.counts.mean()) + 3

        def visit(rows: Integers) -> tuple[Balls, Integers]:
            distances, nearest = self.tree.query(places[rows], count)
            distances, nearest = (a.reshape(len(rows), count) for a in (distances, nearest))
            weights = self.counts[nearest]
            if without is not None:
                weights[nearest == without[rows, None]] = 0
            ends = np.cumsum(weights, axis=1)
            last = np.minimum([(ends * TIE < size).sum(axis=1) for size in sizes], count - 1).T
            radii = np.maximum(np.take_along_axis(distances, last, 1), self.least)
            inside = np.array([(distances <= own[:, None] * TIE).sum(axis=1) for own in radii.T]).T
            done = (inside[:, -1] < count) | (count == len(self.counts))
            found = rows, radii, np.take_along_axis(ends, inside - 1, 1), nearest, distances
            return Balls._make(part[done] for part in found), rows[~done]

        while len(waiting):
            count, unfinished = min(count, len(self.counts)), []
            size = min(max(NEIGHBORS_AT_ONCE // count, 1), 4096)
            for found, rest in threads.map(visit, [waiting[s] for s in spans(len(waiting), size)]):
                unfinished.append(rest)
                yield found
            waiting, count = np.concatenate(unfinished), 2 * count

    def measure(
        self, places: Floats, sizes: Floats, threads: Threads, without: Integers | None = None
    ) -> tuple[Floats, Floats]:
        """The radii and masses of `balls`, each (places, sizes)."""
        radii, masses = np.empty((2, len(places), len(sizes)))
        for found in self.balls(places, sizes, threads, without):
            radii[found.rows], masses[found.rows] = found.radii, found.masses
        return radii, masses


@dataclass(frozen=True, eq=False)
class NeighborModel(Density):
    k: int
    standardize: bool

    @cached_property
    def origins(self) -> Floats:
        return np.array([own.values[len(own.values) // 2] for own in self.points.tallies])

    @cached_property
    def scales(self) -> Floats:
        return np.array(
            [(self.standardize and own.deviation()) or 1.0 for own in self.points.tallies]
        )

    @cached_property
    def steps(self) -> Floats:
        return np.array([own.step() for own in self.points.tallies])

    @property
    def _sizes(self) -> Floats:
        return np.array([self.k], np.float64)

    def log_density(self, rows: Floats, threads: Threads) -> Floats:
        result = np.zeros(len(rows))
        for shown, some in patterns(rows):
            if not shown.any():
                continue
            if len((space := Space(self, shown)).members):
                radii, masses = space.measure(space.place(rows[some]), self._sizes, threads)
                scores = space.log_density(radii, masses, space.counts.sum())[:, 0]
                result[some] = scores - np.log(space.scales).sum()
                continue
            for alone in np.eye(len(shown), dtype=bool)[shown]:  # never seen together
                result[some] += self.log_density(np.where(alone, rows[some], np.nan), threads)
        return result

    def _own_balls(self, rows: Floats, threads: Threads) -> tuple[Floats, Floats]:
        """The radius and mass around each of some kept rows."""
        result = np.empty((2, len(rows), 1))
        for shown, some in patterns(rows):
            space = Space(self, shown)
            result[:, some] = space.measure(space.place(rows[some]), self._sizes, threads)
        return result[0, :, 0], result[1, :, 0]

    def influence(self, some: Integers, scores: Floats, threads: Threads) -> Floats:
        values, counts = self.points.distinct
        return counts[some] / self._own_balls(values[some], threads)[1]

    def donors(
        self, rows: Floats, place: int, threads: Threads
    ) -> Iterator[tuple[Integers, Donors]]:
        values, counts = self.points.distinct
        for shown, some in patterns(rows):
            if shown.any() and len((space := Space(self, shown, place)).members):
                for found in space.balls(space.place(rows[some]), self._sizes, threads):
                    weights = space.counts[found.nearest] * (found.distances <= found.radii * TIE)
                    yield (
                        some[found.rows],
                        Donors(space.members[found.nearest], weights / found.masses),
                    )
                continue
            able = np.flatnonzero(~np.isnan(values[:, place]))
            for span in spans(len(some), max(NEIGHBORS_AT_ONCE // len(able), 1)):
                shares = np.tile(counts[able] / counts[able].sum(), (len(some[span]), 1))
                yield some[span], Donors(able[None], shares)

    def means(self, place: int) -> Floats:
        return self.points.distinct.values[:, place]

    def vary(self, place: int, cells: Floats, random: np.random.Generator) -> Floats:
        return cells

    def spread(self, place: int, cells: Floats, shares: Floats) -> SmoothedDistribution:
        cell = SmoothingKernel(self.steps[place] / 2, SHAPES["tophat"])
        return SmoothedDistribution(cells[shares > 0], shares[None, shares > 0], [cell])

    def sample(self, n: int, random: np.random.Generator, threads: Threads) -> Floats:
        """Evenly from the ball around a kept row; its gaps are then drawn from its neighbours."""
        values, counts = self.points.distinct
        picked = random.choice(len(counts), n, p=counts / counts.sum())
        once, places = np.unique(picked, return_inverse=True)
        rows, radii = values[picked], self._own_balls(values[once], threads)[0][places]
        directions = random.normal(size=rows.shape) * (shown := ~np.isnan(rows))
        lengths = radii * random.random(n) ** (1 / shown.sum(axis=1))
        steps = directions * (lengths / np.linalg.norm(directions, axis=1))[:, None]
        return self.fill(rows + steps * self.scales, random, threads)[0]
