"""How the model was chosen, and how its fit went."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from softcount.report.blocks import Block, Findings, Grid, Prose, grid_of, picture
from softcount.report.context import ReportContext
from softcount.report.wording import capital, fixed, joined, number, several, short, term

MOST_LINES = 200


def _settings(selection: Any, place: int) -> str:
    line = selection._frame.row(place, named=True)
    return joined(_setting(name, line[name]) for name in selection._varied or selection._arguments)


def _argument(name: str) -> str:
    return f"number of {term(name)}" if name.startswith("n_") else term(name)


def _setting(name: str, value: Any) -> str:
    if name in ("n_components", "n_states", "n_neighbors") and isinstance(value, int):
        return several(value, term(name)[:-1])
    text = f"{value:g}" if isinstance(value, float) else short(value)
    return f"{text} covariance" if name == "covariance" else f"{term(name)} {text}"


def tell_choice(subject: ReportContext, findings: Findings) -> None:
    if (selection := subject.selection) is None or len(selection._frame) < 2:
        return
    table, column, best = selection._frame, selection._column, selection.best_index_
    by = {"cv": "Cross-validation", "validation": "The validation set"}.get(selection.criterion)
    told = f"{by or capital(term(column))} chose {_settings(selection, best)}"
    told += f" from {len(table):,} candidates"
    margins = (table[column] - table[column][best]).to_numpy() * (-1) ** (column == "log_evidence")
    rivals = [at for at in np.argsort(margins).tolist() if at != best and 0 <= margins[at] < np.inf]
    if rivals:
        margin, rival = margins[rivals[0]], _settings(selection, rivals[0])
        # Kass and Raftery's grades for twice the log of a Bayes factor.
        reach = 6 / (1 + (column == "log_evidence"))
        reach = (table["held_out_se"][best] or 0) if by else reach
        size = number(margin) if by else fixed(margin)
        told += f", {'narrowly' if margin <= reach else 'clearly' if reach else ''}".rstrip(", ")
        told += f" ahead of {rival} (by {size}{f' in {term(selection.scoring)}' if by else ''})"
    findings.verdicts.append(f"{told}.")
    if selection.at_edge_:
        findings.cautions.append(
            f"The best {joined(map(_argument, selection.at_edge_))} lies at the edge of the values "
            "tried, so a better model may lie beyond."
        )


def choice(subject: ReportContext) -> Iterator[Block]:
    model, selection = subject.model, subject.selection
    if selection is None:
        told = "The model's settings were given, and no others were compared here."
        if subject.kind == "network" and model.search:
            told = f"The arcs were found by a {model.search} search. Others may fit nearly as well."
        if isinstance(rule := getattr(model, "bandwidth", getattr(model, "n_neighbors", 0)), str):
            by = "cross-validation" if rule == "cv" else f"the {rule.title()} rule"
            told = f"How much to smooth was chosen by {by}."
        if subject.record:
            told += (
                f" With {several(model.n_parameters_, 'free parameter')}, its log-likelihood is "
                f"{fixed(model.log_likelihood_, 2)} and its BIC {fixed(subject.fitted.bic(), 2)}."
            )
        if hasattr(model, "log_evidence_"):
            told += f" Its log evidence is {fixed(model.log_evidence_, 2)}."
        yield Prose(told)
        return
    yield from picture(selection, None)
    yield candidates(selection)


def candidates(selection: Any) -> Grid:
    table = selection._frame.drop("best")
    notes = [
        ("entropy", "Entropy near 1 means a sharp division."),
        ("smallest_class", "Smallest is the least share of the rows."),
        ("starts_at_best", "Starts at best is how many found the same optimum."),
        ("p_value", "Each p-value is a bootstrap test against the next fewer states."),
    ]
    caption = " ".join(["The chosen line is shaded.", *(x for n, x in notes if n in table.columns)])
    marked: int = selection.best_index_
    if len(table) > 30:
        sign = -1 if selection._column == "log_evidence" else 1
        ranks = (sign * table[selection._column]).arg_sort(nulls_last=True).to_list()
        table, marked = table[[marked, *(at for at in ranks if at != marked)][:MOST_LINES]], 0
    return grid_of("Candidates", table, caption, marked=marked)


def warn_of_fit(subject: ReportContext, findings: Findings) -> None:
    if not (record := subject.record):
        return
    if not record.converged:
        findings.cautions.append("The fit stopped before it converged. Allow more steps.")
    if record.starts_tried > 1 and record.starts_at_best == 1 < record.starts_finished:
        findings.cautions.append(
            f"Only one of {record.starts_tried} starts reached this fit, so more starts may find a "
            "better one."
        )
    if excess := getattr(getattr(subject.model, "uncertainty_", None), "n_unidentified", 0):
        findings.cautions.append(
            f"The data cannot identify {excess:,} of the parameters: other values fit as well, and "
            "the intervals are too narrow."
        )


def fitting(subject: ReportContext) -> Iterator[Block]:
    record = subject.record
    if record and len(record.history) > 2 and np.ptp(record.history) > 0.01:
        told = f"The fit {'converged' if record.converged else 'had not converged'} after "
        told += f"{several(len(record.history) - 1, 'step')}."
        if record.starts_tried > 1:
            told += (
                f" Of {record.starts_tried} starts, the best {record.starts_finished} were run to "
                f"the end, and {record.starts_at_best} reached this optimum."
            )
        yield from (own._replace(caption=told) for own in picture(subject, "trace"))
