"""Pictures of a prior beside its posterior: of a parameter, or over a list of hypotheses."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from softcount.analysis.posterior import Curves
from softcount.arrays import Floats
from softcount.report.plots.canvas import MUTED, Canvas, Plots, label, percent_ticks, plain_ticks
from softcount.report.wording import color, short

MOST_HYPOTHESES = 12


def draw_posterior(canvas: Canvas, name: str, curves: Curves) -> str:
    """Draw the densities of one parameter, in each state that has it."""
    from matplotlib.lines import Line2D

    ax = canvas.axes(f"Prior and posterior of {short(name)}", 3.2)
    posteriors = [posterior for _, posterior in curves.values()]
    ends = np.array([posterior.ppf([0.001, 0.999]) for posterior in posteriors])
    margin = 0.3 * np.ptp(ends)
    whole_range = np.linspace(ends.min() - margin, ends.max() + margin, 301)
    handles = []
    for place, (prior, posterior) in enumerate(curves.values()):
        x = np.union1d(whole_range, np.linspace(ends[place, 0], ends[place, 1], 120))
        low, high = posterior.support()
        x = x[(x > low) & (x < high)]
        ax.fill_between(x, posterior.pdf(x), color=color(place), alpha=0.15, linewidth=0)
        handles += ax.plot(x, posterior.pdf(x), color=color(place), linewidth=1.8)
        if prior:
            ax.plot(x, prior.pdf(x), color=MUTED, linewidth=1.2, linestyle="--")
    inner = [0.1, 0.3, 0.5, 0.7, 0.9]  # a density may have a pole at either end
    top = max(posterior.pdf(posterior.ppf(inner)).max() for posterior in posteriors)
    ax.set(xlabel=label(name.removeprefix("the "), 70), ylabel="Density", ylim=(0, 1.15 * top))
    canvas.legend([*curves, "Prior"], [*handles, Line2D([], [], color=MUTED, linestyle="--")])
    return "Where the dashed prior is nearly flat, the rows decide the answer."


def hypothesis_plots(names: Sequence[object], path: Floats) -> Plots:
    """Offer the plots of (observations + 1, hypotheses) probabilities, for the likeliest ones."""
    ranked = np.argsort(-path.max(axis=0) - path[-1], kind="stable")
    kept = np.sort(ranked[:MOST_HYPOTHESES])
    names, path = [names[place] for place in kept], path[:, kept]
    steps, ends = partial(_path, names, path), partial(_before_and_after, names, path)
    if len(path) > 1:
        return {"path": steps, "posterior": ends}
    return {"posterior": ends, "path": steps}


def _path(names: Sequence[object], path: Floats, canvas: Canvas) -> str:
    ax = canvas.axes("Belief in each hypothesis")
    marker = "o" if len(path) < 40 else ""
    for place, probabilities in enumerate(path.T):
        ax.plot(probabilities, color=color(place), marker=marker, ms=4, linewidth=1.7)
    ax.set(xlabel="Observations", ylabel="Probability")
    plain_ticks(ax.xaxis)
    percent_ticks(ax.yaxis)
    canvas.legend(names)
    return "The prior, and then the posterior after each observation."


def _before_and_after(names: Sequence[object], path: Floats, canvas: Canvas) -> str:
    ax = canvas.axes("Prior and posterior", 0.42 * len(names) + 1, "x")
    places = np.arange(len(names))
    before = ax.barh(places - 0.19, path[0], 0.36, color="#b5bfca")
    after = ax.barh(places + 0.19, path[-1], 0.36, color=color(0))
    canvas.label_rows(list(map(label, names)))
    percent_ticks(ax.xaxis)
    canvas.legend(["Prior", "Posterior"], [before.patches[0], after.patches[0]])
    return "Each hypothesis's probability before and after the observations."
