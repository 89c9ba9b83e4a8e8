"""Gradient descent on MSE + λ wᵀw, with every term in standard units.

The factor gives those units, the full gradient and the exact loss, each without a pass.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.errors import SoftcountError
from softcount.kernels.lanes import WIDTH
from softcount.kernels.regression import descend
from softcount.learning.regression.exact import Limits, Outcome, carried
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Problem, floor, squares
from softcount.tables.encoding import Rows


class Schedule(NamedTuple):
    batch_size: int | None  # None for all the rows at once
    learning_rate: float | None
    # Rows, and which of them to visit: whole batches, mixed anew at each call.
    epoch: Callable[[], Iterable[tuple[Rows, Integers]]]
    random: np.random.Generator
    n_rows: int
    mean_weight: float
    share: float = 1.0  # of all the weight so far that an epoch visits


def diverged(rate: float, advice: str = "") -> SoftcountError:
    return SoftcountError(
        f"Gradient descent diverged: the loss grows with learning_rate={rate:g}. Lower it{advice}, "
        "or leave it out."
    )


class Descent:
    """The loss is |rows @ w - targets|², where the free coefficients are units @ w + base."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.prior = problem, problem.prior()
        design, size = problem.design, problem.design.shape[1]
        self.means, self.base = np.zeros(size), np.zeros(size)
        if problem.rule.intercept:
            self.means[1:], self.base[0] = design[0, 1:], problem.response[0]
            self.means, self.base = self.means / design[0, 0], self.base / design[0, 0]
        centring = np.eye(size) - np.eye(size, 1) * self.means
        rows = np.vstack([design, self.prior.rows]) / math.sqrt(problem.weight)
        lengths = np.linalg.norm(rows @ centring, axis=0)
        self.gains = 1 / np.where(lengths > 1e-12, lengths, 1.0)
        self.units = centring * self.gains
        self.rows = rows @ self.units
        targets = np.append(problem.response, self.prior.targets) / math.sqrt(problem.weight)
        self.targets = targets - rows @ self.base
        bends = np.linalg.svd(self.rows, compute_uv=False) ** 2
        self.curvature = float(bends[0]) or 1.0
        self.flattest = float(bends[bends > 1e-12].min(initial=self.curvature))
        # The kernel works on every term, padded to whole vectors.
        self.slots, self.width = (
            np.flatnonzero(problem.free),
            -(-problem.terms.size // WIDTH) * WIDTH,
        )
        pseudo, wanted = self.rows[len(design) :], self.targets[len(design) :]
        self.anchor, penalty = self._padded(wanted @ pseudo)[None], pseudo.T @ pseudo
        self.penalty = self._padded(penalty.diagonal())[None]
        if abs(penalty - np.diag(penalty.diagonal())).max() > 1e-14:
            self.penalty = np.zeros((self.width, self.width))
            self.penalty[np.ix_(self.slots, self.slots)] = penalty

    def _padded(self, values: Floats) -> Floats:
        result = np.zeros(self.width)
        result[self.slots] = values
        return result

    def point(self, free: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.units, free - self.base), np.float64)

    def loss(self, point: Floats) -> float:
        return squares(self.rows @ point - self.targets)

    def epoch(self, point: Floats, step: float, schedule: Schedule) -> Floats:
        """The default steps are guarded, and end at their average if that has less noise."""
        if not schedule.batch_size:
            return np.asarray(point - 2 * step * ((self.rows @ point - self.targets) @ self.rows))
        problem, state, n_rows = self.problem, np.zeros((3, self.width)), 0
        change = problem.leads, self._padded(self.means), self._padded(self.gains)
        centre = problem.terms.centres[-1] + problem.origin[0] + self.base[0]
        state[0], is_default = self._padded(point), schedule.learning_rate is None
        order = np.empty(0, np.intp)

        for rows, picked in schedule.epoch():
            reals, codes, targets = rows.values
            features = problem.terms.features(reals, codes, picked, change)
            targets, weights = (
                targets[:, 0][picked] - centre,
                rows.weights[picked] / schedule.mean_weight,
            )
            if len(order) != len(weights):
                order = schedule.random.permutation(len(weights))
            descend(
                features, targets, weights, order, schedule.batch_size, step,
                1.0 if is_default else np.inf, self.penalty, self.anchor, state,
            )  # fmt: skip
            n_rows += len(weights)
        last, average = state[0, self.slots], state[1, self.slots] / max(n_rows, 1)
        return np.asarray(min(last, average, key=self.loss) if is_default and n_rows else last)


def fit(
    problem: Problem, schedule: Schedule, limits: Limits, start: RegressionModel | None
) -> Outcome:
    descent, terms = Descent(problem), problem.terms
    rows, targets, size = descent.rows, descent.targets, schedule.batch_size
    point = np.zeros(rows.shape[1])
    if start:
        point = descent.point(problem.nearest(carried(start, terms)))
    best = rows @ descent.point(problem.best(descent.prior))
    enough = limits.tol * (squares(best - targets) + 1e-4 * squares(targets)) + 1e3 * floor(terms)
    noise = 2 * len(point) / size if size else 0
    step = schedule.learning_rate or 0.5 / (descent.curvature + noise)
    step *= math.sqrt(schedule.share) if size and not schedule.learning_rate else 1
    history, converged = [descent.loss(point)], False
    ceiling = max(history[0], squares(targets)) + floor(terms)
    while len(history) <= limits.max_iter and not converged and not limits.watch.stop.is_set():
        with np.errstate(over="ignore", invalid="ignore"):
            point = descent.epoch(point, step, schedule)
            history.append(loss := descent.loss(point))
        # One rise proves that a full step is too long. A stochastic one may be unlucky.
        if schedule.learning_rate and not loss <= (
            100 * ceiling if size else history[-2] + 1e-9 * ceiling
        ):
            raise diverged(step, f" to under {1 / (descent.curvature + noise):.2g}")
        if size and not schedule.learning_rate:  # falls as 1 / steps, as slowly as the loss needs
            step = 1 / (1 / step + 0.5 * descent.flattest * schedule.n_rows / size)
        converged = limits.tol > 0 and squares(rows @ point - best) <= enough
        if limits.report:
            limits.report("Epochs", len(history) - 1, None)
    solution = problem.solution(descent.prior, descent.units @ point + descent.base)
    model = RegressionModel(terms, solution, problem.factors)
    return Outcome(model, problem.factors, tuple(history), converged)
