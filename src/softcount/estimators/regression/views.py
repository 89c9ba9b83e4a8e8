"""A regression's coefficients in the data's own units: as a table, distributions and text."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from softcount.arrays import Floats
from softcount.errors import SoftcountError, counted
from softcount.estimators.marginals import Marginals, key_of
from softcount.estimators.summary import Summary, data_account, grid, printable
from softcount.formats.tidy import HEADERS
from softcount.learning import settings
from softcount.models.regression.model import RegressionFit
from softcount.models.regression.solving import Solution, errors, squares

MOST_LINES = 60
METHODS = {"gd": "Gradient descent", "minibatch": "Mini-batch descent", "sgd": "Stochastic descent"}


class Name(NamedTuple):
    part: str
    column: str | None
    level: str | None
    text: str


def names(fitted: RegressionFit) -> list[Name]:
    """Of each term's coefficient, and then of σ."""
    terms, found = fitted.model.terms, [Name("intercept", None, None, "intercept")]
    for column in terms.reals:
        powers = [None, *(f"^{power}" for power in range(2, terms.degree + 1))]
        found += [Name("coefficient", column.name, p, column.name + (p or "")) for p in powers]
    for column in terms.categories:
        found += [
            Name("coefficient", column.name, str(x), f"{column.name}={x}") for x in column.levels
        ]
    return [*found, Name("sigma", fitted.target, None, "sigma")]


def _reported(fitted: RegressionFit) -> Floats:
    """Coefficients = this @ weights. Levels are measured from the first, unless a penalty or the
    user's prior gives each a meaning of its own."""
    terms, rule = fitted.model.terms, fitted.rule
    matrix, own = terms.raw(), [terms.slots[column.name] for column in terms.categories]
    if own and fitted.record and not rule.penalty and not rule.prior:
        base = slice(0, 1) if rule.intercept else own.pop(0)
        for levels in own:
            matrix[base, levels.start] += 1
            matrix[levels, levels.start] -= 1
    return matrix


def coefficients(fitted: RegressionFit) -> Floats:
    model = fitted.model
    with np.errstate(over="ignore", invalid="ignore"):
        values = _reported(fitted) @ model.solution.weights
    values[0] = values[0] + model.terms.centres[-1] if fitted.rule.intercept else 0.0
    return _finite(values)


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise SoftcountError(
            "In these units the coefficients of the powers are too large for floating point. "
            "Rescale the columns, or lower the degree."
        )
    return values


def scales(fitted: RegressionFit) -> Floats:
    """Of each coefficient's t distribution; NaN where the rows do not give one."""
    terms, solution = fitted.model.terms, fitted.model.solution
    if solution.root is None or not solution.freedom:
        return np.full(terms.size, np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        raw = _reported(fitted)
        result = _finite(np.hypot.reduce(raw @ solution.root, axis=1, initial=0))
    if solution.aliased and not fitted.rule.shrinks:
        result[terms.raw()[:, list(solution.aliased)].any(axis=1)] = np.nan
    return np.asarray(result * np.sqrt(solution.spread))


def noise(solution: Solution) -> Any:
    """The posterior of σ², which without a prior gives its confidence interval."""
    return stats.invgamma(solution.freedom / 2, scale=solution.freedom * solution.spread / 2)


def _shown(fitted: RegressionFit) -> list[int]:
    return [*[0] * fitted.rule.intercept, *fitted.model.terms.order, fitted.model.terms.size]


def table(fitted: RegressionFit, interval: float) -> pl.DataFrame:
    solution, tail = fitted.model.solution, (1 - settings.interval(interval)) / 2
    values, widths = coefficients(fitted), scales(fitted)
    numbers = {"value": np.append(values, np.sqrt(solution.variance))}
    if freedom := solution.freedom:
        reach = np.where(widths == 0, 0.0, stats.t.isf(tail, freedom)) * widths
        if fitted.rule.estimate == "bayes":
            inflation = np.sqrt(freedom / (freedom - 2)) if freedom > 2 else np.inf
            widths = np.where(widths == 0, 0.0, inflation) * widths
        with np.errstate(over="ignore", divide="ignore"):
            low, high = np.sqrt(noise(solution).ppf([tail, 1 - tail]))
        numbers |= {
            "standard_error": np.append(widths, np.sqrt(solution.spread / (2 * freedom))),
            "low": np.append(values - reach, low),
            "high": np.append(values + reach, high),
        }
    parts, columns, levels, _ = zip(*names(fitted), strict=True)
    texts = zip(HEADERS, (parts, [None] * len(parts), columns, levels), strict=False)
    cells = [pl.Series(header, own, pl.String) for header, own in texts]
    cells += [pl.Series(header, own, nan_to_null=True) for header, own in numbers.items()]
    return pl.DataFrame(cells)[_shown(fitted)]


def marginals(fitted: RegressionFit) -> Marginals:
    solution, every, target = fitted.model.solution, names(fitted), fitted.target
    values, widths, slots = coefficients(fitted), scales(fitted), dict[str, int | None]()
    for slot in _shown(fitted)[:-1]:
        term = every[slot].text if slot else None
        while (key := key_of(every[slot].part, None, target, term)) in slots:
            term = f"{term}_"  # a column may be called x^2
        if widths[slot]:  # not a reference level
            slots[key] = slot
    slots[key_of("variance", None, target, None)] = None
    return Marginals(slots, partial(_marginal, solution, values, widths))


def _marginal(solution: Solution, values: Floats, widths: Floats, slot: int | None) -> Any:
    return (
        noise(solution) if slot is None else stats.t(solution.freedom, values[slot], widths[slot])
    )


def r_squared(fitted: RegressionFit) -> float:
    """On the training rows. Without an intercept, the squares are taken about zero."""
    assert fitted.statistics
    terms, triangle = fitted.model.terms, fitted.statistics.joined("complete", "expected")
    about_zero = errors(triangle, terms, -terms.centres[-1] * np.eye(1, terms.size)[0])
    total = squares(triangle[1:, -1] * terms.scales[-1] if fitted.rule.intercept else about_zero)
    return (
        1 - squares(errors(triangle, terms, fitted.model.solution.weights)) / total
        if total
        else 1.0
    )


def summarize(fitted: RegressionFit) -> Summary:
    record, rule, solution = fitted.record, fitted.rule, fitted.model.solution
    kind = "Bayesian" if rule.estimate == "bayes" else "Ridge" if rule.penalty else "Linear"
    about = [
        f"{kind} regression of {printable(fitted.target)}, "
        f"{counted(fitted.model.n_parameters(), 'free parameter')}."
    ]
    if record:
        evidence = solution.log_evidence
        about.append(
            f"Log-likelihood {record.log_likelihood:,.3f}, BIC {fitted.bic():,.3f}, "
            + ("" if evidence is None else f"log evidence {evidence:,.3f}, ")
            + f"R² {r_squared(fitted):.4f}."
        )
        if unanswered := record.empty_cells.get(fitted.target):
            about.append(f"The target is empty in {counted(unanswered, 'row')}.")
        if len(record.history) > 2 or not record.converged:
            steps = counted(
                len(record.history) - 1, "epoch" if fitted.solver in METHODS else "step"
            )
            ended = "converged" if record.converged else "did not converge"
            about.append(f"{METHODS.get(fitted.solver, 'EM')} {ended} in {steps}.")
    numbers, every = table(fitted, 0.95).drop(HEADERS[:4]), names(fitted)
    lines = [["", "value", "standard error", "95% from", "to"][: 1 + numbers.width]]
    for slot, row in zip(_shown(fitted), numbers.rows(), strict=True):
        cells = ["" if x is None else f"{x:z,.6g}" for x in row]
        if row[:2] == (0, 0):
            cells = ["0", "(reference)", "", ""]
        lines.append([printable(every[slot].text, 44), *cells])
    if (more := len(lines) - MOST_LINES - 1) > 1:
        lines[MOST_LINES:-1] = [[f"… and {more:,} more", *[""] * numbers.width]]
    return Summary("\n\n".join([data_account(fitted), "\n".join(about), grid(lines, 1)]))
