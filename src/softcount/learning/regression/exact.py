"""The exact fit: one pass, and EM over the rows with missing predictors if there are any."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Floats, Integers, read_only
from softcount.errors import SoftcountError
from softcount.learning.checkpoints import Checkpoint, Watch
from softcount.learning.em import EM, LoopState
from softcount.learning.passes import PartPasses
from softcount.learning.progress import Report
from softcount.models.regression.factors import Factors
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import LeastSquaresProblem, PseudoRows, Rule
from softcount.models.regression.terms import Terms, has_target, missing_predictors
from softcount.tables.encoding import Rows

PILOT_STEPS = 50  # of the maximum-likelihood run that scales the weak prior


class Stopping(NamedTuple):
    """When EM or descent ends, and who hears of its progress."""

    max_iter: int
    tol: float
    report: Report | None
    watch: Watch


class SolverResult(NamedTuple):
    model: RegressionModel
    factors: Factors
    history: tuple[float, ...]
    converged: bool = True


@dataclass(frozen=True)
class FirstPass:
    """What the rows give without any model."""

    factors: Factors  # of the rows whose predictors are fully observed
    n_rows: int
    n_missing: Integers  # cells of each real, each category, and the target

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.factors + other.factors,
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
        )


def first_pass(passes: PartPasses, blank: Terms) -> FirstPass:
    """Find the columns' ranges, the missing cells, and the factors that need no E-step."""

    def visit(rows: Rows) -> FirstPass:
        rows = replace(rows, values=tuple(map(read_only, rows.values)))
        terms, has_gaps = blank.widened(rows)
        if not has_gaps:
            none_missing = np.zeros(len(blank.slots) + 1, np.intp)
            return FirstPass(Factors(terms, terms.triangle(rows)), len(rows), none_missing)
        missing = missing_predictors(rows)
        n_missing = np.append(missing.sum(axis=0), (~has_target(rows)).sum())
        return FirstPass(_factors_of(terms, rows[~missing.any(axis=1)]), len(rows), n_missing)

    return passes.total(visit)


def _factors_of(terms: Terms, rows: Rows) -> Factors:
    """A missing predictor counts as if it lay at its centre."""
    observed = has_target(rows)
    complete = terms.triangle(rows[observed]) if observed.any() else None
    without_target = None if observed.all() else terms.triangle(rows[~observed])
    return Factors(terms, complete, without_target=without_target)


def _incomplete(rows: Rows) -> Rows:
    return rows[missing_predictors(rows).any(axis=1)]


def problem_of(factors: Factors, rule: Rule) -> LeastSquaresProblem:
    """Pose least squares for these statistics, which must hold some target."""
    problem = LeastSquaresProblem(factors, rule)
    if not problem.weight:
        raise SoftcountError("No row has a target to learn from.")
    return problem


@dataclass(frozen=True, eq=False)
class PosteriorMode:
    """A regression as the EM loop sees it. The prior stays the same through a run."""

    model: RegressionModel
    rule: Rule
    prior: PseudoRows
    free: Floats  # the free coefficients

    @classmethod
    def of(cls, problem: LeastSquaresProblem, start: RegressionModel | None = None) -> Self:
        """Begin at the problem's own solution, or at the coefficients of `start`."""
        prior = problem.prior()
        if start:
            return cls._at(problem, prior, problem.nearest(start.coefficients_under(problem.terms)))
        return cls._at(problem, prior, problem.best(prior))

    @classmethod
    def _at(cls, problem: LeastSquaresProblem, prior: PseudoRows, free: Floats) -> Self:
        model = RegressionModel(problem.terms, problem.mode(prior, free), problem.factors)
        return cls(model, problem.rule, prior, free)

    def m_step(self, statistics: Factors) -> Self:
        problem = LeastSquaresProblem(statistics, self.rule)
        return self._at(problem, self.prior, problem.best(self.prior))

    def log_prior(self, statistics: Factors) -> float:
        variance = self.model.solution.variance
        distance = self.prior.squares(self.free) / variance
        return -0.5 * (self.prior.sigma_power * math.log(variance) + distance)


def solve(factors: Factors, rule: Rule) -> SolverResult:
    """Solve in closed form. The history is that of one EM step, which gains nothing."""
    problem = problem_of(factors, rule)
    mode = PosteriorMode.of(problem)
    objective = mode.model.log_likelihood(factors) + mode.log_prior(factors)
    model = RegressionModel(factors.terms, problem.solution(mode.prior, mode.free), factors)
    return SolverResult(model, factors, (objective, objective))


@dataclass(frozen=True)
class ExpectedFactors:
    """The sum of the E-steps on some blocks."""

    factors: Factors
    log_likelihood: float

    def __add__(self, other: Self) -> Self:
        return type(self)(self.factors + other.factors, self.log_likelihood + other.log_likelihood)


def solve_by_em(
    passes: PartPasses,
    known: Factors,
    rule: Rule,
    stopping: Stopping,
    start: RegressionModel | None,
    checkpoint: Checkpoint | None,
) -> SolverResult:
    """Marginalise missing predictors. `known` holds all the other rows, earlier batches too."""
    terms, known_with_target, all_known = known.terms, known.with_target(), known.all_rows()

    def expected(model: RegressionModel, final: bool = False) -> ExpectedFactors:
        return passes.total(lambda rows: ExpectedFactors(*model.e_step(_incomplete(rows), final)))

    def e_step(mode: PosteriorMode) -> tuple[Factors, float]:
        total = mode.model.factor_log_likelihood(known_with_target)
        total += mode.model.predictors.log_likelihood(all_known)
        incomplete = expected(mode.model)
        return known + incomplete.factors, total + incomplete.log_likelihood

    rough = known + passes.total(lambda rows: _factors_of(terms, _incomplete(rows)))
    least_gain = stopping.tol * float(rough.joined(*rough.parts().values())[0, 0] ** 2)
    em: EM[PosteriorMode] = EM(e_step, least_gain, False, stopping.report, stopping.watch.stop)

    def first_state() -> LoopState[PosteriorMode]:
        factors = rough
        if rule.estimate != "ml" and not rule.prior:
            # The weak prior's scale must be the noise, without what rough fills add to it.
            pilot = PosteriorMode.of(problem_of(rough, Rule(intercept=rule.intercept)))
            factors = em.runs_from(pilot, min(stopping.max_iter, PILOT_STEPS))[0].point.statistics
        return LoopState.at(em.at(PosteriorMode.of(problem_of(factors, rule), start)))

    saved = checkpoint.read() if checkpoint else None
    run = em.finish(saved[0] if saved else first_state(), stopping.max_iter, checkpoint)
    mode = run.point.model
    at_mode = expected(mode.model, final=True).factors
    factors = known + at_mode
    solution = LeastSquaresProblem(factors, rule).solution(mode.prior, mode.free)
    model = RegressionModel(terms, solution, factors)
    # The likelihood belongs to the parameters as they are returned, whose σ is not the mode's.
    correction = model.log_likelihood(expected(model, final=True).factors)
    correction -= model.factor_log_likelihood(at_mode.with_target())
    factors = replace(factors, correction=known.correction + correction)
    return SolverResult(model, factors, run.history, bool(run.converged))
