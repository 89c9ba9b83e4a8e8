"""The report as one HTML file, and its short form for a notebook."""

import copy
import os
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from sklearn import config_context

from softcount.analysis.folds import kept_notices
from softcount.errors import SoftcountError
from softcount.families.roles import Roles
from softcount.files import replacing
from softcount.report.blocks import Block, Findings, Prose, optional
from softcount.report.context import ReportContext
from softcount.report.pages import choice, common, densities, judging, networks, regressions, states
from softcount.report.wording import short

PAGES = {"network": networks, "regression": regressions, "density": densities}
REFITS = 99
MOST_WORK = 1_000_000  # rows × parameters, up to which a report refits without being asked


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("softcount.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write(
    subject: ReportContext,
    path: str | os.PathLike[str],
    source: str | None,
    title: str | None,
    refits: int | None,
    command: str | None,
) -> None:
    """`source` names the file of the rows, and `command` is the one that asked for the page."""
    with kept_notices():  # the page itself says what matters
        subject, left_out = _refitted(replace(subject, is_thorough=True), refits)
        pages, findings = PAGES.get(subject.kind, states), _findings(subject)
        checks = [
            *judging.evaluation(subject),
            *pages.checks(subject),
            *optional("The list of unusual rows", lambda: judging.unusual(subject)),
            *choice.fitting(subject),
        ]
        sections = {
            "The data": list(common.data(subject)),
            "Choice of model": list(choice.choice(subject)),
            "Estimates": [*pages.estimates(subject), *left_out],
            "Diagnostics": checks or [Prose("Give the report some rows to check the model on.")],
            "To reproduce": [Prose(command or _code(subject, path, source, refits), "code")],
        }
        overview = optional("The picture", lambda: pages.overview(subject))
    text = (
        _templates()
        .get_template("page.html")
        .render(
            title=title or findings.headline,
            source=source and short(source, 80),
            findings=findings,
            overview=overview,
            sections=sections,
            version=version("softcount"),
        )
    )
    with replacing(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def _findings(subject: ReportContext) -> Findings:
    findings: Findings = PAGES.get(subject.kind, states).findings(subject)
    if account := common.account(subject):
        findings.figures.insert(0, (f"{account[0]:,}", "rows"))
    if subject.kind != "network":
        findings.figures.insert(
            bool(account),
            (
                f"{len(subject.columns):,}",
                "columns used" if len(subject.columns) > 1 else "column used",
            ),
        )
    choice.tell_choice(subject, findings)
    judging.tell_performance(subject, findings)
    choice.warn_of_fit(subject, findings)
    return findings


def _refitted(subject: ReportContext, refits: int | None) -> tuple[ReportContext, list[Block]]:
    """With intervals and tests of fit, made on a copy. Also gives the reason if there are none."""
    model, data, is_asked = copy.copy(subject.model), subject.data, bool(refits)
    if data is None or not subject.record or subject.kind == "regression":
        return subject, []
    if refits is None:
        is_small = subject.record.n_rows * model.n_parameters_ <= MOST_WORK
        is_whole = subject.is_training and (subject.has_truth or subject.kind != "classifier")
        refits = REFITS if is_small and is_whole and not subject.is_bayesian else 0
    labels = data.y if subject.kind == "classifier" else data.labels
    goodness, left_out = None, list[Block]()
    try:
        if refits and (is_asked or not subject.has_intervals):
            model.bootstrap(data.X, refits, **data.order, **data.weighting, labels=labels)
    except SoftcountError as error:
        if is_asked:
            raise
        left_out.append(Prose(f"There are no intervals. {error}", "aside"))
    are_items = all(column.kind == "category" for column in subject.columns.values())
    is_latent = subject.kind == "mixture" and not Roles.of(subject.fitted.columns).names
    if are_items and is_latent and labels is None and subject.is_training:
        try:
            goodness = model.goodness_of_fit(data.X, refits, **data.weighting)
        except SoftcountError as error:
            left_out.append(Prose(f"The test of fit is left out. {error}", "aside"))
    return replace(subject, model=model, goodness=goodness), left_out


def _code(subject: ReportContext, path: Any, source: str | None, refits: int | None) -> str:
    """Python that gives this page. Values that are no plain text stand as their argument's name."""
    model, data, selection = subject.model, subject.data, subject.selection
    if not subject.record and subject.kind != "density":
        return f"model.report({os.fspath(path)!r}{', X' * bool(data)})"
    rows, given = repr(source) if source else "X", dict(subject.named)
    if subject.kind in ("classifier", "regression") and "y" not in given and data:
        given["y"] = repr(subject.fitted.target)
    more = "".join(f", {name}={text}" for name, text in given.items())
    with config_context(print_changed_only=True):
        made = f"{model.__repr__(N_CHAR_MAX=5000)}.fit({rows}{more})"
    lines = [f"from softcount import {type(model).__name__}{', select' * bool(selection)}", ""]
    lines.append(f"model = {selection._call(rows)}.best_" if selection else f"model = {made}")
    if (errors := getattr(model, "uncertainty_", None)) and len(errors.draws) != REFITS:
        refits = len(errors.draws)
    more += ", test=test" * bool(subject.test) + f", refits={refits}" * (refits is not None)
    return "\n".join([*lines, f"model.report({os.fspath(path)!r}, {rows}{more})"])


def brief(subject: ReportContext) -> str:
    """The findings and estimates, with no picture and no pass over rows."""
    with kept_notices():
        findings, blocks = _findings(subject), list(PAGES.get(subject.kind, states).tables(subject))
    return fragment(blocks, findings)


def fragment(blocks: list[Block], findings: Findings | None = None) -> str:
    return _templates().get_template("notebook.html").render(findings=findings, blocks=blocks)
