"""Zero inflation: a cell is 0 with probability π, and otherwise follows the inner family.

The inner family sees a zero as a gap. If it is one of counts, it can give zeros too, with
probability p₀. Then the source of a zero is hidden, and a part π / (π + (1 - π) p₀) of each is
counted as inflation.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from softcount.arrays import Floats, Integers, Values, log, ratio
from softcount.families.base import Family, PriorRule, weighted_logs
from softcount.families.distribution import is_discrete, moments_of
from softcount.families.gamma import Gamma
from softcount.families.kinds import Kind, register
from softcount.families.negative_binomial import NegativeBinomial
from softcount.families.parameters import Domain, Parameter
from softcount.families.poisson import Count
from softcount.families.statistics import Sums
from softcount.families.transforms.family import Transformed
from softcount.families.transforms.lognormal import Lognormal
from softcount.families.wrapper import Wrapper
from softcount.tables.kinds import Support

INFLATION = Parameter("zero_inflation", Domain.PROBABILITY, counted_by="zeros")


class InflatedBlock(NamedTuple):
    """A case of zero is a column, or under a regression a row, since p₀ differs between those."""

    inner: Any
    cells: Any  # (rows, cases + columns): 1 for each case of zero, and then for each other cell
    owners: Integers  # the column of each case, among the inflated ones
    zeros: Any  # if the inner family can give zeros, its block with a row for each case


@dataclass(frozen=True, eq=False)
class ZeroInflated(Wrapper):
    """The prior is `pseudo_rows` rows in each state, at the `overall` inflation of each column."""

    pseudo_rows: float = 0.0
    overall: Floats | float = 0.5

    own_declarations = (INFLATION,)
    own_statistics = ("zeros", "others")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._has_own_zeros:
            self.declare(hides_cells=True, conjugate=None)

    @property
    def _has_own_zeros(self) -> bool:
        return self.columns[0].is_count

    def inner_values(self, values: Floats) -> Floats:
        result = values.copy()
        cells = self.cells(result)
        cells[:, self.places] = np.where(cells[:, self.places] == 0, np.nan, cells[:, self.places])
        return result

    def prepare(self, values: Floats) -> InflatedBlock:
        inner, cells = self.inner, self.cells(values)[:, self.places]
        is_zero, is_other, owners = cells == 0, cells > 0, np.arange(len(self.places))
        if self.design:
            is_known = ~np.isnan(values).any(axis=1, keepdims=True)
            is_zero, is_other = is_zero & is_known, is_other & is_known
        table, zeros = np.hstack([is_zero, is_other], dtype=np.float64), None
        if self._has_own_zeros and self.design:
            rows = np.flatnonzero(is_zero)
            cases = sparse.eye_array(len(values), format="csc")[:, rows]
            table = sparse.hstack([cases, sparse.csc_array(table[:, 1:])], format="csr")
            owners, zeros = 0 * rows, inner.prepare(values[rows])
        elif self._has_own_zeros:
            zeros = inner.prepare(np.where(np.eye(len(owners)), 0.0, np.nan))
        return InflatedBlock(inner.prepare(self.inner_values(values)), table, owners, zeros)

    @cached_property
    def _logs(self) -> tuple[Floats, Floats]:
        """log π and log (1 - π)."""
        inflation = self.parameters[INFLATION.name]
        return log(inflation), log(1 - inflation)

    def _zero_logs(self, block: InflatedBlock) -> tuple[Floats, Floats]:
        """Give by state and case the log probability of a zero by inflation, and in any way."""
        inflated, other = (logs[:, block.owners] for logs in self._logs)
        if block.zeros is None:
            return inflated, inflated
        other = np.ascontiguousarray(other)
        self.inner.add_log_probability(block.zeros, other)
        return inflated, np.logaddexp(inflated, other)

    def add_log_probability(self, block: InflatedBlock, out: Floats) -> None:
        self.inner.add_log_probability(block.inner, out)
        logs = np.hstack([self._zero_logs(block)[1], self._logs[1]])
        is_impossible = np.isneginf(logs)
        out += np.where(is_impossible, 0.0, logs) @ block.cells.T
        if is_impossible.any():
            out[(1.0 * is_impossible) @ block.cells.T > 0] = -np.inf

    def statistics(self, block: InflatedBlock, weights: Floats) -> Sums:
        inner = self.inner.statistics(block.inner, weights)
        zeros, others = np.hsplit(weights @ block.cells, [len(block.owners)])
        by_column = 1.0 * (block.owners[:, None] == np.arange(len(self.places)))
        if block.zeros is not None and len(block.owners):
            part: Any = 0.5
            if self.parameters:
                inflated, either = self._zero_logs(block)
                part = np.exp(inflated - np.where(np.isneginf(either), 0.0, either))
            zeros, rest = zeros * part, np.ascontiguousarray(zeros * (1 - part))
            inner += self.inner.statistics(block.zeros, rest)
            others = others + rest @ by_column
        return type(inner)({**inner.parts, "zeros": zeros @ by_column, "others": others})

    def own_estimates(self, statistics: Sums) -> dict[str, Floats]:
        rows = statistics["zeros"] + statistics["others"] + self.pseudo_rows
        inflation = ratio(statistics["zeros"] + self.pseudo_rows * self.overall, rows)
        is_kept = np.isnan(inflation) | self.fixed.get(INFLATION.name, False)
        present = self.parameters.get(INFLATION.name, 0.5)
        return {INFLATION.name: np.where(is_kept, present, inflation)}

    def _log_probability_of(self, zeros: Any, others: Any) -> Floats:
        return weighted_logs(zeros, self._logs[0]) + weighted_logs(others, self._logs[1])

    def own_log_probability(self, statistics: Sums) -> Floats:
        return self._log_probability_of(statistics["zeros"], statistics["others"])

    def with_prior(self, rule: PriorRule, pooled: Sums) -> Self:
        zeros, others = (pooled[part].sum(axis=0) for part in self.own_statistics)
        overall = (zeros + 0.5) / (zeros + others + 1)
        return replace(
            super().with_prior(rule, pooled), pseudo_rows=rule.pseudo_rows, overall=overall
        )

    def own_log_prior(self) -> Floats:
        rows = self.pseudo_rows * self.free(INFLATION.name)
        return self._log_probability_of(rows * self.overall, rows * (1 - self.overall))

    def observed_rows(self, statistics: Sums) -> Floats:
        return (statistics["zeros"] + statistics["others"])[:, -1]

    def linearized(self, values: Values) -> Values:
        return self.inner.linearized(values) if self._has_own_zeros else super().linearized(values)

    def coordinates(self, values: Values, weights: Floats) -> Values:
        if self._has_own_zeros:
            return self.inner.coordinates(values, weights)
        is_positive = np.sign(self.cells(values)[:, self.places])
        indicators = Family.coordinates(self, is_positive, weights)
        return np.hstack([super().coordinates(values, weights), indicators / 2])

    # Using

    def outer_distribution(self, inner: Any, place: int, states: Integers) -> Any:
        inflation = self.parameters[INFLATION.name][states, self.places.index(place)]
        return (InflatedCounts if is_discrete(inner) else Inflated)(inner, inflation)

    def draw(self, values: Values, states: Integers, random: np.random.Generator) -> Values:
        drawn = np.array(self.inner.draw(self.inner_values(values), states, random))
        inflation = self.parameters[INFLATION.name][states]
        drawn[:, self.places] *= random.random(inflation.shape) >= inflation
        return np.where(np.isnan(self.cells(values)), drawn, self.cells(values))


@dataclass(frozen=True)
class Inflated:
    """A distribution with a further mass at 0, with the methods of a frozen one in SciPy."""

    inner: Any
    inflation: Floats

    def mean(self) -> Floats:
        return (1 - self.inflation) * moments_of(self.inner)[0]

    def var(self) -> Floats:
        means, variances = moments_of(self.inner)
        return (1 - self.inflation) * (variances + self.inflation * means**2)

    def cdf(self, values: Any) -> Floats:
        inner = (1 - self.inflation) * self.inner.cdf(values)
        return np.asarray(self.inflation * (np.asarray(values) >= 0) + inner)

    def logcdf(self, values: Any) -> Floats:
        inner = log(1 - self.inflation) + self.inner.logcdf(values)
        return np.asarray(np.logaddexp(log(self.inflation * (np.asarray(values) >= 0)), inner))

    def logsf(self, values: Any) -> Floats:
        inner = log(1 - self.inflation) + self.inner.logsf(values)
        return np.where(np.asarray(values) < 0, 0.0, inner)

    def ppf(self, probability: Any) -> Floats:
        rest = ratio(probability - self.inflation, 1 - self.inflation, 0.0)
        return np.where(rest > 0, self.inner.ppf(rest.clip(1e-300, 1)), 0.0)


class InflatedCounts(Inflated):
    def pmf(self, values: Any) -> Floats:
        inner = (1 - self.inflation) * self.inner.pmf(values)
        return np.asarray(self.inflation * (np.asarray(values) == 0) + inner)

    def logpmf(self, values: Any) -> Floats:
        inner = log(1 - self.inflation) + self.inner.logpmf(values)
        return np.asarray(np.logaddexp(log(self.inflation * (np.asarray(values) == 0)), inner))


def without_heap_at_zero(distribution: Any) -> tuple[Any, Floats | float]:
    """Split a distribution into what has a density or counts, and any further mass at 0."""
    if isinstance(distribution, Inflated) and not is_discrete(distribution):
        return distribution.inner, distribution.inflation
    return distribution, 0.0


class InflatedKind(Kind):
    """Adds zero inflation to the kind that follows it among a class's bases."""

    wrappers: ClassVar[tuple[type[Wrapper], ...]] = (ZeroInflated,)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The declarations of all the parameters that a column of this kind may have."""
        return *super().parameters, INFLATION

    @property
    def regression_parameters(self) -> tuple[Parameter, ...]:
        """Those of a response, whose inflation does not depend on the predictors."""
        return *super().regression_parameters, INFLATION


@register
class ZeroCount(InflatedKind, Count):
    """Counts with more zeros than a Poisson has. The parameters are `rate` and `zero_inflation`.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"visits": ZeroCount()}, estimate="ml")
    >>> round(model.fit({"visits": [0, 0, 0, 4, 6]}).query("visits")[0], 3)
    0.6
    """

    name = "zero+count"


@register
class ZeroNegativeBinomial(InflatedKind, NegativeBinomial):
    """Overdispersed counts with further zeros, whose probability is the `zero_inflation`.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"visits": ZeroNegativeBinomial()}, estimate="ml")
    >>> round(model.fit({"visits": [0, 0, 0, 0, 5, 9, 20, 14]}).query("visits")[0], 3)
    0.5
    """

    name = "zero+negative-binomial"


@register
class ZeroGamma(InflatedKind, Gamma):
    """Amounts that are 0 with probability `zero_inflation`, and otherwise gamma.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"rain": ZeroGamma()}, estimate="ml")
    >>> round(model.fit({"rain": [0, 0, 1.5, 6.5]}).query("rain").mean, 6)
    2.0
    """

    name = "zero+gamma"
    support = Support.NON_NEGATIVE


@register
class ZeroLognormal(InflatedKind, Lognormal):
    """Amounts that are 0 with probability `zero_inflation`, and otherwise log-normal.

    The amounts above 0 are correlated with other columns, as those of `Lognormal` are.

    Examples
    --------
    >>> from softcount import Mixture
    >>> model = Mixture(1, columns={"debt": ZeroLognormal()}).fit({"debt": [0, 0, 100, 900]})
    >>> model.query("debt").interval(0.9)[0]
    0.0
    """

    name = "zero+lognormal"
    support = Support.NON_NEGATIVE
    wrappers = (Transformed, ZeroInflated)
