"""Mending a cell is putting in its place the value that the rest of its row suggests."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from softcount.arrays import Floats, Values


class Mended(NamedTuple):
    """Each observed cell of some rows, mended by itself. Entries at gaps mean nothing."""

    values: Values  # (rows, columns)
    scores: Floats  # (rows, columns): the row's log probability with that one cell mended


def mended_normals(values: Floats, logs: Floats, means: Floats, curvatures: Floats) -> Mended:
    """Mend cells whose log density, given the state and the others, is -curvature (x - mean)² + c.

    `logs` is (states, rows), and `means` and `curvatures` broadcast to (states, rows, columns).
    """
    with np.errstate(divide="ignore"):
        peaks = np.where(curvatures > 0, 0.5 * np.log(curvatures), 0.0)
    at_means = logs[:, :, None] + np.nan_to_num(curvatures * (values - means) ** 2)
    posterior = softmax(at_means - peaks, axis=0)
    expected = means[0] + (posterior * (means - means[0])).sum(axis=0)
    return Mended(expected, logsumexp(at_means - curvatures * (expected - means) ** 2, axis=0))
