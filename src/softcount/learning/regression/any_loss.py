"""A loss that the user writes is descended along its gradient, or along a numerical one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from softcount import checks
from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError
from softcount.threads import spans

DIFFERENCE_STEP = 6e-6  # the cube root of rounding error, which suits central differences
ARMIJO = 1e-4  # the fraction of the promised decrease that a full step must deliver
MOST_HALVINGS = 200


def checked_learning_rate(given: float | None) -> float | None:
    if given is None:
        return None
    if not checks.number("learning_rate", given, 0):
        raise SoftcountError("learning_rate must be above 0.")
    return float(given)


def divergence(learning_rate: float, advice: str = "") -> SoftcountError:
    return SoftcountError(
        f"Gradient descent diverged: the loss grows with learning_rate={learning_rate:g}. Lower "
        f"it{advice}, or leave it out."
    )


@dataclass(frozen=True)
class MeanLoss:
    """The user's loss is averaged over some rows."""

    function: Callable[..., ArrayLike]
    derivative: Callable[..., ArrayLike] | None
    data: tuple[NDArray[Any], ...]

    def on(self, rows: Integers | slice) -> Self:
        return replace(self, data=tuple(array[rows] for array in self.data))

    @property
    def n_rows(self) -> int:
        return len(self.data[0]) if self.data else 1

    def at(self, point: Floats) -> float:
        return float(np.sum(np.asarray(self.function(point, *self.data)))) / self.n_rows

    def gradient(self, point: Floats) -> Floats:
        if not self.derivative:
            return self._central_differences(point)
        gradient = np.asarray(self.derivative(point, *self.data), np.float64)
        if gradient.shape == (self.n_rows, *point.shape):
            gradient = gradient.sum(axis=0)
        elif gradient.shape != point.shape:
            raise SoftcountError(
                f"The gradient must have the parameters' shape, {point.shape}, or one such for "
                f"each row, not {gradient.shape}."
            )
        return np.asarray(gradient / self.n_rows)

    def _central_differences(self, point: Floats) -> Floats:
        result = np.empty(point.shape)
        for place in np.ndindex(point.shape):
            step = DIFFERENCE_STEP * max(abs(float(point[place])), 1.0)
            above, below = np.array(point), np.array(point)
            above[place] += step
            below[place] -= step
            result[place] = (self.at(above) - self.at(below)) / (above[place] - below[place])
        return result


@dataclass
class Optimizer:
    """An optimiser takes epochs down a loss, and remembers which step length has worked."""

    loss: MeanLoss
    batch_size: int
    random: np.random.Generator
    step: float = 0.0

    @property
    def is_stochastic(self) -> bool:
        return self.batch_size < self.loss.n_rows

    def minimize(
        self, point: Floats, learning_rate: float | None, max_iter: int, tol: float
    ) -> tuple[Floats, list[float], bool]:
        """Give the last point, the loss at the start and after each epoch, and convergence."""
        history, converged = [self.loss.at(point)], False
        first = history[0]
        if not np.isfinite(first) or not np.isfinite(self.loss.gradient(point)).all():
            raise SoftcountError(
                "The loss or its gradient is not finite at the start. Check the start, and that "
                "the data has no empty cells."
            )
        with np.errstate(all="ignore"):
            while len(history) <= max_iter and not converged:
                if learning_rate:
                    point = self._epoch(point, learning_rate)
                    value = self.loss.at(point)
                    if not -np.inf < value <= first + 1e6 * (abs(first) or 1):
                        raise divergence(learning_rate)
                else:
                    point, value = self._backtracking_epoch(point, history[-1])
                history.append(value)
                tolerance = tol * max(abs(value), tol * abs(first))
                converged = bool(tol and len(history) > 3 and np.ptp(history[-4:]) <= tolerance)
        if learning_rate and tol and history[-1] > first + 0.5 * abs(first):
            raise divergence(learning_rate)
        return point, history, converged

    def _epoch(self, point: Floats, step: float) -> Floats:
        if not self.is_stochastic:
            return point - step * self.loss.gradient(point)
        shuffled = self.loss.on(self.random.permutation(self.loss.n_rows))
        for span in spans(shuffled.n_rows, self.batch_size):
            batch = shuffled.on(span)
            point = point - step * batch.n_rows / self.batch_size * batch.gradient(point)
        return point

    def _backtracking_epoch(self, point: Floats, value: float) -> tuple[Floats, float]:
        """Halve the step until an epoch lowers the loss. If none does, the point stays."""
        gradient = self.loss.gradient(point)
        squared_norm = float((gradient * gradient).sum())
        if not squared_norm:
            return point, value
        self.step = self.step or (abs(value) or 1.0) / squared_norm
        for _ in range(MOST_HALVINGS):
            if self.is_stochastic:
                moved, required = self._epoch(point, self.step), 0.0
            else:
                moved, required = point - self.step * gradient, ARMIJO * self.step * squared_norm
            reached = self.loss.at(moved)
            if reached == -np.inf:
                raise SoftcountError("Gradient descent diverged: the loss has no lower bound.")
            if reached < value - required:
                self.step *= self._growth(gradient, moved)
                return moved, reached
            if reached == value:
                break
            self.step /= 2
        return point, value

    def _growth(self, gradient: Floats, moved: Floats) -> float:
        """The secant step of Barzilai and Borwein copes with columns of unlike scale."""
        if self.is_stochastic:
            return 1.1
        curvature = float((gradient * (gradient - self.loss.gradient(moved))).sum())
        return float((gradient * gradient).sum()) / curvature if curvature > 0 else 2.0
