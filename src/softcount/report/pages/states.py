"""Mixtures, naive Bayes and HMMs: who is in each state, and what tells them apart."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from softcount.families.roles import Roles
from softcount.report.blocks import Block, Cell, Findings, Grid, Portrait, optional, picture
from softcount.report.context import ReportContext
from softcount.report.pages import common, state_checks
from softcount.report.profiles import Profile, leading, strongest, telling_words, traits_of
from softcount.report.wording import color, joined, number, percent, several, short

MOST_STATES = 24
PANEL = 7  # states side by side
PAGE = 112  # characters in a line of a table, on paper
MOST_TRAITS, MOST_FOLDED = 50, 400
NOTABLE = 0.1  # the least contrast that is worth a word
Line = list[str | Cell]


def findings(subject: ReportContext) -> Findings:
    fitted, noun, every = subject.fitted, subject.noun, traits_of(subject)
    shares, count = fitted.shares, several(len(fitted.states), noun)
    rows = "the rows"
    if record := subject.record:
        rows = f"the {several(record.n_rows, 'row')}"
        rows += f" (of total weight {record.weight:,.8g})" * (record.weight > record.n_rows)
    sizes = f"from {percent(shares.max())} down to {percent(shares.min())}"
    sizes = joined(map(percent, shares)) if len(shares) < 7 else sizes
    if subject.kind == "classifier":
        target = short(fitted.target or "the class")
        source = several(len(subject.columns), "column")
        source = joined(map(short, subject.columns)) if len(subject.columns) < 4 else source
        found = Findings("Naive Bayes", f"Predicting {target}")
        told = f"The model predicts {target}, one of {count}, from {source}."
        told += f" It learned from {rows[4:]}." * bool(record)
    else:
        headline = f"{several(record.n_rows, 'row')} in {count}" if record else count
        method = "Hidden Markov model" if subject.kind == "chain" else "Mixture model"
        found = Findings(method + subject.model._covariance_note(), headline)
        verb = "move between" if subject.kind == "chain" else "fall into"
        told = f"T{rows[1:]} {verb} {count}, which hold {sizes} of them."
        told = told if len(shares) > 1 else f"The model describes {rows} as a single {noun}."
    found.sentences.append(told)
    found.figures.append((f"{len(shares):,}", count.partition(" ")[2]))
    best = [name for name in strongest(every)[:3] if _strength(every, name) > 0.02]
    if best and len(subject.columns) > len(best):
        found.sentences.append(
            f"{'The classes' if noun == 'class' else 'They'} differ most in "
            f"{joined(map(short, best))}."
        )
    found.portraits = [
        Portrait(name, percent(shares[at]), color(at), _portrait(subject, every, at))
        for at, name in enumerate(subject.names[:MOST_STATES])
        if len(shares) > 1
    ]
    state_checks.tell(subject, found)
    return found


def _strength(every: list[Profile], name: str) -> float:
    return max(trait.strength for trait in every if trait.column == name)


def _portrait(subject: ReportContext, every: list[Profile], state: int) -> str:
    """A level is named where it is commoner than elsewhere, which reads better than its lack."""

    def contrast(trait: Profile) -> float:
        return float(abs(trait.contrasts[state]) if trait.level is None else trait.contrasts[state])

    best: dict[str, Profile] = {}
    for trait in sorted(every, key=contrast, reverse=True):
        if contrast(trait) >= NOTABLE and len(best) < (4 if len(subject.names) < 7 else 2):
            best.setdefault(trait.column, trait)
    told, marks = list[str](), list[str]()
    for trait in best.values():
        own, other = trait.values[state], trait.elsewhere[state]
        name = trait.label()
        name = name if trait.level is not None else f"{'high' if own > other else 'low'} {name}"
        marks.append(
            f"{name} ({trait.text(own)} against {trait.text(other)}{' elsewhere' * (not marks)})"
        )
    told += [f"Stands out for {joined(marks)}."] * bool(marks)
    if not marks and every:
        trait = max(every, key=lambda own: own.strength)
        told.append(f"Near the average in {trait.label()} ({trait.text(trait.values[state])}).")
    if covariates := subject.entries.get(("share_coefficient", None)):
        pairs = zip(covariates.levels or (), covariates.values.T, strict=True)
        marks = [
            short(name)
            if "=" in str(name)
            else f"{'higher' if own[state] > own.min() else 'lower'} {short(name)}"
            for name, own in pairs
            if np.ptp(own)
            and own[state] in (own.max(), own.max() if "=" in str(name) else own.min())
        ]
        told += [f"Likelier with {joined(marks, 3)}."] * bool(marks)
    for column in [own for own in subject.columns.values() if own.kind == "text"][:2]:
        words, times = (own[state] for own in telling_words(subject, column, 6))
        if marks := [f"“{short(column.levels[word], 24)}”" for word in words[times > 1.2]]:
            told.append(f"Its most telling words in {short(column.name)} are {joined(marks)}.")
    for response in list(Roles.of(subject.fitted.columns).regress)[:2]:
        _, _, terms, slopes = subject.entries["coefficient", response]
        marks = [
            f"{number(slope)} {'for' if '=' in str(name) else 'per unit of'} {short(name)}"
            for name, slope in zip(terms or (), slopes[state], strict=True)
            if slope
        ]
        told += [f"Here {short(response)} changes by {joined(marks, 3)}."] * bool(marks)
    if subject.kind == "chain":
        stay = subject.model.expected_stay_[state]
        told.append(
            f"A visit lasts {number(stay)} steps on average." if stay < 1e9 else "It is never left."
        )
    return " ".join(told) or "Nothing sets it apart."


def overview(subject: ReportContext) -> Iterator[Block]:
    yield from picture(subject, None)


def estimates(subject: ReportContext) -> Iterator[Block]:
    from softcount.report.plots import plots_of

    yield from tables(subject)
    first, *others = plots_of(subject) or [""]
    wanted = {
        "transitions": True,
        "profiles": len(subject.columns) > 1,
        "words": True,
        "bands": subject.data,
        "shares": subject.data,
        "scatter": len(subject.names) <= 8,
        "density": "scatter" not in (first, *others),
        "posterior": True,
    }
    for kind in (kind for kind in wanted if wanted[kind] and kind in others):
        yield from optional(f"The plot of {kind}", partial(picture, subject, kind))


def tables(subject: ReportContext) -> Iterator[Block]:
    every, size = traits_of(subject), min(len(subject.names), MOST_STATES)
    first = leading(every, MOST_TRAITS if size <= PANEL else MOST_TRAITS // 4)
    rest = [trait for trait in every if not trait.is_implied and trait not in first]
    lines = [*_of_states(subject, size), *_of_lines(subject, size)]
    fold = len(lines) + len(first)
    lines += _of_traits(subject, first + rest[:MOST_FOLDED], size)
    caption = "Blue is above the average of all rows, and orange below. " * bool(every)
    caption += common.intervals_note(subject)
    caption += " The most telling columns come first." * bool(rest)
    if len(rest) > MOST_FOLDED or size < len(subject.names):
        caption += " The model's parameters() has the rest."
    names = [Cell(short(name, 22), swatch=color(at)) for at, name in enumerate(subject.names)]
    labels, first_state = (Grid("", [], [line[:end] for line in lines]).width for end in (2, 3))
    across = int(np.clip((PAGE - labels) // max(first_state - labels, 10), 3, PANEL))
    panels = np.array_split(np.arange(size), -(-size // across))
    for panel in panels:
        yield Grid(
            f"Each {subject.noun}" if panel is panels[0] else "",
            ["", "", *(names[at] for at in panel)],
            [[*line[:2], *(line[2 + at] for at in panel)] for line in lines],
            caption if panel is panels[-1] else "",
            (0, 1),
            fold=fold,
        )


def _cells(
    subject: ReportContext,
    key: tuple[str, str | None],
    slot: int,
    text: object,
    tints: Sequence[float],
) -> list[Cell]:
    return [common.estimate(subject, key, (at, slot), text, x) for at, x in enumerate(tints)]


def _of_states(subject: ReportContext, size: int) -> Iterator[Line]:
    plain, fine = [0.0] * size, partial(percent, decimals=1)
    if subject.kind != "chain":
        yield ["Share", "", *_cells(subject, ("weight", None), 0, fine, plain)]
        return
    yield ["Share", "", *map(fine, subject.fitted.shares)]
    yield ["Expected stay", "steps", *map(number, subject.model.expected_stay_)]
    for place, name in enumerate(subject.names[: size if size <= PANEL else 0]):
        cells = _cells(subject, ("transition", None), place, fine, plain)
        yield ["" if place else "Moves to", name, *cells]


def _of_lines(subject: ReportContext, size: int) -> Iterator[Line]:
    """The logit of the shares, and the regressions."""
    roles, plain = Roles.of(subject.fitted.columns), [0.0] * size
    for owner in [*[None] * bool(roles.covariates), *roles.regress]:
        prefix, title = ("share_", "Log odds") if owner is None else ("", short(owner))
        yield [
            title,
            "intercept",
            *_cells(subject, (f"{prefix}intercept", owner), 0, number, plain),
        ]
        _, _, terms, slopes = subject.entries[key := (f"{prefix}coefficient", owner)]
        for slot, name in enumerate(terms or ()):
            if slopes[:, slot].any() or "=" not in str(name):
                yield ["", short(name, 28), *_cells(subject, key, slot, number, plain)]
        if owner is not None:
            cells = _cells(subject, ("variance", owner), 0, lambda x: number(x**0.5), plain)
            yield ["", "noise (sd)", *cells]


def _of_traits(subject: ReportContext, shown: list[Profile], size: int) -> Iterator[Line]:
    for trait, before in zip(shown, [None, *shown], strict=False):
        gaps = (
            1.6 * (trait.values - trait.overall) if trait.level is not None else trait.scores / 1.6
        )
        tints = gaps.clip(-1, 1)[:size].tolist()
        if trait.source:
            cells = _cells(
                subject, (trait.source[0], trait.column), trait.source[1], trait.text, tints
            )
        else:
            cells = [
                Cell(trait.text(x), tint=own) for x, own in zip(trait.values, tints, strict=False)
            ]
        name = "" if before and before.column == trait.column else short(trait.column, 32)
        if trait.level is not None:
            yield [name, short(trait.level, 28), *cells]
        else:
            spreads = np.sqrt(trait.variances)
            yield [name, "mean\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}sd", *(
                cell._replace(text=f"{cell.text} ± {number(own, trait.spread)}")
                for cell, own in zip(cells, spreads, strict=False)
            )]  # fmt: skip


checks = state_checks.checks
