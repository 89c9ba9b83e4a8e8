"""First guesses at the steps' states: `seeding`, on rows seen alone and among their neighbours."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from softcount.arrays import Flags, Floats, Integers, ranges
from softcount.learning.seeding import Seeder, points_of
from softcount.models.hmm.model import HiddenMarkovModel
from softcount.models.hmm.pieces import Sequences
from softcount.threads import spans

REACHES = (2, 10)  # steps on either side that a moving average takes in


def hard_counts(
    sequences: Sequences, labels: Integers | None, n_states: int
) -> tuple[Floats, Floats]:
    """The weight of first steps and of moves among the labelled steps; None labels all with 0."""
    weights, size = sequences.rows.weights, n_states + 1
    pairs = np.zeros(size * size)
    for span in spans(len(weights), 1 << 19):
        steps = np.arange(span.start, span.stop)
        now, before = (0 * steps if labels is None else labels[at] for at in (steps, steps - 1))
        starts = sequences.bounds[
            slice(*np.searchsorted(sequences.bounds, [span.start, span.stop]))
        ]
        known = np.minimum(now, before) >= 0
        known[starts - span.start] = now[starts - span.start] >= 0
        keys = before.astype(np.intp)
        keys[starts - span.start] = n_states
        pairs += np.bincount((keys * size + now)[known], weights[span][known], len(pairs))
    table = pairs.reshape(size, size)[:, :n_states]
    return table[-1], table[:-1].copy()


class Guesser:
    """States that differ in their rows need no context. Those that differ in their mix of rows show
    in moving averages, those that differ in their order show beside the step before, and those of
    a constrained chain may show in how far along their sequence they are.
    """

    def __init__(
        self, model: HiddenMarkovModel, sequences: Sequences, random: np.random.Generator
    ) -> None:
        self.sequences, self.allowed = sequences, model.chain.allowed
        rows, lengths = sequences.rows, np.diff(sequences.bounds)
        firsts, ends = sequences.bounds[:-1].repeat(lengths), sequences.bounds[1:].repeat(lengths)
        points, steps = points_of(model, rows, random), np.arange(len(rows))
        self.progress = (ranges(0 * lengths, lengths) + 0.5) / lengths.repeat(lengths)
        sums = np.vstack([0 * points[:1], points.cumsum(axis=0)])
        views = [points, np.hstack([points, points[np.maximum(steps - 1, firsts)]])]
        for reach in REACHES:
            low, high = np.maximum(steps - reach, firsts), np.minimum(steps + reach + 1, ends)
            views.append((sums[high] - sums[low]) / (high - low)[:, None])
        if self.allowed is not None:
            views.append(self.progress[:, None])
        self.seeders = [Seeder(model, rows, random, view) for view in views]

    def states(self, randoms: Sequence[np.random.Generator], careful: Flags) -> Integers:
        """(guesses, steps)."""
        views = np.array([self._view(own) for own in randoms])
        states = np.empty((len(randoms), len(self.progress)), np.intp)
        for view in np.unique(views):
            some = np.flatnonzero(views == view).tolist()
            states[some] = self.seeders[view].states([randoms[at] for at in some], careful[some])
        if self.allowed is None or self.sequences.rows.labels is not None:
            return states
        return np.array([self._places(own, self.allowed)[own] for own in states])

    def _view(self, random: np.random.Generator) -> int:
        """Half of the guesses look at the rows alone."""
        alone = random.random() < 0.5 and self.seeders[0].n_distinct == self.seeders[0].n_states
        return 0 if alone else int(random.integers(1, len(self.seeders)))

    def _places(self, states: Integers, allowed: Flags) -> Integers:
        """For each cluster a state, such that most of the moves between clusters are allowed."""
        size = len(allowed)
        _, moves = hard_counts(self.sequences, states, size)
        when = np.bincount(states, self.progress, size) / np.bincount(states, minlength=size).clip(
            1
        )
        places = when.argsort(kind="stable").argsort()
        best, improved = moves[allowed[np.ix_(places, places)]].sum(), True
        while improved:
            improved = False
            for one, other in combinations(range(size), 2):
                swapped = places.copy()
                swapped[[one, other]] = places[[other, one]]
                if (kept := moves[allowed[np.ix_(swapped, swapped)]].sum()) > best:
                    places, best, improved = swapped, kept, True
        return np.asarray(places)
