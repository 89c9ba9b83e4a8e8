"""One real column that is Gaussian about a linear function of others."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from softcount.arrays import LAST_DIGITS, Flags, Floats, Integers, Values, ratio, read_only
from softcount.errors import SoftcountError
from softcount.families.entries import Entry, Slot
from softcount.families.gaussian import prior_scale
from softcount.families.gaussian.base import (
    COEFFICIENT,
    COLLAPSED,
    FLOOR,
    INTERCEPT,
    LOG_TAU,
    VARIANCE,
    Gaussian,
)
from softcount.families.gaussian.joint import NO_FILLS, NO_GAPS
from softcount.families.gaussian.least_squares import COLLINEAR, regress, residual_squares
from softcount.families.statistics import Sums
from softcount.kernels.joint import joint_moments
from softcount.threads import Threads


class PredictiveVariance(NamedTuple):
    """A line's `jensen_gap`, which grows away from its rows: base + ½ |root (x - centre)|²."""

    base: Floats  # (states, 1)
    centres: Floats  # (states, predictors)
    roots: Floats  # (states, directions, predictors)

    def at(self, values: Floats, states: Any) -> Floats:
        """For a state per row, or one for all."""
        offsets, roots = values[:, :-1] - self.centres[states], self.roots[states]
        steps = offsets @ roots.T if roots.ndim == 2 else (roots @ offsets[:, :, None])[:, :, 0]
        return np.asarray(self.base[states, 0] + 0.5 * np.einsum("ij,ij->i", steps, steps))

    def total(self, statistics: Sums) -> float:
        count, means = statistics["count"][:, 0], statistics["mean"]
        scatter = statistics["scatter"].reshape(len(count), means.shape[1], -1)[:, :-1, :-1]
        within = (self.roots @ scatter * self.roots).sum()
        return float(count @ self.at(means, np.arange(len(count))) + 0.5 * within)


class LinearGaussianFamily(Gaussian):
    """The columns are the predictors, then the response. Statistics are their joint moments.

    Its own passes see complete rows. A gap in a predictor needs a model of that predictor.
    """

    declarations = (INTERCEPT, COEFFICIENT, VARIANCE)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def n_predictors(self) -> int:
        return len(self.columns) - 1

    def slots(self, part: str) -> list[Slot]:
        names = self.names
        if part == "scatter":
            return [(names[-1], tuple(json.dumps([a, b]) for a in names for b in names))]
        labels = {"coefficient": names[:-1], "count": names, "mean": names}
        return [(names[-1], labels.get(part))]

    def entries(self, parts: Mapping[str, Floats]) -> list[Entry]:
        return [entry for entry in super().entries(parts) if entry.values.size]

    @cached_property
    def lines(self) -> Floats:
        """Per state: the coefficients, the intercept, 1 / sd and log sd."""
        intercepts, coefficients, variances = (self.parameters[p] for p in self.parameter_parts)
        return np.hstack([coefficients, intercepts, variances**-0.5, 0.5 * np.log(variances)])

    def prepare(self, values: Floats) -> tuple[Floats, Flags]:
        """The rows, with zeros for those that are incomplete, and which are complete."""
        complete = ~np.isnan(values.sum(axis=1))
        return read_only(np.where(complete[:, None], values, 0.0)), complete

    def add_log_probability(self, block: tuple[Floats, Flags], out: Floats) -> None:
        (values, complete), lines = block, self.lines
        scores = lines[:, :-3] @ values[:, :-1].T + lines[:, -3:-2]
        scores -= values[:, -1]
        scores *= lines[:, -2:-1]
        with np.errstate(over="ignore"):
            out -= (0.5 * (scores * scores + LOG_TAU) + lines[:, -1:]) * complete
        if self.jensen_gap:
            for state in range(self.n_states):
                out[state] -= self.jensen_gap.at(values, state) * complete

    def statistics(self, block: tuple[Floats, Flags], weights: Floats) -> Sums:
        (values, complete), states, size = block, len(weights), len(self.names)
        (count, mean, centres), scatter = np.zeros((3, states, size)), np.empty((states, size**2))
        square = scatter.reshape(states, size, size)
        joint_moments(values, NO_GAPS, NO_FILLS, centres, weights * complete, count, mean, square)
        return self.statistics_type({"count": count, "mean": mean, "scatter": scatter})

    def least_squares(self, statistics: Sums) -> tuple[Floats, Floats]:
        """Each state's intercept and coefficients, whatever is fixed."""
        return regress(statistics)

    def _residual_squares(self, statistics: Sums) -> Floats:
        intercepts, coefficients = self.parameters["intercept"], self.parameters["coefficient"]
        return residual_squares(statistics, intercepts, coefficients)

    def with_scale(
        self, pooled: Sums, known: Sums | None, values: Values, threads: Threads
    ) -> Self:
        """The typical variance is one of residuals. The response alone gives a first guess."""
        counted, response = known or pooled, values[:, -1:]
        squares = residual_squares(counted, *self.least_squares(counted))[:, 0]
        real = squares > np.maximum(
            COLLINEAR * counted["scatter"][:, -1],
            counted["count"][:, -1] * (LAST_DIGITS * counted["mean"][:, -1]) ** 2,
        )
        variances = np.sort(squares[real] / counted["count"][real, -1])
        candidates = list(variances[(len(variances) - 1) // 4 :][:1])
        if not (known and candidates):
            some = response[:: 1 + len(response) // 250_000]
            candidates += list(prior_scale.of_hidden_states(some, self.n_states, threads))
        last_resort = self.user_prior["spread"].min() if self.user_prior else 1.0
        typical = min((guess for guess in candidates if guess > 1e-240), default=last_resort)
        observed = response[~np.isnan(response)]
        guess = (
            (observed.mean(), 0.0, max(observed.var(), typical))
            if len(observed)
            else (0, 0, typical)
        )
        parameters = {
            part: np.full((self.n_states, self.width(part)), value, float)
            for part, value in zip(self.parameter_parts, guess, strict=True)
        }
        return replace(self, typical=np.array([typical]), parameters=parameters)

    def best_coefficients(self, statistics: Sums) -> tuple[Floats, Floats]:
        """`least_squares`, but for what is fixed."""
        intercepts, coefficients = self.least_squares(statistics)
        fixed = self.fixed.get("intercept")
        if fixed is not None:
            intercepts = np.where(fixed, self.parameters["intercept"], intercepts)
            coefficients = np.where(fixed, self.parameters["coefficient"], coefficients)
        return intercepts, coefficients

    def averaged(self, values: Floats) -> Floats:
        """Where the variance is shared, the mean over states."""
        return np.full_like(values, values.mean()) if self.shared else values

    def estimate(self, statistics: Sums) -> dict[str, Floats]:
        intercepts, coefficients = self.best_coefficients(statistics)
        count = statistics["count"][:, :1]
        squares = self.averaged(residual_squares(statistics, intercepts, coefficients))
        rows = self.averaged(count + self.extra_rows)
        variances = ratio(squares + self.pseudo_rows * self.scale, rows + self.pseudo_rows)
        return {
            "intercept": np.where(count > 0, intercepts, np.nan),
            "coefficient": np.where(count > 0, coefficients, np.nan),
            "variance": np.where(rows > 0, np.maximum(variances, FLOOR * self.scale), np.nan),
        }

    def _log_probability(self, count: Floats | float, squares: Floats) -> float:
        variances = self.parameters["variance"]
        return -0.5 * float((count * (LOG_TAU + np.log(variances)) + squares / variances).sum())

    def expected_log_probability(self, statistics: Sums) -> float:
        logs = self._log_probability(statistics["count"][:, :1], self._residual_squares(statistics))
        return logs - (self.jensen_gap.total(statistics) if self.jensen_gap else 0.0)

    def log_prior(self) -> float:
        if self.prior:
            return float(np.sum(super().log_prior())) + self._log_probability(
                self.extra_rows, np.zeros(1)
            )
        if not self.pseudo_rows:
            return 0.0
        return self._log_probability(self.pseudo_rows, self.pseudo_rows * self.scale)

    def degenerate_log_likelihood(self, statistics: Sums) -> Floats:
        count = statistics["count"][:, :1]
        flat = self.averaged(
            self._residual_squares(statistics)
        ) < COLLAPSED * self.scale * self.averaged(count)
        flat &= self.free("variance")
        narrowing = np.maximum(self.scale / self.parameters["variance"], 1.01)
        return np.asarray(0.5 * count * np.log(np.where(flat, narrowing, 1.0)))[:, 0]

    def heights(self, values: Floats, states: Integers) -> Floats:
        """Of the lines at the rows' predictors, for a state per row or one for all."""
        lines = self.lines[states]
        return np.asarray((lines[..., :-3] * values[:, :-1]).sum(axis=-1) + lines[..., -3])

    def given_predictors(self, values: Floats, states: Integers) -> Any:
        """The response's frozen SciPy distribution in each row."""
        from scipy.stats import norm

        return norm(self.heights(values, states), 1 / self.lines[states, -2])

    def responses(self, values: Floats, states: Integers, random: np.random.Generator) -> Floats:
        """A draw from `given_predictors`, without the millisecond that freezing takes."""
        return random.normal(self.heights(values, states), 1 / self.lines[states, -2])

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        result, gaps = values.copy(), np.isnan(values[:, -1])
        result[gaps, -1] = self.responses(values[gaps], states[gaps], random)
        return result

    def checked(self) -> Self:
        self.require(self.parameters["variance"] > 1e-280, "variance", "must be positive")
        if (self.free("coefficient") != self.free("intercept")).any():
            raise SoftcountError(
                f"The intercept and coefficients of {self.columns[-1].name!r} are held together "
                "or not at all."
            )
        return self
