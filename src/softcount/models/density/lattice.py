"""A kernel density on a grid: bin the rows on a fine lattice, convolve by FFT, and interpolate."""

import itertools
import math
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


class Axis(NamedTuple):
    bump: SmoothingKernel
    origin: float
    spacing: float
    size: int


def default_limits(model: KernelModel, place: int) -> tuple[float, float]:
    """The column's bounds, and where it has none, a little beyond the data."""
    bump, extent = model.bumps[place], model.points.extent
    margin = min(bump.shape.reach, 4) * bump.width
    return (
        bump.low if bump.low > -math.inf else extent.least[place] - margin,
        bump.high if bump.high < math.inf else extent.greatest[place] + margin,
    )


def on_grid(
    model: KernelModel, places: list[int], lines: Sequence[Floats], threads: Threads
) -> Floats:
    """The marginal density of some real columns, at each combination of the lines' values."""
    from scipy import fft

    axes = [_axis(model, at, line, len(places)) for at, line in zip(places, lines, strict=True)]
    values, weights = model.points.values, model.points.weights
    cells = values if places == list(range(values.shape[1])) else values[:, places]
    if model.points.extent.has_gaps[places].any():
        result = _with_gaps(cells, weights * ~np.isnan(values).all(axis=1), axes, threads)
    else:
        result = _binned(cells, weights, axes, threads) / model.points.weight
    for line, (bump, origin, spacing, size) in zip(lines, axes, strict=True):
        # Each turn takes the first axis and leaves it last.
        length = fft.next_fast_len(size, real=True)
        lags = np.minimum(np.arange(length), length - np.arange(length))
        heights = bump.shape.density(lags * (spacing / bump.width))
        spectrum = fft.rfft(np.moveaxis(result, 0, -1), length) * fft.rfft(heights).real
        smooth = fft.irfft(spectrum, length) / (heights.sum() * spacing)
        upper, whole = np.modf((line - origin) / spacing)
        lower = whole.astype(np.intp)
        result = smooth[..., lower] * (1 - upper) + smooth[..., lower + 1] * upper
        result *= (line >= bump.low) & (line <= bump.high)
    return np.maximum(result, 0)


def _axis(model: KernelModel, place: int, line: Floats, dimensions: int) -> Axis:
    """A lattice with room at both ends for every kernel that reaches the line."""
    bump = model.bumps[place]
    margin = bump.width * (6 if bump.shape.form == GAUSSIAN else 1)
    extent, deviation = line[-1] - line[0] + 2 * margin, bump.width * bump.shape.deviation
    spacing = max(deviation / STEPS[dimensions - 1], extent / MOST_NODES[dimensions - 1])
    if spacing > deviation / 2:
        notice(
            f"The grid spans too many bandwidths of {model.points.columns[place].name!r} to be "
            "accurate. Give narrower limits, or use score_samples."
        )
    return Axis(bump, line[0] - margin - spacing, spacing, int(extent / spacing) + 4)


def _binned(cells: Floats, weights: Floats, axes: Sequence[Axis], threads: Threads) -> Floats:
    """The weight at each node, from the rows and their images beyond the bounds."""
    shape, cells = np.array([axis.size for axis in axes]), read_only(cells)
    starts, spacings = np.array([(axis.origin, axis.spacing) for axis in axes]).T
    images = list(itertools.product(*([(1, 0), *axis.bump.mirrors] for axis in axes)))

    def visit(span: slice) -> Floats:
        out, own = np.zeros(shape.prod() + 2), np.broadcast_to(weights[span], len(cells[span]))
        for signs, shifts in np.array(images, np.float64).transpose(0, 2, 1):
            bin_linearly(cells[span], own, signs * (starts - shifts), signs / spacings, shape, out)
        return out[:-2]

    pieces = threads.map(visit, spans(len(cells), max(ROWS_AT_ONCE, int(shape.prod()))))
    return sum(pieces, np.zeros(shape.prod())).reshape(shape)


def _with_gaps(cells: Floats, weights: Floats, axes: Sequence[Axis], threads: Threads) -> Floats:
    """The share at each node, where a gap is spread as the cells that its column shows."""
    shown, result = ~np.isnan(cells), np.zeros([axis.size for axis in axes])
    margins = [
        _binned(cells[:, [at]], weights, [axis], threads) / weights[shown[:, at]].sum()
        for at, axis in enumerate(axes)
    ]
    for pattern in itertools.product([True, False], repeat=len(axes)):
        if not (rows := (shown == pattern).all(axis=1)).any():
            continue
        own = list(itertools.compress(axes, pattern))
        part = weights[rows].sum()
        part = _binned(cells[rows][:, pattern], weights[rows], own, threads) if own else part
        for at in np.flatnonzero(~np.array(pattern)):
            part = np.moveaxis(np.multiply.outer(margins[at], part), 0, at)
        result += part
    return np.asarray(result / weights.sum())
