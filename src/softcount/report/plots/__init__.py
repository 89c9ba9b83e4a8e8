"""Which plots a model or result has. Importing this imports Matplotlib."""

from collections.abc import Callable, Mapping
from typing import Any

from softcount.analysis.curves import Curve
from softcount.analysis.evaluation import Evaluation, judge
from softcount.analysis.selection import Selection
from softcount.errors import SoftcountError, listing
from softcount.families.roles import Roles, is_plain
from softcount.report.context import ReportContext
from softcount.report.plots import (
    beliefs,
    chains,
    densities,
    networks,
    regressions,
    results,
    states,
)
from softcount.report.plots.canvas import Canvas
from softcount.report.profiles import traits_of

# Draws a thing on a canvas, for the columns asked for, and returns the caption.
Plot = Callable[[Any, Canvas, Any], str]
Offers = list[tuple[str, Plot, Any]]  # with whether each applies; the most useful first


def draw(thing: Any, kind: Any, canvas: Canvas, columns: Any = None) -> str:
    offered = plots_of(thing)
    if kind is not None and kind not in offered:
        raise SoftcountError(
            f"There is no plot {kind!r} here. The choices are {listing(offered, len(offered))}."
        )
    if not offered:
        raise SoftcountError("This model has nothing to plot. See its parameters().")
    return offered[kind or next(iter(offered))](thing, canvas, columns)


def plots_of(thing: Any) -> Mapping[str, Plot]:
    """The first is the default."""
    offers: Offers
    if isinstance(thing, ReportContext):
        offers = BY_KIND.get(thing.kind, _of_states)(thing) + _of_any_model(thing)
    elif isinstance(thing, Evaluation):
        names = "confusion", "calibration", "predictions", "scores"
        offers = [(name, getattr(results, name), name in thing._frames) for name in names]
    elif isinstance(thing, Selection | Curve):
        is_curve = isinstance(thing, Curve)
        offers = [
            ("curve", results.curve, is_curve),
            ("selection", results.selection, not is_curve),
        ]
    else:
        offers = [("path", beliefs.path, len(thing.path_) > 1)]
        offers += [("posterior", beliefs.before_and_after, True), ("path", beliefs.path, True)]
    return {name: plot for name, plot, applies in offers if applies}


def _of_states(subject: ReportContext) -> Offers:
    columns, roles = subject.columns, Roles.of(subject.fitted.columns)
    kinds = [column.kind for column in columns.values() if is_plain(column)]
    numbers, is_chain = sum(map(kinds.count, ("real", "count", "kernel"))), subject.kind == "chain"
    has_lines = any(columns[x].kind == "real" for own in roles.regress.values() for x in own)
    return [
        ("series", chains.series, is_chain and subject.data),
        ("transitions", chains.transitions, is_chain),
        ("bands", states.bands, has_lines and subject.data),
        ("words", states.words, "text" in kinds),
        ("density", states.density, numbers == len(kinds) == 1),
        ("scatter", states.scatter, kinds == ["real"] * 2),
        ("profiles", states.profiles, traits_of(subject)),
        ("scatter", states.scatter, kinds.count("real") > 1),
        ("density", states.density, numbers),
        ("trace", states.trace, subject.record),
        ("bands", states.bands, has_lines),
        ("shares", states.shares, any(columns[x].kind == "real" for x in roles.covariates)),
        ("series", chains.series, is_chain),
        ("residuals", chains.residuals, is_chain and numbers and not roles.regress),
    ]


def _of_network(subject: ReportContext) -> Offers:
    return [("graph", networks.graph, True), ("informative", networks.informative, subject.focus)]


def _of_regression(subject: ReportContext) -> Offers:
    has_bands = subject.fitted.model.terms.reals and subject.record
    return [
        ("bands", regressions.bands, has_bands and len(subject.columns) == 1),
        ("coefficients", regressions.coefficients, True),
        ("bands", regressions.bands, has_bands),
        ("residuals", regressions.residuals, True),
        ("predictions", _judged(results.predictions), True),
    ]


def _of_density(subject: ReportContext) -> Offers:
    reals = sum(column.kind == "real" for column in subject.columns.values())
    return [("contours", densities.contours, reals > 1), ("density", densities.density, True)]


def _of_any_model(subject: ReportContext) -> Offers:
    classifies = subject.kind == "classifier" or (
        subject.kind == "network" and subject.model.target is not None
    )
    return [
        ("confusion", _judged(results.confusion), classifies),
        ("calibration", _judged(results.calibration), classifies),
        ("posterior", beliefs.posterior, subject.is_bayesian),
        ("trace", states.trace, subject.record),
        (
            "selection",
            lambda own, *rest: results.selection(own.selection, *rest),
            subject.selection,
        ),
    ]


def _judged(plot: Plot) -> Plot:
    def judged(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
        subject.require_truth()
        return plot(subject.evaluation or judge(subject.model, subject.rows), canvas, columns)

    return judged


BY_KIND = {"network": _of_network, "regression": _of_regression, "density": _of_density}
