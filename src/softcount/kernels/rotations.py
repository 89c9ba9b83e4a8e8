"""Jacobi's plane rotations, which keep their digits where columns differ greatly in scale."""

import numpy as np

from softcount.arrays import Floats
from softcount.kernels.lanes import kernel


@kernel
def rotate_to_common_axes(
    matrices: Floats, weights: Floats, power: float, most_sweeps: int, axes: Floats
) -> None:
    """Turn each model's positive definite matrices, together, as nearly diagonal as they go.

    `matrices` is (models, states, size, size), and each S becomes Rᵀ S R while its model's `axes`
    become axes × R. Each rotation lowers Σ weight × log Π diagonal, as in Flury and Gautschi's
    common principal components. With a `power` above 0 it lowers Σ weight × (Π diagonal)^power
    instead, and `weights`, which are overwritten, must begin as the terms of that sum. A single
    state ends with its eigenvalues.
    """
    models, states, size, _ = matrices.shape
    for model in range(models):
        for _ in range(most_sweeps):
            gain = 0.0
            for i in range(size):
                for j in range(i):
                    # At an angle t, the bound is a constant - along × cos 2t - across × sin 2t.
                    along = across = mass = 0.0
                    for state in range(states):
                        first, second = matrices[model, state, i, i], matrices[model, state, j, j]
                        pull = weights[model, state] * (1 / second - 1 / first)
                        along += pull * (first - second) / 2
                        across += pull * matrices[model, state, i, j]
                        mass += weights[model, state]
                    if along == 0:  # with equal variances, any angle is as good
                        across = matrices[model, 0, i, j]
                    if across == 0:
                        continue
                    angle = np.arctan2(across, along) / 2
                    cosine, sine = np.cos(angle), np.sin(angle)
                    for state in range(states):
                        matrix = matrices[model, state]
                        first, second, both = matrix[i, i], matrix[j, j], matrix[i, j]
                        _rotate_columns(matrix, i, j, cosine, sine)
                        _rotate_columns(matrix.T, i, j, cosine, sine)
                        matrix[i, i] = max(matrix[i, i], 1e-16 * min(first, second))
                        matrix[j, j] = max(matrix[j, j], 1e-16 * min(first, second))
                        change = abs(both - matrix[i, j]) / np.sqrt(first) / np.sqrt(second)
                        gain = max(gain, change * weights[model, state] / mass)
                        if power > 0:
                            shrinkage = matrix[i, i] / first * (matrix[j, j] / second)
                            weights[model, state] *= shrinkage**power
                    _rotate_columns(axes[model], i, j, cosine, sine)
            if gain < 1e-11:
                break


@kernel
def _rotate_columns(matrix: Floats, i: int, j: int, cosine: float, sine: float) -> None:
    for row in range(len(matrix)):
        first, second = matrix[row, i], matrix[row, j]
        matrix[row, i] = cosine * first + sine * second
        matrix[row, j] = cosine * second - sine * first
