"""A kernel density on a grid: bin the rows on a fine lattice, convolve by FFT, and interpolate."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, read_only
from softcount.errors import notice
from softcount.families.kernel.smoothing import SmoothingKernel
from softcount.kernels.smoothing import GAUSSIAN, bin_linearly
from softcount.models.density.kernel import KernelModel
from softcount.threads import Threads, spans

MOST_COLUMNS = 3
STEPS = (32, 16, 4)  # to a kernel's standard deviation, in one, two and three columns
MOST_NODES = (1 << 22, 1 << 11, 200)  # along each
ROWS_AT_ONCE = 1 << 19


class Lattice(NamedTuple):
    """The evenly spaced nodes along one column."""

    kernel: SmoothingKernel
    origin: float
    spacing: float
    size: int


def on_grid(
    model: KernelModel, places: list[int], axes: Sequence[Floats], threads: Threads
) -> Floats:
    """Compute the marginal density of some real columns at each combination of the axes' values."""
    pairs = zip(places, axes, strict=True)
    lattices = [_lattice(model, place, axis, len(places)) for place, axis in pairs]
    values, weights = model.points.values, model.points.weights
    cells = values if places == list(range(values.shape[1])) else values[:, places]
    if model.points.extent.has_gaps[places].any():
        weights = weights * ~np.isnan(values).all(axis=1)
        result = _binned_with_gaps(cells, weights, lattices, threads)
    else:
        result = _binned(cells, weights, lattices, threads) / model.points.weight
    for axis, lattice in zip(axes, lattices, strict=True):
        # Each turn takes the first dimension and leaves it last.
        result = _smoothed(np.moveaxis(result, 0, -1), lattice, axis)
    return np.maximum(result, 0)


def _lattice(model: KernelModel, place: int, axis: Floats, dimensions: int) -> Lattice:
    """A lattice has room at both ends for every kernel that reaches the axis."""
    kernel = model.real_kernels[place]
    margin = kernel.width * (6 if kernel.shape.form == GAUSSIAN else 1)
    extent, deviation = axis[-1] - axis[0] + 2 * margin, kernel.width * kernel.shape.deviation
    spacing = max(deviation / STEPS[dimensions - 1], extent / MOST_NODES[dimensions - 1])
    if spacing > deviation / 2:
        notice(
            f"The grid spans too many bandwidths of {model.points.columns[place].name!r} to be "
            "accurate. Give narrower limits, or use score_samples."
        )
    return Lattice(kernel, axis[0] - margin - spacing, spacing, int(extent / spacing) + 4)


def _smoothed(masses: Floats, lattice: Lattice, axis: Floats) -> Floats:
    """Convolve the last dimension with the kernel, and interpolate it at the axis's values."""
    from scipy import fft

    kernel, origin, spacing, size = lattice
    length = fft.next_fast_len(size, real=True)
    lags = np.minimum(np.arange(length), length - np.arange(length))
    heights = kernel.shape.density(lags * (spacing / kernel.width))
    spectrum = fft.rfft(masses, length) * fft.rfft(heights).real
    smooth = fft.irfft(spectrum, length) / (heights.sum() * spacing)
    fraction, whole = np.modf((axis - origin) / spacing)
    lower = whole.astype(np.intp)
    result: Floats = smooth[..., lower] * (1 - fraction) + smooth[..., lower + 1] * fraction
    result *= (axis >= kernel.low) & (axis <= kernel.high)
    return result


def _binned(
    cells: Floats, weights: Floats, lattices: Sequence[Lattice], threads: Threads
) -> Floats:
    """Find the weight at each node, from the rows and their images beyond the bounds."""
    shape, cells = np.array([lattice.size for lattice in lattices]), read_only(cells)
    origins, spacings = np.array([(lattice.origin, lattice.spacing) for lattice in lattices]).T
    images = itertools.product(*([(1, 0), *lattice.kernel.mirrors] for lattice in lattices))
    reflections = np.array(list(images), np.float64).transpose(0, 2, 1)

    def visit(span: slice) -> Floats:
        block, masses = cells[span], np.zeros(shape.prod() + 2)
        block_weights = np.broadcast_to(weights[span], len(block))
        for signs, shifts in reflections:
            starts = signs * (origins - shifts)
            bin_linearly(block, block_weights, starts, signs / spacings, shape, masses)
        return masses[:-2]

    pieces = threads.map(visit, spans(len(cells), max(ROWS_AT_ONCE, int(shape.prod()))))
    return sum(pieces, np.zeros(shape.prod())).reshape(shape)


def _binned_with_gaps(
    cells: Floats, weights: Floats, lattices: Sequence[Lattice], threads: Threads
) -> Floats:
    """Find the probability of each node, where a gap is spread as its column's observed cells."""
    observed, result = ~np.isnan(cells), np.zeros([lattice.size for lattice in lattices])
    marginals = [
        _binned(cells[:, [place]], weights, [lattice], threads) / weights[observed[:, place]].sum()
        for place, lattice in enumerate(lattices)
    ]
    for pattern in itertools.product([True, False], repeat=len(lattices)):
        rows = (observed == pattern).all(axis=1)
        if not rows.any():
            continue
        masses = weights[rows].sum()
        if any(pattern):
            of_observed = list(itertools.compress(lattices, pattern))
            masses = _binned(cells[rows][:, pattern], weights[rows], of_observed, threads)
        for place in np.flatnonzero(~np.array(pattern)):
            masses = np.moveaxis(np.multiply.outer(marginals[place], masses), 0, place)
        result += masses
    return np.asarray(result / weights.sum())
