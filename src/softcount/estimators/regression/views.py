"""A regression's coefficients in the data's own units: as a table, distributions and text."""

from softcount.errors import counted
from softcount.estimators.summary import Summary, data_account, grid, printable
from softcount.formats.tidy import HEADERS
from softcount.models.regression.fit import RegressionFit

MOST_LINES = 60
METHODS = {"gd": "Gradient descent", "minibatch": "Mini-batch descent", "sgd": "Stochastic descent"}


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
