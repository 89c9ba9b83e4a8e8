"""The learning half of `LinearGaussian`: from the user's arguments to a `RegressionFit`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from softcount.arrays import pairwise_sum
from softcount.errors import SoftcountError, counted, listing, notice
from softcount.estimators.core import Core
from softcount.estimators.inputs import Inputs
from softcount.estimators.opening import opened
from softcount.estimators.regression import reading
from softcount.estimators.runs import watch_of
from softcount.families.columns import extend
from softcount.families.priors import NormalInverseGamma
from softcount.learning import settings
from softcount.learning.checkpoints import Watch, fingerprint
from softcount.learning.fit import announce_interrupted
from softcount.learning.passes import PartPasses
from softcount.learning.progress import Report, progress_bar
from softcount.learning.regression import exact, gradient
from softcount.learning.settings import remaining
from softcount.models.fit import Record
from softcount.models.regression.factors import Factors
from softcount.models.regression.fit import RegressionFit
from softcount.models.regression.model import RegressionModel
from softcount.models.regression.solving import Rule, Solution
from softcount.models.regression.terms import MOST_DEGREE, Terms
from softcount.models.source import Passes
from softcount.tables.columns import Column
from softcount.tables.encoding import Rows
from softcount.tables.inference import EMPTY
from softcount.tables.parts.base import Parts
from softcount.threads import one_blas_thread, spans

# Each solver's default max_iter and tol.
SOLVERS = {
    "exact": (1000, 1e-12),
    "gd": (100_000, 1e-14),
    "minibatch": (5000, 1e-6),
    "sgd": (2000, 1e-5),
}


class Training(Core[RegressionFit]):
    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, start: Any = None) -> Self:
        """Learn from a table, an array or a file. `y` and `sample_weight` may name columns of X.

        `start` is a regression on the same columns, whose coefficients begin descent or EM.
        """
        self._fit(X, y, sample_weight, start, online=False)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, start: Any, online: bool) -> None:
        opening = opened(self, reading.first_inputs, X, y, sample_weight)
        with progress_bar(self.progress, "Reading") as report, opening as inputs:
            inputs = reading.with_target(inputs)
            columns, library = reading.predictors(inputs, self.columns), inputs.table.library
            layout = self._layout(columns, str(inputs.target), library is not None, library)
            if start is not None:
                self._check_alike(start, layout, "start")
            self._learn(layout, inputs, start and start._fitted.model, None, report, online)

    def partial_fit(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, forget: float = 0.0
    ) -> Self:
        """Add more rows, with any new levels. "sgd" and "minibatch" take one epoch over them.

        `forget` is the share of their weight that the earlier rows lose first.
        """
        left = remaining(forget)
        if not hasattr(self, "_state"):
            self._fit(X, y, sample_weight, None, online=True)
            return self
        old = self._fitted_with_statistics()
        assert old.statistics
        old = replace(old, statistics=old.statistics * left)
        opening = opened(self, partial(reading.later_inputs, old), X, y, sample_weight)
        with progress_bar(self.progress, "Reading") as report, opening as inputs:
            if (table := reading.require_target(old, inputs).table).n_rows:
                asleep = [
                    c.name for c in old.columns if c.reason == EMPTY and c.name in table.places
                ]
                if woken := [name for name in asleep if table.labels(name).codes.any()]:
                    notice(f"Ignored {listing(woken)}, as it was empty in the first batch.")
                total, constants = float(inputs.weights.sum()), reading.constants(old)
                columns = extend(old.columns, table, None, total, False, constants)
                layout = self._layout(columns, old.target, old.named, old.library)
                self._check_alike(self, layout, "This model")
                start = None if layout.solver == "exact" else old.model
                self._learn(layout, inputs, start, old, report, online=True)
        return self

    def merge(self, other: Any) -> Self:
        """Add the statistics of a model that was fitted apart, in place, and solve exactly."""
        old = self._fitted_with_statistics()
        self._check_alike(other, old, "The other model")
        theirs = other._fitted_with_statistics()
        columns = reading.joined(old.columns, theirs.columns)
        same = dict(reading.constants(old).items() & reading.constants(theirs).items())
        columns = tuple(replace(column, constant=column.name in same) for column in columns)
        layout = replace(self._layout(columns, old.target, old.named, old.library), solver="exact")
        self._check_alike(self, layout, "This model")
        assert old.statistics
        with one_blas_thread():
            factors = Factors(layout.model.terms) + old.statistics + theirs.statistics
            outcome = exact.solve(factors, layout.rule)
        empty = Counter(self._record.empty_cells)
        empty.update(
            {
                old.target if n == theirs.target else n: x
                for n, x in other._record.empty_cells.items()
            }
        )
        self._keep(layout, outcome, self._record.n_rows + other._record.n_rows, empty)
        return self

    def _check_alike(self, other: Any, layout: RegressionFit, what: str) -> None:
        if not isinstance(other, Training):
            raise SoftcountError(f"{what} must be a fitted LinearGaussian.")
        reading.joined(layout.columns, other._fitted.columns)
        if (degree := other._fitted.model.terms.degree) != layout.model.terms.degree:
            raise SoftcountError(
                f"{what} has degree {degree}, not {layout.model.terms.degree}. Fit it anew."
            )

    def _layout(
        self, columns: tuple[Column, ...], target: str, named: bool, library: str | None
    ) -> RegressionFit:
        """What will be learned, with no parameters yet."""
        terms = Terms.blank(columns, settings.whole("degree", self.degree, 1, MOST_DEGREE))
        solver, rule = settings.one_of("solver", self.solver, tuple(SOLVERS)), self._rule(target)
        if solver != "exact" and rule.estimate == "bayes":
            raise SoftcountError("estimate='bayes' has a closed form, so it needs solver='exact'.")
        blank = RegressionModel(terms, Solution(np.zeros(terms.size), 1.0, 0))
        return RegressionFit(
            blank, columns, named, library, target=target, rule=rule, solver=solver
        )

    def _rule(self, target: str) -> Rule:
        estimate = settings.one_of("estimate", self.estimate, ("ml", "map", "bayes"))
        penalty, prior = settings.number("penalty", self.penalty, 0), self.prior
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise SoftcountError(
                f"fit_intercept must be True or False, not {self.fit_intercept!r}."
            )
        if penalty > 1e100:
            raise SoftcountError("penalty must be 1e100 at most.")
        if isinstance(prior, Mapping) and list(prior) == [target]:
            prior = prior[target]
        if prior is not None and not isinstance(prior, NormalInverseGamma):
            raise SoftcountError(
                f"prior must be a NormalInverseGamma, alone or in a dict under {target!r}."
            )
        if prior and estimate == "ml":
            raise SoftcountError("A prior needs estimate='map' or 'bayes', not 'ml'.")
        if prior and penalty:
            raise SoftcountError("penalty is a prior too. Give one or the other.")
        return Rule(estimate, bool(self.fit_intercept), penalty, prior)

    def _limits(self, solver: str, report: Report | None, watch: Watch) -> exact.Stopping:
        max_iter, tol = SOLVERS[solver]
        return exact.Stopping(
            max_iter if self.max_iter is None else settings.whole("max_iter", self.max_iter, 0),
            tol if self.tol is None else settings.number("tol", self.tol, 0),
            report,
            watch,
        )

    def _learn(
        self,
        layout: RegressionFit,
        inputs: Inputs,
        start: RegressionModel | None,
        old: RegressionFit | None,
        report: Report | None,
        online: bool = False,
    ) -> None:
        watch = watch_of(self, start and start.solution, old is None)
        blank, limits = layout.model.terms, self._limits(layout.solver, report, watch)
        target, size = layout.target, blank.block_size
        with self._threads() as threads, one_blas_thread():
            parts = inputs.parts()
            rows = parts.map(lambda own: reading.encoded(own, blank, target, threads)[0]).kept()
            passes = PartPasses(
                rows.map(lambda own: Passes([own[span] for span in spans(len(own), size)], threads))
            )
            survey = exact.first_pass(passes, blank)
            parts.release()
            empty = Counter(
                dict(zip([*blank.slots, layout.target], survey.n_missing.tolist(), strict=True))
            )
            factors = survey.factors + old.statistics if old and old.statistics else survey.factors
            gappy = [name for name in blank.slots if empty[name]]
            if layout.solver == "exact" and gappy:
                checkpoint = watch.checkpoint(lambda: (layout.columns, fingerprint(rows)))
                with watch.listening():
                    outcome = exact.solve_by_em(
                        passes, factors, layout.rule, limits, start, checkpoint
                    )
            elif layout.solver == "exact":
                outcome = exact.solve(factors, layout.rule)
            elif gappy:
                raise SoftcountError(
                    f"There are empty cells in {listing(gappy)}, which only solver='exact' "
                    "marginalises."
                )
            else:
                problem = exact.problem_of(factors, layout.rule)
                schedule = self._schedule(layout, rows, old)
                if online and schedule:
                    limits = limits._replace(max_iter=1)
                with watch.listening():
                    outcome = gradient.solve_by_descent(
                        problem, schedule, self.learning_rate, limits, start
                    )
        n_rows = survey.n_rows
        if old and old.record:
            n_rows += old.record.n_rows
            empty.update(old.record.empty_cells)
        self._keep(layout, outcome, n_rows, empty)
        if announce_interrupted(self._record, watch):
            return
        if not outcome.converged and limits.tol and limits.max_iter > online:
            is_em = layout.solver == "exact"
            notice(
                f"{'EM' if is_em else 'Gradient descent'} did not converge in "
                f"{counted(limits.max_iter, 'step' if is_em else 'epoch')}. Raise max_iter or tol"
                f"{'' if is_em else ', or use the exact solver'}."
            )

    def _schedule(
        self,
        layout: RegressionFit,
        parts: Parts[Rows],
        old: RegressionFit | None,
    ) -> gradient.Batches | None:
        rate, batch = self.learning_rate, {"sgd": 1, "gd": None}.get(layout.solver)
        if rate is not None and not settings.number("learning_rate", rate, 0):
            raise SoftcountError("learning_rate must be above 0.")
        n_answered, weight = parts.total(_answered, pairwise_sum)
        if layout.solver == "minibatch":
            batch = min(settings.whole("batch_size", self.batch_size, 1), n_answered or 1)
        random = self._generator(None)
        if old and old.record:  # the same batch again is visited in another order
            random = np.random.default_rng([int(random.integers(2**63)), old.record.n_rows])
        return gradient.Batches(parts, batch, n_answered, weight, random) if batch else None

    def _keep(
        self,
        layout: RegressionFit,
        outcome: exact.SolverResult,
        n_rows: int,
        empty: Mapping[str, int],
    ) -> None:
        model, factors = outcome.model, outcome.factors
        weight = factors.weight
        record = Record(
            n_rows, round(weight) if abs(weight - round(weight)) < 1e-12 * weight else weight,
            dict(empty), model.log_likelihood(factors), outcome.history,
            outcome.converged, 1, 1, 1,
        )  # fmt: skip
        self._state = replace(layout, model=model, statistics=factors, record=record)
        _announce_collinear(self._state)


def _answered(rows: Rows) -> tuple[int, float]:
    """The number and the weight of the rows that have a target."""
    shown = ~np.isnan(rows.values[2][:, 0])
    return int(shown.sum()), float(rows.weights.sum(where=shown))


def _announce_collinear(fitted: RegressionFit) -> None:
    """A constant column beside an intercept has had its own notice."""
    terms, aliased, rule = fitted.model.terms, set(fitted.model.solution.aliased), fitted.rule
    told = {column.name for column in fitted.columns if column.constant and rule.intercept}
    slots = {name: range(terms.size)[terms.slots[name]] for name in terms.names if name not in told}
    if names := [name for name, own in slots.items() if aliased.intersection(own)]:
        notice(
            f"Collinear predictors: {listing(names)}{' and the intercept' * (0 in aliased)}. The "
            "rows cannot tell their coefficients apart, so "
            f"{'the prior decides' if rule.shrinks else 'the shortest are taken'}. Use more rows, "
            f"fewer columns{' or powers' * (terms.degree > 1)}, or a penalty."
        )
