"""SHIM: the summaries of regression and the densities, until report/ prints them."""

from dataclasses import replace
from typing import Any

from softcount.errors import counted
from softcount.estimators.summary import MOST_COLUMNS, Summary, data_account, grid, printable
from softcount.formats.tidy import HEADERS
from softcount.models.regression.fit import RegressionFit

MOST_LINES = 60
METHODS = {"gd": "Gradient descent", "minibatch": "Mini-batch descent", "sgd": "Stochastic descent"}


def summarize(fitted: RegressionFit) -> Summary:
    record, rule, solution = fitted.record, fitted.rule, fitted.model.solution
    kind = "Bayesian" if rule.estimate == "bayes" else "Ridge" if rule.penalty else "Linear"
    about = [
        f"{kind} regression of {printable(fitted.target)}, "
        f"{counted(fitted.n_parameters, 'free parameter')}."
    ]
    if record:
        evidence = solution.log_evidence
        about.append(
            f"Log-likelihood {record.log_likelihood:,.3f}, BIC {fitted.bic():,.3f}, "
            + ("" if evidence is None else f"log evidence {evidence:,.3f}, ")
            + f"R² {fitted.r_squared():.4f}."
        )
        if unanswered := record.empty_cells.get(fitted.target):
            about.append(f"The target is empty in {counted(unanswered, 'row')}.")
        if len(record.history) > 2 or not record.converged:
            steps = counted(
                len(record.history) - 1, "epoch" if fitted.solver in METHODS else "step"
            )
            ended = "converged" if record.converged else "did not converge"
            about.append(f"{METHODS.get(fitted.solver, 'EM')} {ended} in {steps}.")
    numbers, every = fitted.coefficients.table(0.95).drop(HEADERS[:4]), fitted.coefficients.names
    lines = [["", "value", "standard error", "95% from", "to"][: 1 + numbers.width]]
    for slot, row in zip(fitted.coefficients.reported_slots, numbers.rows(), strict=True):
        cells = ["" if x is None else f"{x:z,.6g}" for x in row]
        if row[:2] == (0, 0):
            cells = ["0", "(reference)", "", ""]
        lines.append([printable(every[slot].text, 44), *cells])
    if (more := len(lines) - MOST_LINES - 1) > 1:
        lines[MOST_LINES:-1] = [[f"… and {more:,} more", *[""] * numbers.width]]
    return Summary("\n\n".join([data_account(fitted), "\n".join(about), grid(lines, 1)]))


def summarize_density(fit: Any) -> Summary:
    """What was read, how well it is fitted, and how each column is smoothed, as text."""
    facts, record = fit.facts(), fit.estimated_record()
    text = f"{fit.model.title}, about {counted(fit.n_parameters, 'effective parameter')}.\n"
    text += f"Log-likelihood {record.log_likelihood:,.3f}, BIC {facts['bic']:,.3f}"
    text += (
        "." if facts["log_likelihood_is_exact"] else f", estimated from {fit.n_scored_rows:,} rows."
    )
    found = {(column, part): x for part, column, x in fit.model.parameters() if column is not None}
    names, parts = (list(dict.fromkeys(own)) for own in zip(*found, strict=True))
    lines = [["column", *parts]] + [
        [
            printable(name),
            *(f"{found[name, p]:.4g}" if (name, p) in found else "" for p in parts),
        ]
        for name in names[:MOST_COLUMNS]
    ]
    return Summary("\n\n".join([data_account(replace(fit, record=record)), text, grid(lines, 1)]))
