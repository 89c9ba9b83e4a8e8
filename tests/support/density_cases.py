"""Models and seeded tables for the density tests."""

import numpy as np
import pandas as pd

from softcount import KernelDensity, NeighborDensity

MODELS = [
    KernelDensity(),
    KernelDensity("silverman", kernel="biweight"),
    KernelDensity("sheather-jones"),
    KernelDensity("cv"),
    NeighborDensity(4),
    NeighborDensity(),
]


def table(seed, rows=60):
    """A real `a`, a category `kind` and a rounded real `b`, all related and with gaps."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=rows)
    frame = pd.DataFrame(
        {
            "a": shared + random.normal(size=rows),
            "kind": np.where(shared > 0, "up", random.choice(["down", "flat"], rows)),
            "b": np.round(np.exp(shared), 1),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.15)
