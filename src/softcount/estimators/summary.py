"""A fitted model in plain text, in the data's own labels and units."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rich.cells import cell_len, set_cell_size

from softcount.arrays import Floats, log
from softcount.errors import counted, listing
from softcount.families.entries import Entries, arrange, keyed
from softcount.families.roles import Conditioned, Response
from softcount.models.fit import Fit, StateFit
from softcount.tables.columns import Column, used

PAGE_WIDTH = 100
MOST_COLUMNS = 40
MOST_LEVELS = 8
MOST_WORDS = 6

Line = list[str]


class Summary(str):
    """A string that an interactive prompt shows as it would print."""

    def __repr__(self) -> str:
        return str(self)


def printable(value: object, most: int = 32) -> str:
    """The user's text, short, and with no control characters to steer a terminal."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    return text if cell_len(text) <= most else set_cell_size(text, most - 1) + "…"


def grid(lines: Sequence[Line], left: int) -> str:
    """Aligned columns, of which the first `left` are flush left."""
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - cell_len(cell))
        return cell + space if place < left else space + cell

    return "\n".join(
        "  ".join(padded(*pair) for pair in enumerate(line)).rstrip() for line in lines
    )


def summarize(fitted: StateFit, title: str, about_states: Sequence[Line] = ()) -> Summary:
    """`about_states` are further lines below the shares: two headers, then a cell per state."""
    return Summary(
        "\n\n".join([data_account(fitted), _fit(fitted, title), *_profiles(fitted, about_states)])
    )


def data_account(fitted: Fit) -> str:
    record, columns = fitted.record, fitted.columns
    head = f"Written from parameters: {counted(len(columns), 'column')}"
    if record:
        head = f"Read {counted(record.n_rows, 'row')} and {counted(len(columns), 'column')}"
        head += f", with {counted(sum(record.empty_cells.values()), 'empty cell')}"
        head += f"; total weight {record.weight:,.6g}" * (record.weight != record.n_rows)
    if markers := sorted({marker for column in columns for marker in column.markers}):
        head += f".\nRead as missing: {listing(markers)}"
    lines = [["column", "kind", "empty"]]
    for column in columns[:MOST_COLUMNS]:
        empty = record.empty_cells.get(column.name) if record else None
        lines.append([printable(column.name), _kind(column), "" if empty is None else f"{empty:,}"])
    rest = Counter(column.kind for column in columns[MOST_COLUMNS:])
    more = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
    return f"{head}.\n\n{grid(lines, 2)}" + (f"\n… and {more}" if more else "")


def _kind(column: Column) -> str:
    if isinstance(column, Response):
        return f"{column.kind} (response)"
    if isinstance(column, Conditioned):
        levels = f", {counted(len(column.levels), 'level')}" * bool(column.levels)
        return f"{column.kind} ({'covariate' if column.is_covariate else 'predictor'}{levels})"
    if column.switch:
        return f"{column.kind} (on above {column.switch.threshold:g})"
    if column.levels:
        noun = {"text": "word", "kernel": "value"}.get(column.kind, "level")
        return f"{column.kind} ({counted(len(column.levels), noun)})"
    detail = "constant" if column.constant else printable(column.reason)
    return f"{column.kind} ({detail})" if detail else column.kind.name


def scores_line(fitted: Fit) -> str:
    assert fitted.record
    line = f"Log-likelihood {fitted.record.log_likelihood:,.3f}, BIC {fitted.bic():,.3f}"
    if (evidence := fitted.log_evidence) is None:
        return f"{line}."
    return f"{line}, log evidence {evidence:,.3f}. The values below are posterior means."


def _fit(fitted: StateFit, title: str) -> str:
    record = fitted.record
    lines = [f"{title}, {counted(fitted.model.n_parameters(), 'free parameter')}."]
    if not record:
        return lines[0]
    lines.append(scores_line(fitted))
    steps = counted(len(record.history) - 1, "step")
    if len(record.history) > 2 or not record.converged:
        lines.append(f"EM {'converged' if record.converged else 'did not converge'} in {steps}.")
    if record.starts_tried > 1:
        lines.append(
            f"Of {record.starts_tried} starts the best {record.starts_finished} were finished, and "
            f"{record.starts_at_best} reached this value."
            + " More starts may find a better one."
            * (record.starts_at_best == 1)
        )
    empty = "Not needed" if fitted.model.averages else "Empty"
    for word, places in ("Collapsed", record.collapsed), (empty, record.emptied):
        if places:
            lines.append(f"{word}: {listing(fitted.states[place] for place in places)}.")
    return "\n".join(lines)


def _profiles(fitted: StateFit, about_states: Sequence[Line]) -> Iterator[str]:
    """One column per state, in as many panels as the page's width needs."""
    entries, shares, columns = (
        keyed(fitted.model.entries()),
        fitted.shares,
        [column for column in used(fitted.columns) if not isinstance(column, Conditioned)],
    )
    lines = [
        [printable(fitted.state_name), "", *map(printable, fitted.states)],
        ["share", "", *map(percent, shares)],
        *about_states,
    ]
    if ("share_intercept", None) in entries:
        for place, line in enumerate(_linear(entries, "share_", None)):
            lines.append(["" if place else "log odds", *line])
    for column in columns[:MOST_COLUMNS]:
        for place, line in enumerate(_profile(column, entries, shares)):
            lines.append(["" if place else printable(column.name), *line])
    widths = [2 + max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    per_panel = max((PAGE_WIDTH - sum(widths[:2])) // max(widths[2:]), 1)
    for first in range(2, len(widths), per_panel):
        yield grid([line[:2] + line[first : first + per_panel] for line in lines], 2)
    if len(columns) > MOST_COLUMNS:
        yield f"… and {counted(len(columns) - MOST_COLUMNS, 'more column')}; see the parameters."


def _profile(column: Column, entries: Entries, shares: Floats) -> Iterator[Line]:
    def part(name: str) -> Floats:
        return arrange(entries, name, [(column.name, None)], len(shares))[:, 0]

    if isinstance(column, Response):
        yield from _linear(entries, "", column.name)
        yield ["residual sd", *(f"{spread:,.4g}" for spread in np.sqrt(part("variance")))]
    elif column.kind == "real":
        spreads = np.sqrt(np.fmax(part("variance"), part("covariance")))
        yield ["mean ± sd", *_measurements(part("mean"), spreads)]
    elif column.kind == "kernel":
        _, _, levels, masses = entries["mass", column.name]
        means = masses @ (values := np.array(levels, np.float64))
        variances = (masses * (values - means[:, None]) ** 2).sum(axis=1) + part("bandwidth") ** 2
        yield ["mean ± sd", *_measurements(means, np.sqrt(variances))]
        yield ["bandwidth", *(f"{width:.4g}" for width in part("bandwidth"))]
    elif column.kind == "category":
        table = entries["probability", column.name].values
        shown = np.sort(np.argsort(-table.max(axis=0), kind="stable")[:MOST_LEVELS])
        names = ("off", "on") if column.switch else column.levels
        for level in shown[1:] if column.switch else shown:
            yield [printable(names[level]), *map(percent, table[:, level])]
        if len(shown) < len(names):
            yield [
                f"({len(names) - len(shown):,} more)",
                *map(percent, np.delete(table, shown, 1).sum(axis=1)),
            ]
    elif column.kind == "text":
        table = entries["presence" if column.switch else "word", column.name].values
        # Each word's share of the divergence of the state from the whole.
        telling = table * (log(np.maximum(table, 1e-300)) - log(np.maximum(shares @ table, 1e-300)))
        for place, words in enumerate(np.argsort(-telling, axis=1)[:, :MOST_WORDS].T):
            yield [
                "" if place else "telling words",
                *(printable(column.levels[word], 16) for word in words),
            ]
    else:
        for name in [name for name, owner in entries if owner == column.name]:
            yield [
                name,
                *(f"{value:,.4g}" if value < 1e4 else f"{value:,.0f}" for value in part(name)),
            ]


def _linear(entries: Entries, prefix: str, name: str | None) -> Iterator[Line]:
    """An intercept and its coefficients, without those of first levels, which are 0."""
    intercepts, coefficients = (entries[prefix + x, name] for x in ("intercept", "coefficient"))
    yield ["intercept", *(f"{value:z,.5g}" for value in intercepts.values[:, 0])]
    pairs = zip(coefficients.levels or (), coefficients.values.T, strict=True)
    shown = [(term, own) for term, own in pairs if own.any() or "=" not in str(term)]
    for term, own in shown[:MOST_COLUMNS]:
        yield [printable(term), *(f"{value:z,.4g}" for value in own)]
    if len(shown) > MOST_COLUMNS:
        yield [f"({len(shown) - MOST_COLUMNS:,} more)", *[""] * len(intercepts.values)]


def percent(share: float) -> str:
    return f"{share:.1%}"


def _measurements(means: Floats, spreads: Floats) -> list[str]:
    """To two digits of the narrowest spread that is not a collapse."""
    if not spreads.any():
        return [f"{mean:,.10g}" for mean in means]
    decimals = 1 - math.floor(math.log10(spreads[spreads >= 1e-3 * np.median(spreads)].min()))
    if decimals > 8 or abs(means).max() + spreads.max() > 1e12:
        return [f"{mean:.5g} ± {spread:.2g}" for mean, spread in zip(means, spreads, strict=True)]
    style = f"z,.{max(decimals, 0)}f"
    return [
        f"{mean:{style}} ± {spread:{style}}" for mean, spread in zip(means, spreads, strict=True)
    ]
