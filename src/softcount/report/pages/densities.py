"""A density: where its columns peak, and how they are smoothed."""

from collections.abc import Iterator

import numpy as np

from softcount.arrays import Floats
from softcount.report.blocks import Block, Findings, grid_of, picture
from softcount.report.context import ReportContext
from softcount.report.wording import joined, number, percent, several, short

MOST_PICTURES = 8
TAILS = np.array([0.025, 0.975])
PROMINENCE = 0.1  # of the highest peak, by which another must rise above its valley


def findings(subject: ReportContext) -> Findings:
    names, title = [short(name) for name in subject.columns], subject.model._title()
    what = joined(names) if len(names) < 3 else several(len(names), "column")
    found = Findings(title, f"The distribution of {what}")
    rows = several(len(subject.fitted.model.points.values), "row")
    found.sentences.append(f"The estimate smooths {rows} of {what}, and assumes no shape.")
    if subject.is_thorough:
        ranked = sorted(subject.columns.values(), key=lambda column: bool(column.levels))
        found.sentences += [_shape(subject, column.name) for column in ranked[:3]]
    if subject.model._is_unnormalised:
        found.cautions.append(
            "This estimate does not integrate to 1, so its scores only rank the rows."
        )
    return found


def _shape(subject: ReportContext, name: str) -> str:
    from scipy.signal import find_peaks

    from softcount.report.plots.densities import on_grid

    if subject.columns[name].levels:
        answer = subject.model.query(name)
        level = max(answer, key=answer.__getitem__)
        return f"The commonest {short(name)} is {short(level)} ({percent(answer[level])})."
    line, heights = on_grid(subject, [name], 400)
    places = find_peaks(np.pad(heights, 1), prominence=PROMINENCE * heights.max())[0] - 1
    ends = _middle(subject, name, line, heights)
    spread = (ends[1] - ends[0]) / 4
    low, high = (number(end, spread) for end in ends)
    if subject.model._is_unnormalised or not 0 < len(places) < 5:  # its spikes are no peaks
        return f"The middle 95% of {short(name)} lies between {low} and {high}."
    peaks = "one peak" if len(places) == 1 else several(len(places), "peak")
    near = joined(number(line[at], spread) for at in places)
    return (
        f"The density of {short(name)} has {peaks}, near {near}, and its middle 95% lies between "
        f"{low} and {high}."
    )


def _middle(subject: ReportContext, name: str, line: Floats, heights: Floats) -> Floats:
    """The central 95% of the density, or of the rows if it has no finite integral."""
    if subject.model._is_unnormalised:
        cells, weights = subject.held(name), subject.fitted.model.points.weights
        return np.asarray(np.nanquantile(cells, TAILS, weights=weights, method="inverted_cdf"))
    return np.asarray(np.interp(TAILS, (heights.cumsum() - heights / 2) / heights.sum(), line))


def overview(subject: ReportContext) -> Iterator[Block]:
    yield from picture(subject, None)


def estimates(subject: ReportContext) -> Iterator[Block]:
    for name in list(subject.columns)[: MOST_PICTURES * (len(subject.columns) > 1)]:
        yield from picture(subject, "density", name, is_half=True)
    yield from tables(subject)


def tables(subject: ReportContext) -> Iterator[Block]:
    table = subject.parameters.drop_nulls("column").pivot("part", index="column", values="value")
    captions = {
        "bandwidth": "A bandwidth is the kernel's width, in the column's own units.",
        "blur": "Blur is the probability that a level gives away.",
        "scale": "Distances are measured in scales.",
        "step": "A step is the finest difference that the column records.",
    }
    caption = " ".join(text for name, text in captions.items() if name in table.columns)
    yield grid_of("Smoothing", table.head(500), caption, fold=15)


def checks(subject: ReportContext) -> Iterator[Block]:
    yield from ()
