"""Gradient descent minimises MSE + λ wᵀw, with every term in standard units.

The factor gives those units, the full gradient and the exact loss, each without a pass.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softcount.arrays import Floats, Integers
from softcount.kernels.lanes import WIDTH
from softcount.kernels.regression import gradient_steps
from softcount.learning.regression.any_loss import divergence
from softcount.learning.regression.exact import SolverResult, Stopping
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import LeastSquaresProblem, least_variance, sum_of_squares
from softcount.models.regression.terms import Standardization, has_target, targets_of
from softcount.tables.encoding import Rows
from softcount.tables.parts.base import Parts
from softcount.threads import spans

RUN = 16  # consecutive rows, which are far quicker to gather than single ones
CELLS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Batches:
    """Stochastic descent visits the rows that have a target, mixed anew in each epoch."""

    parts: Parts[Rows]
    size: int
    n_rows: int
    weight: float
    random: np.random.Generator

    @cached_property
    def _with_targets(self) -> Parts[tuple[Rows, Integers]]:
        return self.parts.map(lambda rows: (rows, np.flatnonzero(has_target(rows))))

    def epoch(self, n_terms: int) -> Iterator[tuple[Rows, Integers]]:
        """Yield rows, and which of them to visit, several whole batches at a time."""
        chunk = self.size * max(CELLS_AT_ONCE // (n_terms * self.size), 1)
        for rows, eligible in self._with_targets:
            n_runs = len(eligible) // RUN
            starts = RUN * np.append(self.random.permutation(n_runs), n_runs)
            for span in spans(len(eligible), chunk):
                runs = starts[span.start // RUN : span.stop // RUN + 1, None] + np.arange(RUN)
                picked = runs.ravel()[span.start % RUN :][: span.stop - span.start]
                yield rows, picked if len(eligible) == len(rows) else eligible[picked]


class StandardizedLoss:
    """The loss is |rows @ w - targets|², where the free coefficients are units @ w + base."""

    def __init__(self, problem: LeastSquaresProblem) -> None:
        self.problem = problem
        design, size = problem.design, problem.design.shape[1]
        self.means, self.base = np.zeros(size), np.zeros(size)
        if problem.rule.intercept:
            self.means[1:] = design[0, 1:] / design[0, 0]
            self.base[0] = problem.response[0] / design[0, 0]
        centring = np.eye(size) - np.eye(size, 1) * self.means
        rows = np.vstack([design, problem.prior.rows]) / math.sqrt(problem.weight)
        lengths = np.linalg.norm(rows @ centring, axis=0)
        self.gains = 1 / np.where(lengths > 1e-12, lengths, 1.0)
        self.units = centring * self.gains
        self.rows = rows @ self.units
        targets = np.append(problem.response, problem.prior.targets) / math.sqrt(problem.weight)
        self.targets = targets - rows @ self.base
        curvatures = np.linalg.svd(self.rows, compute_uv=False) ** 2
        self.most_curvature = float(curvatures[0]) or 1.0
        self.least_curvature = float(
            curvatures[curvatures > 1e-12].min(initial=self.most_curvature)
        )
        # The kernel works on every term, padded to whole vectors.
        self.slots = np.flatnonzero(problem.is_free)
        self.width = WIDTH * math.ceil(problem.terms.size / WIDTH)
        self.penalty, self.anchor = self._padded_prior()

    def _padded(self, values: Floats) -> Floats:
        result = np.zeros(self.width)
        result[self.slots] = values
        return result

    def _padded_prior(self) -> tuple[Floats, Floats]:
        """The prior adds wᵀ penalty w - 2 anchor · w. A diagonal penalty is given as one row."""
        first = len(self.problem.design)
        rows, targets = self.rows[first:], self.targets[first:]
        penalty = rows.T @ rows
        anchor = self._padded(targets @ rows)[None]
        if abs(penalty - np.diag(penalty.diagonal())).max() <= 1e-14:
            return self._padded(penalty.diagonal())[None], anchor
        padded = np.zeros((self.width, self.width))
        padded[np.ix_(self.slots, self.slots)] = penalty
        return padded, anchor

    def standardized(self, free: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self.units, free - self.base), np.float64)

    def at(self, point: Floats) -> float:
        return sum_of_squares(self.rows @ point - self.targets)

    def full_step(self, point: Floats, step: float) -> Floats:
        return np.asarray(point - 2 * step * ((self.rows @ point - self.targets) @ self.rows))

    def stochastic_epoch(
        self, point: Floats, step: float, batches: Batches, guarded: bool
    ) -> Floats:
        """`guarded` steps limit each row's pull, and end at their average if that is better."""
        problem, terms = self.problem, self.problem.terms
        means, gains = self._padded(self.means), self._padded(self.gains)
        standardization = Standardization(problem.offsets, means, gains)
        centre = terms.centres[-1] + problem.origin[0] + self.base[0]
        mean_weight = batches.weight / max(batches.n_rows, 1)
        state = np.zeros((3, self.width))  # the point, its sum over the rows, and working space
        state[0] = self._padded(point)
        order, n_rows = np.empty(0, np.intp), 0
        for rows, picked in batches.epoch(terms.size):
            reals, codes, _ = rows.values
            design = terms.design_matrix(reals, codes, picked, standardization)
            if len(order) != len(picked):
                order = batches.random.permutation(len(picked))
            gradient_steps(
                design, targets_of(rows)[picked] - centre, rows.weights[picked] / mean_weight,
                order, batches.size, step, 1.0 if guarded else np.inf, self.penalty, self.anchor,
                state,
            )  # fmt: skip
            n_rows += len(picked)
        last: Floats = state[0, self.slots]
        if not guarded or not n_rows:
            return last
        average: Floats = state[1, self.slots] / n_rows
        return average if self.at(average) < self.at(last) else last


def solve_by_descent(
    problem: LeastSquaresProblem,
    batches: Batches | None,
    learning_rate: float | None,
    stopping: Stopping,
    start: RegressionModel | None,
) -> SolverResult:
    """Descend on batches, or without them on all the rows at once."""
    loss = StandardizedLoss(problem)
    terms = problem.terms
    point = np.zeros(loss.rows.shape[1])
    if start:
        point = loss.standardized(problem.nearest(start.terms, start.solution))
    best_fitted = loss.rows @ loss.standardized(problem.best())
    least_loss, null_loss = sum_of_squares(best_fitted - loss.targets), sum_of_squares(loss.targets)
    tolerance = stopping.tol * (least_loss + 1e-4 * null_loss) + 1e3 * least_variance(terms)
    curvature = loss.most_curvature
    if batches:  # the noise of a batch's gradient acts as further curvature
        curvature += 2 * len(point) / batches.size
    step = learning_rate or 0.5 / curvature
    if batches and not learning_rate:  # a late batch of `partial_fit` takes shorter steps
        step *= math.sqrt(min(batches.weight / problem.weight, 1))
    history, converged = [loss.at(point)], False
    ceiling = max(history[0], null_loss) + least_variance(terms)
    while len(history) <= stopping.max_iter and not converged and not stopping.watch.stop.is_set():
        with np.errstate(over="ignore", invalid="ignore"):
            if batches:
                point = loss.stochastic_epoch(point, step, batches, guarded=not learning_rate)
            else:
                point = loss.full_step(point, step)
            history.append(loss.at(point))
        # One rise proves that a full step is too long. A stochastic one may be unlucky.
        limit = 100 * ceiling if batches else history[-2] + 1e-9 * ceiling
        if learning_rate and not history[-1] <= limit:
            raise divergence(step, f" to under {1 / curvature:.2g}")
        if batches and not learning_rate:  # falls as 1 / steps, as slowly as the loss needs
            step = 1 / (1 / step + 0.5 * loss.least_curvature * batches.n_rows / batches.size)
        excess = sum_of_squares(loss.rows @ point - best_fitted)
        converged = stopping.tol > 0 and excess <= tolerance
        if stopping.report:
            stopping.report("Epochs", len(history) - 1, None)
    solution = problem.solution(loss.units @ point + loss.base)
    model = RegressionModel(terms, solution, problem.factors)
    return SolverResult(model, problem.factors, tuple(history), converged)
