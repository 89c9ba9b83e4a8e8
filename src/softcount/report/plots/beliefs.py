"""Pictures of what was believed before the data, and after."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from softcount.report.context import ReportContext
from softcount.report.plots.canvas import MUTED, Canvas, label, legend, rows_axis
from softcount.report.profiles import strongest, traits_of
from softcount.report.wording import color, short

MOST_HYPOTHESES = 12


def posterior(subject: ReportContext, canvas: Canvas, columns: Any) -> str:
    """One parameter, in each state that has it."""
    if columns is None and subject.kind != "regression":
        ranked = [subject.focus] if subject.kind == "network" else strongest(traits_of(subject))
        columns = next(filter(None, [*ranked, *subject.columns]))
    name, curves = subject.model._beliefs(columns)
    ends = np.array([after.ppf([0.001, 0.999]) for _, after in curves.values()])
    (low, high), ax = (ends.min(), ends.max()), canvas(f"Prior and posterior of {short(name)}", 3.2)
    wide = np.linspace(low - 0.3 * (high - low), high + 0.3 * (high - low), 301)
    handles = []
    for place, ((before, after), own) in enumerate(zip(curves.values(), ends, strict=True)):
        x = np.union1d(wide, np.linspace(own[0], own[1], 120))
        x = x[(x > after.support()[0]) & (x < after.support()[1])]
        ax.fill_between(x, after.pdf(x), color=color(place), alpha=0.15, linewidth=0)
        handles += ax.plot(x, after.pdf(x), color=color(place), linewidth=1.8)
        if before:
            ax.plot(x, before.pdf(x), color=MUTED, linewidth=1.2, linestyle="--")
    top = max(after.pdf(after.ppf([0.1, 0.3, 0.5, 0.7, 0.9])).max() for _, after in curves.values())
    ax.set(xlabel=label(name.removeprefix("the "), 70), ylabel="Density", ylim=(0, 1.15 * top))
    legend(ax, [*curves, "Prior"], [*handles, Line2D([], [], color=MUTED, linestyle="--")])
    return "Where the dashed prior is nearly flat, the rows decide the answer."


def _leading(hypotheses: Any) -> tuple[Any, list[Any]]:
    """The beliefs in those that were ever likeliest, and their names."""
    path = hypotheses.path_
    kept = np.sort(np.argsort(-path.max(axis=0) - path[-1], kind="stable")[:MOST_HYPOTHESES])
    return path[:, kept], [hypotheses.hypotheses_[place] for place in kept]


def path(hypotheses: Any, canvas: Canvas, columns: Any) -> str:
    (beliefs, names), ax = _leading(hypotheses), canvas("Belief in each hypothesis")
    for place, own in enumerate(beliefs.T):
        ax.plot(own, color=color(place), marker="o" if len(own) < 40 else "", ms=4, linewidth=1.7)
    ax.set(xlabel="Observations", ylabel="Probability")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, names)
    return "The prior, and then the posterior after each observation."


def before_and_after(hypotheses: Any, canvas: Canvas, columns: Any) -> str:
    beliefs, names = _leading(hypotheses)
    ax, places = canvas("Prior and posterior", 0.42 * len(names) + 1, "x"), np.arange(len(names))
    before = ax.barh(places - 0.19, beliefs[0], 0.36, color="#b5bfca")
    after = ax.barh(places + 0.19, beliefs[-1], 0.36, color=color(0))
    rows_axis(ax, list(map(label, names)))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, ["Prior", "Posterior"], [before, after])
    return "Each hypothesis's probability before and after the observations."
