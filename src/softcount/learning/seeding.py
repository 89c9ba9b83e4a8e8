"""First guesses at the rows' states: k-means and its rougher relatives, on any mix of columns."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from softcount.arrays import Flags, Floats, Integers
from softcount.families.gaussian import rough_lines
from softcount.families.gaussian.regression import RegressionFamily
from softcount.learning.fewer_rows import count_distinct
from softcount.models.states import StateModel
from softcount.tables.encoding import Rows

MOST_COORDINATES = 64


class Seeder:
    """Rows as points, in an order that depends on neither their order nor their repeats."""

    def __init__(
        self,
        model: StateModel,
        rows: Rows,
        random: np.random.Generator,
        points: Floats | None = None,
    ) -> None:
        self.n_states = model.n_states
        points = points_of(model, rows, random) if points is None else points
        heights = points @ random.standard_normal(points.shape[1])
        self.order = np.argsort(heights, kind="stable")
        self.n_distinct = count_distinct(rows, self.n_states)
        self.points, self.weights = points[self.order], rows.weights[self.order]
        self.norms = (self.points**2).sum(axis=1)
        self.labels = np.full(len(rows), -1) if rows.labels is None else rows.labels[self.order]
        self.named = np.isin(np.arange(self.n_states), self.labels)
        self.regressions = [
            rough_lines.standardized(values[self.order], self.weights)[0]
            for family, values in zip(model.families, model.inputs(rows.values), strict=True)
            if isinstance(family, RegressionFamily)
        ]

    def states(self, randoms: Sequence[np.random.Generator], careful: Flags) -> Integers:
        """(guesses, rows). Careful guesses suit distinct clusters; rough ones explore."""
        by_lines = np.array([bool(self.regressions) and own.random() < 0.5 for own in randoms])
        states = np.empty((len(randoms), len(self.order)), np.intp)
        for at in np.flatnonzero(by_lines).tolist():
            states[at, self.order] = self._near_lines(randoms[at], careful[at])
        for care in True, False:
            if len(some := np.flatnonzero(~by_lines & (careful == care))):
                found = self._near_centres([randoms[at] for at in some.tolist()], care)
                states[some[:, None], self.order] = found
        return states

    def _offsets(self, centres: Floats) -> Floats:
        """(guesses, centres, rows): the squared distance, less the row's own squared length."""
        flat = centres.reshape(-1, centres.shape[2])
        result = (-2 * flat) @ self.points.T
        result += (flat**2).sum(axis=1, keepdims=True)
        return result.reshape(*centres.shape[:2], -1)

    def _draw(self, chances: Floats, uniforms: Floats) -> Integers:
        """For each line of chances, a row for each of that line's uniform numbers."""
        ends = np.where(chances.any(axis=1, keepdims=True), chances, self.weights).cumsum(axis=1)
        pairs = zip(ends, uniforms * ends[:, -1:], strict=True)
        return np.array([own.searchsorted(marks, "right") for own, marks in pairs])

    def _centres(self, randoms: Sequence[np.random.Generator], spread_out: bool) -> Floats:
        """A labelled row for each state that has any; then greedy k-means++, or just other rows."""
        uniforms = np.array(
            [own.random((self.n_states, 3 if spread_out else 1)) for own in randoms]
        )
        centres = np.empty((len(randoms), self.n_states, self.points.shape[1]))
        nearest, each = np.full((len(randoms), len(self.order)), np.inf), np.arange(len(randoms))
        for done, state in enumerate(np.argsort(~self.named, kind="stable")):
            chances = self.weights * (self.labels == (state if self.named[state] else -1))
            if done and not self.named[state]:
                chances = chances * (nearest if spread_out else nearest > 1e-9)
            drawn = self._draw(np.broadcast_to(chances, nearest.shape), uniforms[:, done])
            distances = (self._offsets(self.points[drawn]) + self.norms).clip(0, nearest[:, None])
            best = (distances @ self.weights).argmin(axis=1)
            centres[:, state], nearest = self.points[drawn[each, best]], distances[each, best]
        return centres

    def _near_centres(self, randoms: Sequence[np.random.Generator], careful: bool) -> Integers:
        centres, before = self._centres(randoms, spread_out=careful), None
        for steps_left in reversed(range(8 if careful else 1)):
            states = np.where(self.labels >= 0, self.labels, self._offsets(centres).argmin(axis=1))
            if not steps_left or (before is not None and np.array_equal(before, states)):
                break
            members = (states[:, None] == np.arange(self.n_states)[:, None]) * self.weights
            before, sizes = states, members.sum(axis=2, keepdims=True)
            np.divide(members @ self.points, sizes, out=centres, where=sizes > 0)
        return states

    def _near_lines(self, random: np.random.Generator, careful: bool) -> Integers:
        """Lines through a few rows each, which may cross as no clusters do. A careful guess
        draws each line's rows from those far from the lines so far, and then refits.
        """

        def misses(weights: Floats) -> Floats:
            return np.asarray(
                sum(rough_lines.residuals(own, weights) ** 2 for own in self.regressions)
            )

        size = max(points.shape[1] for points in self.regressions) - 1
        distances = np.full((self.n_states, len(self.weights)), np.inf)
        for state in range(self.n_states):
            chances = self.weights * (self.labels == state)
            if not chances.any():
                chances = self.weights * (distances.min(axis=0) if careful and state else 1)
            few = np.bincount(
                self._draw(chances[None], random.random((1, size)))[0], minlength=len(chances)
            )
            distances[state] = misses(few.astype(float))
        for _ in range(4 * careful):
            nearest = np.where(self.labels >= 0, self.labels, distances.argmin(axis=0))
            for state in np.unique(nearest):
                distances[state] = misses(self.weights * (nearest == state))
        return np.where(self.labels >= 0, self.labels, distances.argmin(axis=0))


def points_of(model: StateModel, rows: Rows, random: np.random.Generator) -> Floats:
    """Every family's coordinates side by side; their leading principal components if many."""
    pairs = zip(model.families[1:], model.inputs(rows.values)[1:], strict=True)
    pieces = [family.coordinates(values, rows.weights) for family, values in pairs]
    if sum(piece.shape[1] for piece in pieces) <= MOST_COORDINATES:
        return np.hstack([piece.toarray() if sparse.issparse(piece) else piece for piece in pieces])
    points = sparse.hstack([sparse.csr_array(piece) for piece in pieces], format="csr")
    centre = rows.weights @ points / rows.weights.sum()
    axes = random.standard_normal((points.shape[1], min(2 * model.n_states + 4, MOST_COORDINATES)))
    for _ in range(4):  # subspace iteration
        pulled = (points @ axes - centre @ axes) * rows.weights[:, None]
        axes = np.linalg.qr(points.T @ pulled - np.outer(centre, pulled.sum(axis=0))).Q
    return np.asarray(points @ axes - centre @ axes)
