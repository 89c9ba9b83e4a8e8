"""The E-step of a mixture: from joint log probabilities to responsibilities."""

import numpy as np

from softcount.arrays import Floats
from softcount.kernels.lanes import (
    STRIP,
    exp,
    if_above,
    kernel,
    load_strip,
    log,
    splat_strip,
    store,
)
from softcount.kernels.tiles import TILE, copy_from, copy_into, scratch


@kernel
def normalize(stack: Floats, all_weights: Floats, all_scores: Floats, totals: Floats) -> None:
    """Turn each model's joint (states, rows) into weight × responsibility; sum weight × score.

    Scores are (models, rows), and so are weights unless one line serves all. A row's score is its
    log-sum-exp. An impossible row scores -inf and gets zeros.
    """
    states, length = len(stack) // len(totals), stack.shape[1]
    tile, factors, logs = scratch(states, TILE), scratch(1, TILE), scratch(1, TILE)
    sums = scratch(1, STRIP)
    for model in range(len(totals)):
        joint, line = stack[model * states : (model + 1) * states], model % len(all_weights)
        weights, scores = all_weights[line : line + 1], all_scores[model : model + 1]
        for start in range(0, length, TILE):
            rows = min(TILE, length - start)
            copy_into(tile, joint, start, rows)
            copy_into(factors, weights, start, rows)
            for row in range(0, rows, STRIP):
                top = splat_strip(-np.inf)
                for state in range(states):
                    value = load_strip(tile, (state, row))
                    top = if_above(value, top, value, top)
                mass = splat_strip(0.0)
                for state in range(states):
                    value = exp(load_strip(tile, (state, row)) - top)
                    store(tile, (state, row), value)
                    mass += value
                mass = if_above(mass, 0.0, mass, 1.0)
                weight, score = load_strip(factors, (0, row)), top + log(mass)
                store(logs, (0, row), score)
                store(
                    sums,
                    (0, 0),
                    load_strip(sums, (0, 0)) + if_above(weight, 0.0, weight * score, 0.0),
                )
                weight = weight / mass
                for state in range(states):
                    store(tile, (state, row), load_strip(tile, (state, row)) * weight)
            copy_from(tile, joint, start, rows)
            copy_from(logs, scores, start, rows)
        for lane in range(STRIP):
            totals[model] += sums[0, lane]
            sums[0, lane] = 0.0
