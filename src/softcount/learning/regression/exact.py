"""The exact fit: one pass, and EM over the rows with empty predictors if there are any."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from softcount.arrays import Floats, Integers, read_only
from softcount.errors import SoftcountError
from softcount.learning.checkpoints import Checkpoint
from softcount.learning.em import EM, Report, Run
from softcount.learning.passes import PartPasses
from softcount.learning.watch import Watch
from softcount.models.regression.factors import Factors, ranged
from softcount.models.regression.model import RegressionModel, predictor_gaps
from softcount.models.regression.solving import (
    Problem,
    RegressionPrior,
    Rule,
    log_likelihood,
    misfit,
    pseudo_rows,
)
from softcount.models.regression.terms import Terms
from softcount.tables.encoding import Rows


@dataclass(frozen=True)
class Survey:
    """What a first pass finds."""

    settled: Factors  # of the rows that show every predictor
    n_rows: int
    empty: Integers  # cells of each real, each category, and the target

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.settled + other.settled, self.n_rows + other.n_rows, self.empty + other.empty
        )


class Outcome(NamedTuple):
    model: RegressionModel
    factors: Factors
    history: tuple[float, ...]
    converged: bool = True


class Limits(NamedTuple):
    max_iter: int
    tol: float
    report: Report | None
    watch: Watch


def survey(passes: PartPasses, blank: Terms) -> Survey:
    def visit(rows: Rows) -> Survey:
        rows = replace(rows, values=tuple(map(read_only, rows.values)))
        terms, has_gaps = ranged(blank, rows)
        if not has_gaps:
            empty = np.zeros(len(blank.slots) + 1, np.intp)
            return Survey(Factors(terms, terms.triangle(rows)), len(rows), empty)
        gaps, unanswered = predictor_gaps(rows), np.isnan(rows.values[2]).sum()
        settled = _counted(terms, rows[~gaps.any(axis=1)])
        return Survey(settled, len(rows), np.append(gaps.sum(axis=0), unanswered))

    return passes.total(visit)


def _counted(terms: Terms, rows: Rows) -> Factors:
    """With any empty predictor at its centre."""
    shown = ~np.isnan(rows.values[2][:, 0])
    complete, unanswered = (
        terms.triangle(rows[own]) if own.any() else None for own in (shown, ~shown)
    )
    return Factors(terms, complete, unanswered=unanswered)


def _gappy(rows: Rows) -> Rows:
    return rows[predictor_gaps(rows).any(axis=1)]


def posed(factors: Factors, rule: Rule) -> Problem:
    if not (problem := Problem(factors, rule)).weight:
        raise SoftcountError("No row has a target to learn from.")
    return problem


def solved(factors: Factors, rule: Rule) -> Outcome:
    """With nothing hidden, the first step from the counts gains nothing."""
    problem = posed(factors, rule)
    prior = problem.prior()
    free = problem.best(prior)
    step = Step(RegressionModel(factors.terms, problem.mode(prior, free)), rule, prior, free)
    objective = total_log_likelihood(step.model, factors) + step.log_prior(factors)
    model = RegressionModel(factors.terms, problem.solution(prior, free), factors)
    return Outcome(model, factors, (objective, objective))


def total_log_likelihood(model: RegressionModel, factors: Factors) -> float:
    triangle = factors.joined("complete", "expected")
    return log_likelihood(triangle, model.terms, model.solution) + factors.surplus


@dataclass(frozen=True, eq=False)
class Step:
    """A model as the EM loop sees it. The prior stays the same through a run."""

    model: RegressionModel
    rule: Rule
    prior: RegressionPrior
    free: Floats

    @classmethod
    def first(cls, factors: Factors, rule: Rule, start: RegressionModel | None = None) -> Self:
        problem = posed(factors, rule)
        prior = problem.prior()
        free = problem.nearest(carried(start, factors.terms)) if start else problem.best(prior)
        return cls(
            RegressionModel(factors.terms, problem.mode(prior, free), factors), rule, prior, free
        )

    def m_step(self, statistics: Factors) -> Self:
        problem = Problem(statistics, self.rule)
        free = problem.best(self.prior)
        model = RegressionModel(statistics.terms, problem.mode(self.prior, free), statistics)
        return replace(self, model=model, free=free)

    def log_prior(self, statistics: Factors) -> float:
        variance = self.model.solution.variance
        distance = misfit(self.prior, self.free) / variance
        return -0.5 * (pseudo_rows(self.prior) * math.log(variance) + distance)


def carried(model: RegressionModel, terms: Terms) -> Floats:
    """A model's weights under other terms."""
    own = np.append(model.solution.weights, -model.terms.scales[-1])
    return (terms.transfer(model.terms) @ own)[:-1]


@dataclass(frozen=True)
class Soft:
    factors: Factors
    log_likelihood: float

    def __add__(self, other: Self) -> Self:
        return type(self)(self.factors + other.factors, self.log_likelihood + other.log_likelihood)


def marginalised(
    passes: PartPasses,
    settled: Factors,
    rule: Rule,
    limits: Limits,
    start: RegressionModel | None,
    checkpoint: Checkpoint | None,
) -> Outcome:
    """EM over the rows with empty predictors. `settled` holds all others, earlier batches too."""
    terms = settled.terms
    answered = settled.joined("complete", "expected")
    every = settled.joined("complete", "expected", "unanswered")

    def soft(model: RegressionModel, final: bool = False) -> Soft:
        return passes.total(lambda rows: Soft(*model.e_step(_gappy(rows), final)))

    def e_step(step: Step) -> tuple[Factors, float]:
        total = log_likelihood(answered, terms, step.model.solution)
        total += step.model.predictors.log_likelihood(every)
        found = soft(step.model)
        return settled + found.factors, total + found.log_likelihood

    factors = settled + passes.total(lambda rows: _counted(terms, _gappy(rows)))
    least_gain = limits.tol * float(factors.joined(*Factors.PARTS)[0, 0] ** 2)
    em: EM[Step] = EM(e_step, least_gain, False, limits.report, limits.watch.stop)

    def first() -> tuple[Run[Step], None]:
        begun = factors
        if rule.estimate != "ml" and not rule.prior:
            # The weak prior's scale must be the noise, without what rough fills add to it.
            plain = em.begin(Step.first(factors, Rule(intercept=rule.intercept)))
            begun = em.advance([plain], min(limits.max_iter, 50))[0].point.statistics
        return em.begin(Step.first(begun, rule, start)), None

    run, _ = em.finish(first, limits.max_iter, checkpoint)
    step = run.point.model
    last = soft(step.model, final=True).factors
    factors = settled + last
    model = RegressionModel(terms, Problem(factors, rule).solution(step.prior, step.free), factors)
    # The likelihood belongs to the parameters as they are returned.
    again = soft(model, final=True).factors
    surplus = total_log_likelihood(model, again) - total_log_likelihood(
        model, replace(last, surplus=0)
    )
    return Outcome(
        model, replace(factors, surplus=settled.surplus + surplus), run.history, bool(run.converged)
    )
