"""First guesses at the rows' states: k-means++ and its rougher relatives, on any columns."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, ratio
from softcount.families.gaussian import least_squares
from softcount.models.base import Model
from softcount.models.source import Guess
from softcount.tables.encoding import Rows
from softcount.tables.subsampling import count_distinct

MOST_COORDINATES = 64
LLOYD_STEPS = 8
REFITS = 4  # of regressions to the rows nearest to them
OUT_OF_FOCUS = 0.01  # the weight of all other coordinates together, which only breaks ties
SPLIT_STEPS = 2


class KMeansInitializer:
    """Guesses states from the rows as points, whatever the rows' order and their repeats."""

    def __init__(
        self, model: Model, rows: Rows, random: np.random.Generator, points: Floats | None = None
    ) -> None:
        self.n_states = model.n_states
        points = points_of(model, rows, random) if points is None else points
        heights = points @ random.standard_normal(points.shape[1])
        self.order = np.argsort(heights, kind="stable")
        self.n_distinct = count_distinct(rows, self.n_states)
        self.points, self.weights = points[self.order], rows.weights[self.order]
        self.squares = self.points**2
        self.turns = random.permutation(points.shape[1])
        self.labels = np.full(len(rows), -1) if rows.labels is None else rows.labels[self.order]
        self.is_labelled = np.isin(np.arange(self.n_states), self.labels)  # by state
        self.regressions = [
            least_squares.standardized(family.linearized(values[self.order]), self.weights)[0]
            for family, values in model.emission_inputs(rows.values)
            if family.design
        ]

    def states(self, guesses: Sequence[Guess]) -> Integers:
        """Guess states as (guesses, rows)."""
        states = np.empty((len(guesses), len(self.order)), np.intp)
        by_k_means: dict[bool, list[int]] = defaultdict(list)
        for place, guess in enumerate(guesses):
            if guess.origin is not None:
                states[place, self.order] = self._moved(guess, guess.origin[:, self.order])
            elif self.regressions and guess.random.random() < 0.5:
                states[place, self.order] = self._k_regressions(guess.random, guess.careful)
            else:
                by_k_means[guess.careful].append(place)
        for careful, places in by_k_means.items():
            found = self._k_means([guesses[place] for place in places], careful)
            states[np.array(places)[:, None], self.order] = found
        return states

    def _metric(self, guess: Guess) -> Floats:
        """Give the weight of each coordinate in squared distances."""
        size = len(self.turns)
        if guess.focus is None or not size:
            return np.ones(size)
        metric = np.full(size, OUT_OF_FOCUS / size)
        metric[self.turns[guess.focus % size]] = 1
        return metric

    def _relative_distances(self, centres: Floats, metrics: Floats) -> Floats:
        """Compute |point - centre|² - |point|² in each guess's metric: (guesses, centres, rows)."""
        shape = centres.shape[0] * centres.shape[1], centres.shape[2]
        weighted = (centres * metrics[:, None]).reshape(shape)
        result = (-2 * weighted) @ self.points.T
        result += (weighted * centres.reshape(shape)).sum(axis=1, keepdims=True)
        return result.reshape(*centres.shape[:2], -1)

    def _draw_rows(self, weights: Floats, uniforms: Floats) -> Integers:
        """Draw a row for each of the (guesses, draws) uniforms, by the (guesses, rows) weights."""
        ends = np.where(weights.any(axis=1, keepdims=True), weights, self.weights).cumsum(axis=1)
        pairs = zip(ends, uniforms * ends[:, -1:], strict=True)
        return np.array([cumulative.searchsorted(marks, "right") for cumulative, marks in pairs])

    def _first_centres(
        self, randoms: Sequence[np.random.Generator], metrics: Floats, careful: bool
    ) -> Floats:
        """Take a labelled row for each state with any; then greedy k-means++, or any other rows."""
        n_candidates = 3 if careful else 1
        uniforms = np.array([random.random((self.n_states, n_candidates)) for random in randoms])
        centres = np.empty((len(randoms), self.n_states, self.points.shape[1]))
        nearest = np.full((len(randoms), len(self.order)), np.inf)  # squared distance to a centre
        guesses, norms = np.arange(len(randoms)), (metrics @ self.squares.T)[:, None]
        for done, state in enumerate(np.argsort(~self.is_labelled, kind="stable")):
            weights = self.weights * (self.labels == (state if self.is_labelled[state] else -1))
            if done and not self.is_labelled[state]:
                weights = weights * (nearest if careful else nearest > 1e-9)
            drawn = self._draw_rows(np.broadcast_to(weights, nearest.shape), uniforms[:, done])
            distances = self._relative_distances(self.points[drawn], metrics) + norms
            distances = distances.clip(0, nearest[:, None])
            best = (distances @ self.weights).argmin(axis=1)
            centres[:, state] = self.points[drawn[guesses, best]]
            nearest = distances[guesses, best]
        return centres

    def _k_means(self, guesses: Sequence[Guess], careful: bool) -> Integers:
        """Give each row its nearest centre. Careful guesses move the centres by Lloyd's steps."""
        metrics = np.array([self._metric(guess) for guess in guesses])
        centres = self._first_centres([guess.random for guess in guesses], metrics, careful)
        before = None
        for steps_left in reversed(range(LLOYD_STEPS if careful else 1)):
            states = self._unless_labelled(
                self._relative_distances(centres, metrics).argmin(axis=1)
            )
            if not steps_left or (before is not None and np.array_equal(before, states)):
                break
            members = (states[:, None] == np.arange(self.n_states)[:, None]) * self.weights
            before, sizes = states, members.sum(axis=2, keepdims=True)
            np.divide(members @ self.points, sizes, out=centres, where=sizes > 0)
        return states

    def _moved(self, guess: Guess, responsibilities: Floats) -> Integers:
        """Merge a state into the others, and let it take part of one of them (Ueda et al., 2000).

        States that overlap others are likeliest to go, and wide ones to be split, by 2-means. A
        rough move splits the state's own rows, and so regrows it from a part of them.
        """
        random, likeliest = guess.random, responsibilities.argmax(axis=0)
        shares = ratio(responsibilities, responsibilities.sum(axis=0), 0.0)
        overlaps = ratio((shares * (1 - shares)) @ self.weights, shares @ self.weights, 1.0)
        chances = overlaps + 0.1 * overlaps.mean() + 1e-9
        freed = random.choice(self.n_states, p=chances / chances.sum())
        numbers = np.arange(self.n_states)[:, None]
        states = np.where(numbers == freed, -1, responsibilities).argmax(axis=0)
        points = self.points * np.sqrt(self._metric(guess))
        members = (likeliest == numbers) * self.weights
        if guess.careful:
            centres = ratio(members @ points, members.sum(axis=1, keepdims=True), 0.0)
            misses = self.weights * ((points - centres[likeliest]) ** 2).sum(axis=1)
            first = self._draw_rows(misses[None], random.random((1, 1))).item()
            weights = self.weights * (states == states[first])
        else:
            weights = members[freed]
            first = self._draw_rows(weights[None], random.random((1, 1))).item()
        distances = weights * ((points - points[first]) ** 2).sum(axis=1)
        second = self._draw_rows(distances[None], random.random((1, 1))).item()
        old, new = points[first], points[second]
        for _ in range(SPLIT_STEPS):
            is_nearer = (points - (old + new) / 2) @ (new - old) > 0
            leaving, staying = weights * is_nearer, weights * ~is_nearer
            if not (leaving.any() and staying.any()):
                break
            old, new = staying @ points / staying.sum(), leaving @ points / leaving.sum()
        return self._unless_labelled(np.where(leaving > 0, freed, states))

    def _k_regressions(self, random: np.random.Generator, careful: bool) -> Integers:
        """Give each row the nearest of some regressions through a few rows each, which may cross.

        A careful guess draws each one's rows from those far from the earlier ones, and refits.
        """
        n_drawn = max(points.shape[1] for points in self.regressions) - 1
        distances = np.full((self.n_states, len(self.weights)), np.inf)
        for state in range(self.n_states):
            weights = self.weights * (self.labels == state)
            if not weights.any():
                weights = self.weights * (distances.min(axis=0) if careful and state else 1)
            drawn = self._draw_rows(weights[None], random.random((1, n_drawn)))[0]
            copies = np.bincount(drawn, minlength=len(weights))
            distances[state] = self._squared_residuals(copies.astype(float))
        for _ in range(REFITS if careful else 0):
            nearest = self._unless_labelled(distances.argmin(axis=0))
            for state in np.unique(nearest):
                distances[state] = self._squared_residuals(self.weights * (nearest == state))
        return self._unless_labelled(distances.argmin(axis=0))

    def _squared_residuals(self, weights: Floats) -> Floats:
        squares = (least_squares.residuals(points, weights) ** 2 for points in self.regressions)
        return np.asarray(sum(squares))

    def _unless_labelled(self, states: Integers) -> Integers:
        return np.where(self.labels >= 0, self.labels, states)


def points_of(model: Model, rows: Rows, random: np.random.Generator) -> Floats:
    """Put the emissions' coordinates side by side, or if many their principal components."""
    pieces = [
        family.coordinates(values, rows.weights)
        for family, values in model.emission_inputs(rows.values)
    ]
    if sum(piece.shape[1] for piece in pieces) <= MOST_COORDINATES:
        return np.hstack([piece.toarray() if sparse.issparse(piece) else piece for piece in pieces])
    points = sparse.hstack([sparse.csr_array(piece) for piece in pieces], format="csr")
    centre = rows.weights @ points / rows.weights.sum()
    axes = random.standard_normal((points.shape[1], min(2 * model.n_states + 4, MOST_COORDINATES)))
    for _ in range(4):  # subspace iteration
        pulled = (points @ axes - centre @ axes) * rows.weights[:, None]
        axes = np.linalg.qr(points.T @ pulled - np.outer(centre, pulled.sum(axis=0))).Q
    return np.asarray(points @ axes - centre @ axes)
