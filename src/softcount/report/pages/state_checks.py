"""Whether the states of a mixture or an HMM are sharp, and explain the rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import chdtrc

from softcount.families.roles import Roles
from softcount.report.blocks import Block, Findings, Grid, Prose, optional, picture
from softcount.report.context import ReportContext
from softcount.report.wording import fixed, joined, percent, short
from softcount.tables.containers import to_polars

SURE = 0.9
SMALL = 0.02  # a share of the rows
LEVEL = 0.05  # of tests


def tell(subject: ReportContext, findings: Findings) -> None:
    if subject.kind == "classifier":
        return
    noun, record, shares = subject.noun, subject.record, subject.fitted.shares
    if subject.data and len(shares) > 1:
        sure = np.average(subject.beliefs.max(axis=1) >= SURE, weights=subject.rows.row_weights)
        verdict = (
            "are well apart"
            if sure >= 0.8
            else "overlap " + ("somewhat" if sure >= 0.5 else "a lot")
        )
        findings.sentences.append(
            f"The {noun}s {verdict}: {percent(sure).replace('>', 'over ')} of the rows belong to "
            f"one {noun} with a probability of {SURE:.0%} or more."
        )
        findings.figures.append((percent(sure), "of rows clearly placed"))
    if record and record.collapsed:
        findings.cautions.append(
            f"The rows of {joined(subject.names[at] for at in record.collapsed)} do not vary in "
            "some direction, which inflates the likelihood."
        )
    if record and (few := np.flatnonzero((shares < SMALL) & (shares * record.weight < 30))).size:
        findings.cautions.append(
            f"Few rows support {joined(subject.names[at] for at in few)}, so treat those estimates "
            "with care."
        )
    if subject.goodness is not None:
        findings.cautions += _misfit(
            subject.goodness._frames["tests"], subject.goodness._frames["pairs"]
        )


def _misfit(tests: pl.DataFrame, pairs: pl.DataFrame) -> list[str]:
    """In a sparse table G² can miss what a pair shows, even after Bonferroni's correction."""
    for first, second, statistic, residual, _ in pairs.head(1).rows():
        if residual and chdtrc(statistic / residual, statistic) * len(pairs) <= LEVEL:
            return [
                f"Within the groups, {short(first)} and {short(second)} still go together. More "
                "groups may be needed, or the two may measure the same thing."
            ]
    if (chance := tests["bootstrap_p"][0]) is not None and chance <= LEVEL:
        return [f"The groups do not fully explain the answers (bootstrap G², p = {chance:.2f})."]
    return []


def checks(subject: ReportContext) -> Iterator[Block]:
    if subject.goodness is not None:
        yield from _latent_classes(subject)
    if subject.kind == "chain" and subject.data and not Roles.of(subject.fitted.columns).regress:
        yield from optional("The check of residuals", lambda: _residuals(subject))


def _chance(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _latent_classes(subject: ReportContext) -> Iterator[Block]:
    assert subject.goodness
    tests, pairs = (subject.goodness._frames[name] for name in ("tests", "pairs"))
    is_tested, freedom = tests["bootstrap_p"].count() > 0, subject.goodness.degrees_of_freedom
    caption = (
        f"With {freedom:,.12g} degrees of freedom. A small p says that the groups miss something."
    )
    caption += " Trust the bootstrap where most patterns of answers are rare." * is_tested
    if sum(subject.record.empty_cells.values()):
        caption += " Gaps that are not completely at random also make it small."
    headers = ["Statistic", "Value", "Asymptotic p", "Bootstrap p"][: 3 + is_tested]
    rows = [
        [name, fixed(x, 2), *map(_chance, own[: 1 + is_tested])] for name, x, *own in tests.rows()
    ]
    yield Grid("Fit to the table of answers", headers, rows, caption)
    if len(pairs):
        headers = ["Column", "With", "Residual", "Bootstrap p"][: 3 + is_tested]
        rows = [
            [short(first), short(second), fixed(residual, 2), *[_chance(chance)] * is_tested]
            for first, second, _, residual, chance in pairs.head(8).rows()
        ]
        caption = "χ² per degree of freedom: what the groups leave unexplained between two columns."
        yield Grid("The worst fitted pairs", headers, rows, caption, (0, 1))


def _residuals(subject: ReportContext) -> Iterator[Block]:
    if not (drawn := picture(subject, "residuals")):
        return
    yield from drawn
    data = subject.rows
    assert data.sequences is not None
    found, echoes = to_polars(subject.model.pseudo_residuals(data.X, **data.order)), []
    for series in found:
        now, before = series.to_numpy()[1:], series.to_numpy()[:-1]
        kept = np.isfinite(now) & np.isfinite(before) & (np.diff(data.sequences) == 0)
        if kept.sum() > 10 and now[kept].std() and before[kept].std():
            echo = np.corrcoef(now[kept], before[kept])[0, 1]
            if abs(echo) > max(3 / np.sqrt(kept.sum()), 0.05):
                echoes.append(f"{short(series.name)} ({fixed(echo, 2)})")
    if echoes:
        yield Prose(
            f"Successive residuals are correlated in {joined(echoes)}, so the states do not hold "
            "all of the series' memory."
        )
