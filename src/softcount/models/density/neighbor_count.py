"""Choosing k by the held-out likelihood of the estimate, once that is made a density.

The raw estimate has an infinite integral, and even near the data small k overshoots. So each
k's estimate is divided by its integral over the box that holds the data.
"""

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.models.density.neighbor import NeighborModel, NeighborTree
from softcount.models.density.points import patterns, systematic_sample
from softcount.threads import Threads

MOST_LEFT_OUT = 4000  # rows
MOST_NEIGHBORS = 1000  # distinct rows in the largest ball
CANDIDATES, MOST_CANDIDATES = 24, 200  # by default, and as given
ANCHORS, DRAWS = 256, 16  # the integral's points lie around these many rows, so many to each
UNIFORM_DRAWS = 1024  # and these are spread over the box


def cross_validated(
    model: NeighborModel,
    candidates: list[int] | None,
    random: np.random.Generator,
    threads: Threads,
) -> int:
    """Choose the best of the candidates for k, or of a geometric series."""
    values, counts = model.points.distinct

    def n_cells(pattern: tuple[Flags, Integers]) -> float:
        observed, members = pattern
        return float(observed.sum() * counts[members].sum())

    observed, _ = max(patterns(values), key=n_cells)  # usually all the columns
    tree = NeighborTree(model, observed)
    if len(tree.counts) < 4:
        return min(candidates or [1])
    most = tree.counts.mean() * min(len(tree.counts) / 2, MOST_NEIGHBORS)
    sizes = np.unique(candidates or np.geomspace(2, most, CANDIDATES).round()).astype(np.float64)
    return int(sizes[criterion(tree, sizes, random, threads).argmax()])


def criterion(
    tree: NeighborTree, sizes: Floats, random: np.random.Generator, threads: Threads
) -> Floats:
    """Compute each k's mean log estimate of a row from the others, less the log integral."""
    from scipy.special import logsumexp

    total, members = tree.counts.sum(), tree.tree.data
    left_out, weights = systematic_sample(tree.counts, MOST_LEFT_OUT)
    radii, masses = tree.measure(members[left_out], sizes, threads, left_out)
    others = np.maximum(total - tree.counts[left_out, None], masses)
    held_out = np.average(tree.log_density(radii, masses, others), axis=0, weights=weights)
    picked = random.choice(len(left_out), ANCHORS, p=weights / weights.sum())
    anchor_radii = radii[picked, np.arange(ANCHORS) % len(sizes)]
    points, log_weights = _importance_sample(tree, members[left_out[picked]], anchor_radii, random)
    estimates = tree.log_density(*tree.measure(points, sizes, threads), total)
    return np.asarray(held_out - logsumexp(estimates + log_weights[:, None], axis=0))


def _importance_sample(
    tree: NeighborTree, anchors: Floats, radii: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw points in the box, and give the log of the volume that each stands for."""
    from scipy.spatial.distance import cdist
    from scipy.special import logsumexp

    low, high = tree.tree.mins - tree.steps / 2, tree.tree.maxes + tree.steps / 2
    deviations, dimensions = radii / np.sqrt(tree.dimensions), tree.dimensions
    near = anchors + deviations[:, None] * random.normal(size=(DRAWS, *anchors.shape))
    uniform = random.uniform(low, high, (UNIFORM_DRAWS, dimensions))
    points = np.vstack([near.reshape(-1, dimensions), uniform])
    points = points[((points >= low) & (points <= high)).all(axis=1)]
    log_near = -0.5 * cdist(points, anchors, "sqeuclidean") / deviations**2
    log_near += np.log(DRAWS) - dimensions * np.log(deviations * np.sqrt(2 * np.pi))
    log_uniform = np.log(UNIFORM_DRAWS) - np.log(high - low).sum()
    return points, -np.logaddexp(logsumexp(log_near, axis=1), log_uniform)
