"""The beta distribution's normaliser and maximum likelihood.

With one shape far above the other, as for proportions near 0, the usual differences of log Γ and ψ
lose their digits. So those differences are computed as such.
"""

import math

import numpy as np

from softcount.arrays import Flags, Floats
from softcount.kernels.lanes import kernel
from softcount.kernels.stirling import LARGE, digamma_error, stirling_error

MOST_STEPS = 200


@kernel
def log_beta(alphas: Floats, betas: Floats) -> Floats:
    """Compute log B(α, β) for two vectors."""
    result = np.empty(len(alphas))
    for place in range(len(alphas)):
        a, b = min(alphas[place], betas[place]), max(alphas[place], betas[place])
        if b < LARGE:
            rise = math.lgamma(a + b) - math.lgamma(b)
        else:
            rise = (b - 0.5) * math.log1p(a / b) + a * math.log(a + b) - a
            rise += stirling_error(1 / (a + b)) - stirling_error(1 / b)
        result[place] = math.lgamma(a) - rise
    return result


@kernel
def _rises(z: float, step: float) -> tuple[float, float]:
    """Compute ψ(z + step) - ψ(z) and ψ'(z) - ψ'(z + step). The second need not be exact."""
    digamma = trigamma = 0.0
    while True:
        near, far = 1 / z, 1 / (z + step)
        difference = step * near * far
        if not z < LARGE:
            break
        digamma += difference
        trigamma += difference * (near + far)
        z += 1
    digamma += math.log1p(step * near) + difference / 2 + digamma_error(near) - digamma_error(far)
    trigamma += difference * (1 + (near + far) / 2 + (near * near + near * far + far * far) / 6)
    return digamma, trigamma


@kernel
def maximize_beta(mean_logs: Floats, is_free: Flags, shapes: Floats) -> None:
    """Move the free shapes from a guess to their optimum, by Newton's method and in place.

    All are (2, problems): first for α and log x, and then for β and log(1 - x).
    """
    for problem in range(shapes.shape[1]):
        a, b, last = shapes[0, problem], shapes[1, problem], np.inf
        for _ in range(MOST_STEPS):
            (rise_a, curve_a), (rise_b, curve_b) = _rises(a, b), _rises(b, a)
            slope_a = (mean_logs[0, problem] + rise_a) * is_free[0, problem]
            slope_b = (mean_logs[1, problem] + rise_b) * is_free[1, problem]
            cross = _rises(a + b, 1e20 * (a + b))[1] * (is_free[0, problem] & is_free[1, problem])
            step_a = (slope_a + slope_b * cross / curve_b) / (curve_a - cross * cross / curve_b)
            step_b = (slope_b + step_a * cross) / curve_b
            size = max(abs(step_a / a), abs(step_b / b))
            if not size < np.inf or (last < 1e-5 and size > last / 2):  # only rounding is left
                break
            length = 1 / max(1.0, -2 * step_a / a, -2 * step_b / b)  # no shape falls below half
            a, b, last = a + length * step_a, b + length * step_b, size
            if size < 1e-9:
                break
        shapes[0, problem], shapes[1, problem] = a, b
