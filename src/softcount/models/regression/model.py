"""A fitted regression, and what it says about encoded rows with or without gaps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softcount.arrays import Flags, Floats, Integers
from softcount.errors import SoftcountError, listing
from softcount.families.gaussian.base import LOG_TAU
from softcount.models.fit import Fit
from softcount.models.regression.factors import Factors, stacked
from softcount.models.regression.predictors import Completions, Predictors
from softcount.models.regression.solving import Rule, Solution, log_likelihood
from softcount.models.regression.terms import Terms
from softcount.tables.encoding import Rows

MOST_COMPLETIONS = 1 << 17  # of one row
AT_ONCE = 1 << 21  # numbers in a working array
REACH = 7.0  # of the grid over an empty predictor, in standard deviations


def predictor_gaps(rows: Rows) -> Flags:
    """(rows, the reals and then the categories)."""
    return np.hstack([np.isnan(rows.values[0]), rows.values[1] == 0])


@dataclass(frozen=True, eq=False)
class RegressionModel:
    terms: Terms
    solution: Solution
    factors: Factors | None = None  # they give the predictors' model; None if written by hand

    def n_parameters(self) -> int:
        return self.solution.rank + 1

    @cached_property
    def predictors(self) -> Predictors:
        assert self.factors
        return Predictors.of(self.factors)

    def means(self, reals: Floats, codes: Integers) -> Floats:
        """Less the target's centre."""
        return self.terms.features(reals, codes) @ self.solution.weights

    def loadings(self, found: Completions) -> Floats:
        """(completions, gaps): how the mean moves with each independent part of the gaps."""
        slopes = self.solution.weights[self.terms.linear] / self.terms.scales[:-1]
        return slopes @ found.roots

    def pieces(
        self, rows: Rows, curved: bool = True, fine: bool = False
    ) -> Iterator[tuple[Integers, Completions]]:
        """Some of the rows at a time, with their completions given the predictors that they show.

        Under powers the target is not linear in an empty real, which therefore takes a grid of
        values, unless the target plays no part and `curved` is false. A `fine` grid has room for
        the quantiles of the predictor itself.
        """
        terms, gaps = self.terms, predictor_gaps(rows)
        reals, codes, _ = rows.values
        whole, width = ~gaps.any(axis=1), len(terms.reals)
        if n_rows := int(whole.sum()):
            roots, own = np.empty((n_rows, width, 0)), slice(None) if whole.all() else whole
            found = Completions(np.arange(n_rows), np.zeros(n_rows), codes[own], reals[own], roots)
            yield np.flatnonzero(whole), found
        if not len(places := np.flatnonzero(~whole)):
            return
        gaps = gaps[places]
        if not self.factors:
            raise self._refusal(gaps[0], "a model written from parameters has no model of them")
        curved, n_empty = curved and terms.degree > 1, gaps[:, :width].sum(axis=1)
        nodes = (gaps[:, :width] * (self._nodes if curved else 1)).max(axis=1, initial=1)
        if curved and fine:
            nodes = np.maximum(nodes, (4096 ** (1 / np.maximum(n_empty, 1))).astype(np.intp))
        counts = np.log(nodes) * n_empty
        counts += gaps[:, width:] @ np.log([len(column.levels) for column in terms.categories])
        if counts.max() > math.log(MOST_COMPLETIONS):
            cause = f"marginalising them in one row would take over {MOST_COMPLETIONS:,} cases"
            raise self._refusal(gaps[counts.argmax()], cause)
        room = AT_ONCE // (terms.size + width * n_empty.max())
        ends = np.flatnonzero(np.diff(np.cumsum(np.exp(counts).round()) // max(room, 1))) + 1
        for some in np.split(np.arange(len(places)), ends):
            found = self.predictors.completions(reals[places[some]], codes[places[some]])
            if curved:
                found = _on_grid(found, nodes[some][found.owners], n_empty[some][found.owners])
            yield places[some], found

    def _refusal(self, gaps: Flags, cause: str) -> SoftcountError:
        names = [name for name, gap in zip(self.terms.slots, gaps, strict=True) if gap]
        return SoftcountError(
            f"There are empty or unknown cells in {listing(names)}, and {cause}. Fill the cells, "
            "or fit without these columns."
        )

    @cached_property
    def _nodes(self) -> Integers:
        """Per real, enough grid points that the mean moves under σ from one to the next."""
        terms = self.terms
        weights = self.solution.weights[1 : terms.bounds[0]].reshape(-1, terms.degree)
        reach = ((terms.high - terms.centres) / terms.scales)[:-1, None, None]
        powers = np.arange(terms.degree)[:, None]
        slopes = weights[:, :, None] * (powers + 1) * (reach * np.linspace(-1, 1, 33)) ** powers
        steep = abs(slopes.sum(axis=1)).max(axis=1) * self.predictors.spreads()
        needed = 2.5 * REACH * np.hypot(1.2, steep / math.sqrt(self.solution.variance))
        return np.asarray(np.minimum(needed, 2 * MOST_COMPLETIONS).astype(np.intp) + 1)

    def given(self, found: Completions, targets: Floats) -> Completions:
        """The completions once each row's target, unless it is NaN, is known too."""
        loadings, noise = self.loadings(found), self.solution.variance
        variances = noise + (loadings**2).sum(axis=1)
        errors = (targets - self.terms.centres[-1])[found.owners]
        errors -= self.means(found.reals, found.codes)
        shown, errors = ~np.isnan(errors), np.nan_to_num(errors)
        with np.errstate(over="ignore"):
            logs = -0.5 * shown * (LOG_TAU + np.log(variances) + errors**2 / variances)
        moves = (found.roots @ loadings[:, :, None])[:, :, 0]
        narrowing = shown / (variances + np.sqrt(variances) * math.sqrt(noise))
        return found._replace(
            logs=found.logs + logs,
            reals=found.reals + moves * (errors / variances)[:, None],
            roots=found.roots - moves[:, :, None] * (narrowing[:, None] * loadings)[:, None, :],
        )

    def e_step(self, rows: Rows, final: bool) -> tuple[Factors, float]:
        """The E-step on rows with empty predictors, and the log probability of all they show.

        The `final` one adds what standard errors and the target's own likelihood need.
        """
        terms, total = self.terms, 0.0
        result, targets = Factors(terms), rows.values[2][:, 0]
        for part, chosen in ("expected", ~np.isnan(targets)), ("unanswered", np.isnan(targets)):
            own = rows[chosen]
            for places, before in self.pieces(own, curved=part == "expected"):
                weights, shown = own.weights[places], own.values[2][places]
                after = self.given(before, shown[:, 0])
                shares, scores = after.shares()
                total += float(weights @ scores)
                triangle = self._triangle(after, shown, shares * weights[after.owners])
                extra = {}
                if final and part == "expected":
                    surplus = float(weights @ (scores - before.shares()[1]))
                    surplus -= log_likelihood(triangle, terms, self.solution)
                    extra = {"telling": self._telling(before, weights), "surplus": surplus}
                result += Factors(terms, **{part: triangle}, **extra)  # type: ignore[arg-type]
        return result, total

    def _triangle(self, found: Completions, targets: Floats, weights: Floats) -> Floats | None:
        terms = self.terms
        filled = Rows((found.reals, found.codes, targets[found.owners]), weights)
        roots = found.roots.mT * np.sqrt(weights)[:, None, None] / terms.scales[:-1]
        roots = roots[roots.any(axis=2)]
        spread = np.zeros((min(roots.shape), terms.size + 1))
        if len(spread):
            spread[:, terms.linear] = np.linalg.qr(roots, mode="r")
        return stacked(terms.triangle(filled[weights > 0]), spread)

    def _telling(self, found: Completions, weights: Floats) -> Floats | None:
        """A row counts with its expected terms, and for less as its gaps add to the noise."""
        shares, noise = found.shares()[0], self.solution.variance
        features = self.terms.features(found.reals, found.codes)
        means = features @ self.solution.weights
        apart = (means - found.total(shares * means)[found.owners]) ** 2
        variances = noise + found.total(shares * (apart + (self.loadings(found) ** 2).sum(axis=1)))
        rows = (
            found.total(shares[:, None] * features) * np.sqrt(weights * noise / variances)[:, None]
        )
        return stacked(np.pad(rows, ((0, 0), (0, 1))))


def _on_grid(found: Completions, nodes: Integers, n_empty: Integers) -> Completions:
    """The trapezoid rule, whose error falls faster than any power for such smooth integrands."""
    counts = nodes**n_empty
    copies, numbers = found.repeated(counts)
    nodes, n_empty = nodes.repeat(counts)[:, None], n_empty.repeat(counts)[:, None]
    axes = np.arange(found.roots.shape[2])
    spacing, used = 2 * REACH / nodes, axes < n_empty
    points = used * ((numbers[:, None] // nodes ** (axes * used) % nodes + 0.5) * spacing - REACH)
    return copies._replace(
        logs=copies.logs + (used * (np.log(spacing) - (LOG_TAU + points**2) / 2)).sum(axis=1),
        reals=copies.reals + (copies.roots @ points[:, :, None])[:, :, 0],
        roots=copies.roots[:, :, :0],
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionFit(Fit):
    model: RegressionModel = field(kw_only=False)  # type: ignore[assignment]
    statistics: Factors | None = None  # type: ignore[assignment]
    target: str
    rule: Rule
    solver: str = "exact"
